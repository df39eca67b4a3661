"""Blanks the secrets that earlier releases left in the data folder."""

import contextlib
import json
import sqlite3
from contextlib import closing
from pathlib import Path

from torchkeeper import codec, secrets
from torchkeeper.system import own_files, paths

_COLUMNS = {"checks": "result", "events": "event", "memos": "value", "notices": "notice"}


def _blanked(text: str) -> str:
    try:
        stored = json.loads(text)
    except ValueError:
        return secrets.hide(text)
    hidden = secrets.hide_within(stored)
    return text if hidden == stored else codec.dumps(hidden)


def blank_rows(connection: sqlite3.Connection) -> None:
    connection.execute("PRAGMA secure_delete = ON")  # or the old text would stay in the file's free pages
    tables = {name for (name,) in connection.execute("SELECT name FROM sqlite_master")}
    for table in tables & _COLUMNS.keys():
        column = _COLUMNS[table]
        for row, text in connection.execute(f"SELECT rowid, {column} FROM {table}").fetchall():
            if isinstance(text, str) and (blanked := _blanked(text)) != text:
                connection.execute(f"UPDATE {table} SET {column} = ? WHERE rowid = ?", (blanked, row))


def blank_copy(path: Path) -> None:
    """Of a history in any format, which it keeps."""
    with closing(sqlite3.connect(path)) as copy:
        with copy:
            blank_rows(copy)
        copy.execute("VACUUM")


def _overwrite(path: Path) -> None:
    """In place, since a service may have the log open."""
    with contextlib.suppress(OSError), path.open("r+b") as stream:
        raw = stream.read()
        stream.seek(0)
        stream.write(secrets.overwritten(raw))


def blank_files(home: Path) -> None:
    """Copies of the history, logs, and what is made afresh when it is needed: pages, and outlines of nodes' files."""
    for backup in home.glob("history.sqlite.format-[0-9]"):
        try:
            blank_copy(backup)
        except sqlite3.DatabaseError:
            _overwrite(backup)
    for path in (*home.glob("history.sqlite.corrupt-*"), *home.glob("logs/service.log*"), *home.glob("logs/tray.log*")):
        _overwrite(path)
    for page in home.glob(f"reports/{paths.OWN_PREFIX}*.html"):
        with contextlib.suppress(OSError):
            page.unlink()
    for outlines in home.glob(f"scratch/{paths.OWN_PREFIX}bytecode-*/outlines"):
        own_files.remove_tree(outlines)
