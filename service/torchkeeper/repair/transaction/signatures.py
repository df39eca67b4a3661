"""Tells whether a file or folder is still as it was. Python adds bytecode by itself, so that is left out.

Journals store these hashes, so the way in which they are computed cannot change.
"""

import os
import stat
import time
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from torchkeeper.model import RootName, digest
from torchkeeper.observe.code import git
from torchkeeper.observe.packages.distributions import is_bytecode
from torchkeeper.system import files

_SMALL_BYTES = 4_000_000


@dataclass(frozen=True)
class Signature:
    times: str  # a hash of names, sizes and times of change, which a rename keeps
    checksum: str | None  # a hash of names, sizes and content, which a copy keeps too; release 0.1 stored none


ABSENT = Signature("absent", "absent")
PRESENT = Signature("present", "present")  # for what is only renamed: its content does not matter, and may be huge


class _File(NamedTuple):
    name: str  # below the folder; empty for a lone file
    path: str
    status: os.stat_result


def _is_folder(path: Path) -> bool:
    return os.path.isdir(path) and not os.path.islink(path)


def _is_left_out(name: str, root: RootName) -> bool:
    # In an app, bytecode outside a cache may be all that there is of a module.
    return name.endswith(".pyc") if root == "env" else is_bytecode(name)


def _files_at(path: Path, root: RootName) -> list[_File]:
    if not _is_folder(path):
        return [_File("", str(path), os.lstat(path))]
    found = []
    for name, entry in files.walk_files(path):
        if not _is_left_out(name, root):
            found.append(_File(name, entry.path, os.lstat(entry.path)))
    return sorted(found)


def _hash_times(found: list[_File]) -> str:
    return digest([(file.name, file.status.st_size, file.status.st_mtime_ns) for file in found])


def _content(file: _File, path: Path, root: RootName) -> bytes | str | bool | None:
    """What stands for a file's content in the checksum; False if it is not read."""
    if root == "env":
        # Reading every library would take longer than a fix, and packages' records hold the hashes of the rest.
        is_lone_or_record = not file.name or path.suffix == ".dist-info"
        if is_lone_or_record and file.status.st_size < _SMALL_BYTES:
            return files.checksum(file.path)
    elif stat.S_ISLNK(file.status.st_mode):
        return os.readlink(file.path)
    elif stat.S_ISREG(file.status.st_mode):
        return files.checksum(file.path)
    return False


def _hash_content(found: list[_File], path: Path, root: RootName) -> str:
    if root != "env" and path.name == "index" and ".git" in path.parts and (entries := git.index_content(path)):
        return digest(entries)
    return digest([(file.name, file.status.st_size, _content(file, path, root)) for file in found])


def of(path: Path, root: RootName) -> Signature:
    if not os.path.lexists(path):
        return ABSENT
    found = _files_at(path, root)
    return Signature(_hash_times(found), _hash_content(found, path, root))


def times(path: Path) -> str:
    """The first half of a signature in the environment. It also changes when the same content is written again."""
    return _hash_times(_files_at(path, "env")) if os.path.lexists(path) else ABSENT.times


def matches(signature: Signature, path: Path, root: RootName) -> bool:
    """Whether `path` holds what was signed, or a copy of it."""
    if not os.path.lexists(path):
        return signature.times == ABSENT.times
    if signature == PRESENT:
        return True
    found = _files_at(path, root)
    return _hash_times(found) == signature.times or _hash_content(found, path, root) == signature.checksum


def was_written_since(start_ns: int, path: Path, root: RootName) -> bool:
    """A time in the future, which an archive can bring, does not count."""
    if not os.path.lexists(path):
        return False
    return any(start_ns < file.status.st_mtime_ns <= time.time_ns() for file in _files_at(path, root))
