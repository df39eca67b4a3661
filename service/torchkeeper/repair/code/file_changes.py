"""Files that are to arrive in a folder of code or leave it, and their staging as the moves of a change."""

import contextlib
import os
import stat
from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NamedTuple

from torchkeeper.model import Move, RootName
from torchkeeper.observe.code.places import Place
from torchkeeper.repair.transaction import moves, roots
from torchkeeper.repair.transaction.executor import Transaction
from torchkeeper.system import files

LARGEST_FILE = 32_000_000  # one that is larger is a model, whoever lists it
PLAIN = stat.S_IFREG | 0o644


class File(NamedTuple):
    content: bytes  # of a link, where it leads
    mode: int = PLAIN
    changed_ns: int = 0  # 0: now


@dataclass(frozen=True)
class FileChanges:
    folder: Path
    home: Path  # where our workspace goes, if the folder is outside the app's
    arriving: dict[str, File] = field(default_factory=dict)
    leaving: set[str] = field(default_factory=set)  # files and folders that nothing replaces
    set_aside: set[str] = field(default_factory=set)  # those that leave or are replaced, and may be the user's
    renamed: dict[str, str] = field(default_factory=dict)
    is_database: bool = False


def home_of(place: Place) -> Path:
    """Never the folder of nodes itself: the app would try to load our workspace."""
    return place.path if place.is_app else files.real(place.path_when_on.parent).parent


def read(path: Path, most: int = LARGEST_FILE) -> File | None:
    """None for what is no file or link, is too large, or cannot be read."""
    with contextlib.suppress(OSError):
        status = os.lstat(path)
        if stat.S_ISLNK(status.st_mode):
            return File(os.fsencode(os.readlink(path)), status.st_mode)
        if stat.S_ISREG(status.st_mode) and status.st_size <= most:
            return File(path.read_bytes(), status.st_mode)
    return None


def write(folder: Path, arriving: Mapping[str, File]) -> None:
    """Into a folder of ours. Links come last, so that nothing is written through one."""
    for name in arriving:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
    for name, file in sorted(arriving.items(), key=lambda item: stat.S_ISLNK(item[1].mode)):
        path = folder / name
        if stat.S_ISLNK(file.mode) and os.name == "posix":  # on Windows git writes a plain file too
            os.symlink(file.content, path)
            continue
        with path.open("xb") as stream:
            stream.write(file.content)
        if file.changed_ns:
            os.utime(path, ns=(file.changed_ns, file.changed_ns))
        if stat.S_ISREG(file.mode):
            with contextlib.suppress(OSError):  # some drives have no permissions
                path.chmod(file.mode & 0o777)


def stage(transaction: Transaction, all_changes: Iterable[FileChanges]) -> tuple[Move, ...]:
    environment = transaction.environment
    leaving: dict[RootName, list[str]] = defaultdict(list)
    set_aside, databases = set(), set()
    renames = []
    for changes in all_changes:
        root, way = roots.holding(environment, changes.folder, changes.home)
        transaction.need_space(sum(len(file.content) for file in changes.arriving.values()), root)
        write(transaction.staging_for(root) / way, changes.arriving)
        leaving[root] += [(way / path).as_posix() for path in changes.leaving]
        set_aside |= {(root, (way / path).as_posix()) for path in changes.set_aside}
        if changes.is_database:
            databases |= {(root, (way / path).as_posix()) for path in (*changes.arriving, *changes.leaving)}
        for old, new in changes.renamed.items():
            renames.append(Move((way / old).as_posix(), True, False, root, renamed_to=(way / new).as_posix()))
    planned = []
    for root, paths in leaving.items():
        for move in moves.file_moves(environment, transaction.staging_for(root), paths, root):
            key = root, move.path
            planned.append(replace(move, is_set_aside=key in set_aside, is_database=key in databases))
    # git's own files go last: until then, what has moved looks to git like an edit, and it refuses to pull over that.
    planned.sort(key=lambda move: ".git" in move.path.split("/"))
    return (*planned, *renames)
