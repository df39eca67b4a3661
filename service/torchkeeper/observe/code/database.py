"""The app's database: which migration it has come to, and which migrations a version of the code knows."""

import contextlib
import os
import re
import sqlite3
from collections.abc import Iterable, Iterator
from pathlib import Path

from torchkeeper.system import files

SIDE_ENDINGS = ("-wal", "-shm", "-journal")  # of the files that SQLite keeps beside a database
_REVISION = re.compile(rb"""(?m)^revision\b[^=\n]*= *['"](.+?)['"]""")
_USES_WAL = b"\2"  # at byte 18


@contextlib.contextmanager
def reading(file: Path) -> Iterator[sqlite3.Connection]:
    # Even to read, SQLite would leave files beside a closed database in WAL mode.
    is_closed = files.first_bytes(file, 19)[18:] == _USES_WAL and not os.path.exists(f"{file}-wal")
    address = f"{Path(files.ordinary(file)).as_uri()}?mode=ro{'&immutable=1' if is_closed else ''}"
    with contextlib.closing(sqlite3.connect(address, uri=True, timeout=2)) as connection:
        yield connection


def revision(file: Path) -> str | None:
    """None for a file that is missing, cannot be read, or was never migrated."""
    with contextlib.suppress(sqlite3.Error), reading(file) as connection:
        for (found,) in connection.execute("SELECT version_num FROM alembic_version"):
            return str(found)
    return None


def revisions_in(scripts: Iterable[bytes]) -> set[str]:
    return {found[1].decode(errors="replace") for script in scripts if (found := _REVISION.search(script))}
