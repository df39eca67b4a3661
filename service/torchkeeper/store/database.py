"""The SQLite file. Each call has its own connection, so threads and processes share nothing but the file."""

import logging
import sqlite3
from collections.abc import Sequence
from contextlib import closing
from typing import Any

from torchkeeper.errors import BadInput, TorchkeeperError
from torchkeeper.system import files, locks, paths

FORMAT = 1
Statement = tuple[str, Sequence[object]]

_SCHEMA = f"""
BEGIN IMMEDIATE;
CREATE TABLE IF NOT EXISTS checks (id INTEGER PRIMARY KEY, environment TEXT NOT NULL, result TEXT NOT NULL);
CREATE INDEX IF NOT EXISTS checks_by_environment ON checks (environment, id);
CREATE TABLE IF NOT EXISTS events (id INTEGER PRIMARY KEY, environment TEXT NOT NULL, event TEXT NOT NULL);
CREATE INDEX IF NOT EXISTS events_by_environment ON events (environment, id);
CREATE TABLE IF NOT EXISTS memos (
    name TEXT NOT NULL, environment TEXT NOT NULL, value TEXT NOT NULL, PRIMARY KEY (name, environment));
CREATE TABLE IF NOT EXISTS notices (id INTEGER PRIMARY KEY AUTOINCREMENT, notice TEXT NOT NULL);
PRAGMA user_version = {FORMAT};
COMMIT;
"""


def _attempt(statements: Sequence[Statement]) -> list[Any]:
    path = paths.home() / "history.sqlite"
    with closing(sqlite3.connect(path, timeout=60, isolation_level="IMMEDIATE")) as connection:
        version = connection.execute("PRAGMA user_version").fetchone()[0]
        if version > FORMAT:
            raise BadInput(f"{path} was written by a newer torchkeeper. Update torchkeeper.")
        if version == 0:
            connection.executescript(_SCHEMA)
        with connection:
            return [row for sql, values in statements for row in connection.execute(sql, values).fetchall()]


def _is_corruption(error: sqlite3.DatabaseError) -> bool:
    signs = ("malformed", "not a database", "no such table", "no such column", "unsupported file format", "decode")
    return any(sign in str(error) for sign in signs)


def run(*statements: Statement) -> list[Any]:
    """Runs the statements as one transaction and returns their rows. A corrupt file is set aside for a new one."""
    try:
        return _attempt(statements)
    except sqlite3.DatabaseError as error:
        if not _is_corruption(error):
            raise TorchkeeperError(f"Cannot use the history in {paths.home()}: {error}.") from error
    with locks.hold("database"):
        try:
            return _attempt(statements)  # another process may have replaced it meanwhile
        except sqlite3.DatabaseError:
            kept = files.set_aside(paths.home() / "history.sqlite")
            (paths.home() / "history.sqlite-journal").unlink(missing_ok=True)
            logging.getLogger(__name__).warning("The history was unreadable; it is kept as %s", kept)
            return _attempt(statements)
