"""Copies the code of the app and its nodes into the store, for a restore point."""

import contextlib
import os
import sqlite3
import stat
import time
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from torchkeeper.knowledge.apps import profile_of
from torchkeeper.model import CodeVersion, Environment, Launch, SavedCode, SavedFolder
from torchkeeper.observe.code import code_files, database, git, versions
from torchkeeper.observe.code.places import Place, places
from torchkeeper.repair.code import file_changes, store
from torchkeeper.repair.code.store import Manifest, SavedFile, Seen, Store
from torchkeeper.system import files, paths, writing

_LARGEST_DATABASE = 200_000_000
_COARSEST_CLOCK_NS = 2 * 10**9  # a file that is newer may be written again, and keep its time


def _manifest(copies: Store, folder: Path, listed: Iterable[str], keeps_times: bool = False) -> Manifest:
    """Reads only the files that have changed since the last time."""
    safe = set(filter(code_files.is_safe, listed))
    before, settled_ns = copies.seen(folder), time.time_ns() - _COARSEST_CLOCK_NS
    top = files.extended(folder)
    seen: Seen = {}
    manifest = {}
    for path in sorted(safe - code_files.behind_links(folder, safe)):
        file = os.path.join(top, os.path.normpath(path))
        try:
            status = os.lstat(file)
        except OSError:
            continue
        if not (stat.S_ISREG(status.st_mode) or stat.S_ISLNK(status.st_mode)):
            continue
        times = f"{status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}"
        known_times, known_name = before.get(path, ("", ""))
        name = known_name if times == known_times and known_name in copies.names else None
        if name is None and (found := file_changes.read(Path(file))):
            name = copies.put(found.content)
        if name and status.st_mtime_ns < settled_ns:
            seen[path] = times, name
        manifest[path] = SavedFile(name, status.st_mode, status.st_mtime_ns if keeps_times else 0)
    if seen != before:
        copies.remember(folder, seen)
    return manifest


def _clones(copies: Store, top: Path) -> Iterator[SavedFolder]:
    pending = [""]
    for below in pending:
        with git.opened(top / below) as repository:
            head, index = repository.head(), repository.index()
        if not below:
            pending += code_files.submodules(top, index)
        yield SavedFolder(below, head.commit, head.branch, copies.put_manifest(_manifest(copies, top / below, index)))


def _folders(copies: Store, place: Place, version: CodeVersion) -> tuple[SavedFolder, ...]:
    if version.commit:
        with contextlib.suppress(git.Unreadable):
            return tuple(_clones(copies, place.path))
    if place.is_file:  # by itself, since its folder is shared
        found = file_changes.read(place.path)
        manifest = {place.path.name: SavedFile(copies.put(found.content), found.mode)} if found else {}
    else:
        manifest = _manifest(copies, place.path, code_files.without_git(place), keeps_times=version.kind == "registry")
    return (SavedFolder(manifest=copies.put_manifest(manifest)),)


def _database(copies: Store, file: Path) -> str | None:
    """Returns its revision. The app may be writing to it, so SQLite makes the copy."""
    revision = database.revision(file)
    signatures = [files.signature(file), files.signature(f"{file}-wal")]
    if revision is None or signatures[0] is None or signatures[0][0] > _LARGEST_DATABASE:
        return None
    seen = {file.name: (str(signatures), store.database_name(revision))}
    if copies.seen(file) == seen and store.database_name(revision) in copies.names:
        return revision
    scratch = paths.new_scratch()
    try:
        with database.reading(file) as source, contextlib.closing(sqlite3.connect(scratch / "copy")) as copy:
            source.execute("BEGIN")  # fails where the app has it locked; the backup would wait for ever
            source.execute("SELECT count(*) FROM sqlite_master").fetchall()
            source.backup(copy)
        content = (scratch / "copy").read_bytes()
    except sqlite3.Error:
        return None
    finally:
        writing.remove_tree(scratch)
    copies.put_as(store.database_name(revision), content)
    copies.remember(file, seen)
    return revision


def _saved(copies: Store, environment: Environment, place: Place, known: CodeVersion | None) -> SavedCode:
    version = replace(versions.version_of(environment, place, known), stamp="")
    path = place.path_when_on
    if environment.app_dir and path.is_relative_to(environment.app_dir):
        path = path.relative_to(environment.app_dir)
    if not place.is_on:
        return SavedCode(version, path.as_posix())
    saved = SavedCode(version, path.as_posix(), _folders(copies, place, version))
    code = profile_of(environment.app).code
    if place.is_app and code and code.database:
        return replace(saved, database=_database(copies, place.path / code.database.file))
    return saved


def save_code(environment: Environment, launch: Launch, known: Sequence[CodeVersion] = ()) -> tuple[SavedCode, ...]:
    """`known` are the versions that a check has just read."""
    found, by_part = places(environment, launch), {version.part: version for version in known}

    def save() -> tuple[SavedCode, ...]:
        with store.writing(environment) as copies:
            return tuple(_saved(copies, environment, place, by_part.get(place.part)) for place in found)

    if not found:
        return ()
    try:
        return save()
    except store.Damaged:  # it would keep every later point from being saved
        path = store.path_of(environment)
        writing.rename(path, path.with_name(f"{path.name}.corrupt"))
        return save()
