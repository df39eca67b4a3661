"""The copies of code that restore points share, each under the hash of its content.

They are copies and no links, since node managers write over files in place. One SQLite file holds them: thousands of
small files would take a virus scanner minutes.
"""

import contextlib
import hashlib
import json
import os
import sqlite3
from collections.abc import Collection, Iterable, Iterator
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from torchkeeper.errors import Refused
from torchkeeper.model import Environment, SavedCode
from torchkeeper.observe.environments import layout
from torchkeeper.system import files

FORMAT = 1
_SCHEMA = f"""
    PRAGMA auto_vacuum = FULL;
    CREATE TABLE IF NOT EXISTS contents (name TEXT PRIMARY KEY, content BLOB NOT NULL);
    CREATE TABLE IF NOT EXISTS seen (folder TEXT PRIMARY KEY, files TEXT NOT NULL);
    PRAGMA user_version = {FORMAT};
"""


class SavedFile(NamedTuple):
    content: str | None  # its name in the store; None if it was too large, or could not be read
    mode: int
    changed_ns: int = 0  # kept only where an edit is told by its time


Manifest = dict[str, SavedFile]  # by the path in its folder
Seen = dict[str, tuple[str, str]]  # path -> its size and times when it was read, and its name in the store


class Damaged(Refused):
    pass


def name_of(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def database_name(revision: str) -> str:
    """A database changes all the time, so there is one copy for each revision, and no point has its own."""
    return f"database {revision}"


class Store:
    def __init__(self, connection: sqlite3.Connection) -> None:
        self._connection = connection

    @cached_property
    def names(self) -> set[str]:
        return {name for (name,) in self._connection.execute("SELECT name FROM contents")}

    def put_as(self, name: str, content: bytes) -> None:
        self._connection.execute("INSERT OR REPLACE INTO contents VALUES (?, ?)", (name, content))
        self.names.add(name)

    def put(self, content: bytes) -> str:
        name = name_of(content)
        if name not in self.names:
            self.put_as(name, content)
        return name

    def unchecked(self, name: str) -> bytes | None:
        with contextlib.suppress(sqlite3.DatabaseError):
            for (content,) in self._connection.execute("SELECT content FROM contents WHERE name = ?", (name,)):
                return bytes(content)
        return None

    def get(self, name: str | None) -> bytes | None:
        """None if it is missing or damaged."""
        content = self.unchecked(name) if name else None
        return content if content is not None and name_of(content) == name else None

    def put_manifest(self, manifest: Manifest) -> str:
        return self.put(json.dumps(manifest, sort_keys=True).encode())

    def manifest(self, name: str | None) -> Manifest | None:
        content = self.get(name)
        return None if content is None else {path: SavedFile(*row) for path, row in json.loads(content).items()}

    def seen(self, folder: Path) -> Seen:
        rows = self._connection.execute("SELECT files FROM seen WHERE folder = ?", (ascii(str(folder)),))
        return {path: (times, name) for (text,) in rows for path, (times, name) in json.loads(text).items()}

    def remember(self, folder: Path, seen: Seen) -> None:
        self._connection.execute("INSERT OR REPLACE INTO seen VALUES (?, ?)", (ascii(str(folder)), json.dumps(seen)))

    def _used_by(self, code: Iterable[SavedCode], known: Collection[str]) -> set[str]:
        """Less what the `known` manifests list."""
        names = set()
        for saved in code:
            if saved.database:
                names.add(database_name(saved.database))
            for folder in saved.folders:
                if folder.manifest and folder.manifest not in known:
                    names.add(folder.manifest)
                    names.update(
                        file.content for file in (self.manifest(folder.manifest) or {}).values() if file.content
                    )
        return names

    def held_bytes(self, points: Iterable[Iterable[SavedCode]]) -> list[int]:
        """The space of each point's code. What several hold counts for the first."""
        sizes: dict[str, int] = {}
        with contextlib.suppress(sqlite3.DatabaseError):
            sizes.update(self._connection.execute("SELECT name, length(content) FROM contents"))
        counted: set[str] = set()
        held = []
        for code in points:
            own = self._used_by(code, counted) - counted
            counted |= own
            held.append(sum(sizes.get(name, 0) for name in own))
        return held

    def keep_only(self, points: Iterable[Iterable[SavedCode]]) -> None:
        used: set[str] = set()
        for code in points:
            used |= self._used_by(code, used)
        self._connection.executemany("DELETE FROM contents WHERE name = ?", [(name,) for name in self.names - used])
        self.names.intersection_update(used)


def path_of(environment: Environment) -> Path:
    return layout.workspace(environment) / "code.sqlite"


def _connect(path: Path | str) -> sqlite3.Connection:
    return sqlite3.connect(path, timeout=30)


@contextlib.contextmanager
def writing(environment: Environment) -> Iterator[Store]:
    """All that is written in the block is kept, or none of it."""
    path = path_of(environment)
    try:
        path.parent.mkdir(exist_ok=True)
        # For its owner alone: a node's tracked settings may hold a key.
        os.close(os.open(path, os.O_CREAT | os.O_WRONLY, 0o600))
        with contextlib.closing(_connect(path)) as connection:
            (found,) = connection.execute("PRAGMA user_version").fetchone()
            if found > FORMAT:
                raise Refused(f"{path} was written by a newer torchkeeper. Update torchkeeper.")
            if found < FORMAT:
                connection.executescript(_SCHEMA)
            with connection:
                yield Store(connection)
    except (sqlite3.Error, OSError) as error:
        kind = Damaged if type(error) is sqlite3.DatabaseError else Refused
        raise kind(f"Could not save the code in {files.ordinary(path)}: {error}.") from error


@contextlib.contextmanager
def reading(environment: Environment) -> Iterator[Store]:
    """A store that is missing, damaged or of a newer format reads as empty."""
    with contextlib.ExitStack() as closing:
        store = None
        if path_of(environment).is_file():
            with contextlib.suppress(sqlite3.Error):
                connection = closing.enter_context(contextlib.closing(_connect(path_of(environment))))
                if connection.execute("PRAGMA user_version").fetchone() == (FORMAT,):
                    store = Store(connection)
        if store is None:
            empty = closing.enter_context(contextlib.closing(_connect(":memory:")))
            empty.executescript(_SCHEMA)
            store = Store(empty)
        yield store
