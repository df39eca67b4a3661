"""The SQLite file. Each call has its own connection, so threads and processes share nothing but the file."""

import logging
import sqlite3
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path
from typing import Any

from torchkeeper import codec, secrets
from torchkeeper.errors import BadInput, TorchkeeperError
from torchkeeper.store import migrations
from torchkeeper.system import locks, own_files, paths

FORMAT = len(migrations.STEPS)
Statement = tuple[str, Sequence[object]]


def path() -> Path:
    return paths.home() / "history.sqlite"


def encoded(value: object) -> str:
    """The text to store for a value. Every row is made here, so this is where secrets are taken out."""
    return codec.dumps(secrets.hide_within(value))


def _transaction(connection: sqlite3.Connection, statements: Sequence[Statement]) -> list[Any]:
    rows = []
    with connection:
        for sql, values in statements:
            rows += connection.execute(sql, values).fetchall()
    return rows


def _attempt(statements: Sequence[Statement]) -> list[Any]:
    with closing(sqlite3.connect(path(), timeout=60, isolation_level="IMMEDIATE")) as connection:
        found = migrations.format_of(connection)
        if found > FORMAT:
            raise BadInput(f"{path()} was written by a newer torchkeeper. Update torchkeeper.")
        if found < FORMAT:
            migrations.migrate(connection, path())
        try:
            return _transaction(connection, statements)
        except sqlite3.OperationalError as error:
            if "no such table" not in str(error):
                raise
        with connection:
            connection.execute("BEGIN IMMEDIATE")
            migrations.add_missing_tables(connection)
        return _transaction(connection, statements)


def _rows_unless_corrupt(statements: Sequence[Statement]) -> list[Any] | None:
    try:
        return _attempt(statements)
    except sqlite3.DatabaseError as error:
        if any(sign in str(error) for sign in ("malformed", "not a database", "unsupported file format", "decode")):
            return None
        raise TorchkeeperError(f"Cannot use the history in {paths.home()}: {error}.") from error


def run(*statements: Statement) -> list[Any]:
    """Runs the statements as one transaction and returns their rows. A corrupt file is set aside for a new one."""
    if (rows := _rows_unless_corrupt(statements)) is not None:
        return rows
    with locks.hold("database"):
        if (rows := _rows_unless_corrupt(statements)) is not None:  # another process may have replaced it meanwhile
            return rows
        kept = own_files.set_aside(path())
        (paths.home() / "history.sqlite-journal").unlink(missing_ok=True)
        logging.getLogger(__name__).warning("The history was unreadable; it is kept as %s", kept)
        return _attempt(statements)
