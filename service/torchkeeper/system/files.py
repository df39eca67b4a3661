"""Reading files and folders that may be gone, unreadable or edited by hand."""

import codecs
import contextlib
import filecmp
import hashlib
import json
import locale
import os
import stat
import sys
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import webencodings  # type: ignore[import-untyped]

SYSTEM_ENCODING = locale.getpreferredencoding(False)  # on Windows a code page, such as 1252


def extended(path: Path) -> Path:
    """The same place, free of Windows' 260-character limit, which torch's headers pass inside a backup."""
    text = str(path)
    if sys.platform != "win32" or text.startswith("\\\\?\\"):
        return path
    return Path("\\\\?\\UNC" + text[1:] if text.startswith("\\\\") else "\\\\?\\" + text)


def ordinary(path: Path | str) -> str:
    """The reverse of `extended`, for messages and for programs that do not take that form."""
    text = str(path)
    return "\\" + text[7:] if text.startswith("\\\\?\\UNC\\") else text.removeprefix("\\\\?\\")


def held_bytes(folders: Sequence[Path], root: Path) -> list[int]:
    """The space each folder holds: its files with no name outside `root`, each counted in the first folder only."""
    statuses: dict[int, os.stat_result] = {}  # most files have a name in every folder, and are looked at once
    names_inside: Counter[int] = Counter()
    first_folder: dict[int, int] = {}
    owners = {str(folder): index for index, folder in enumerate(folders)}
    no_owner = len(folders)

    def count(folder: str, owner: int) -> None:
        for entry in entries(folder):
            if entry.is_dir(follow_symlinks=False):
                count(entry.path, owners.get(entry.path, owner))
                continue
            with contextlib.suppress(OSError):
                inode = entry.inode()
                if inode not in statuses:
                    statuses[inode] = os.lstat(entry.path)
                names_inside[inode] += 1
                first_folder[inode] = min(first_folder.get(inode, owner), owner)

    if folders:
        count(str(root), no_owner)
    sizes: Counter[int] = Counter()
    for inode, status in statuses.items():
        if names_inside[inode] == status.st_nlink:
            sizes[first_folder[inode]] += status.st_size
    return [sizes[index] for index in range(len(folders))]


def entries(folder: Path | str) -> list[os.DirEntry[str]]:
    """A folder's entries; none if it is gone or unreadable."""
    try:
        with os.scandir(folder) as found:
            return list(found)
    except OSError:
        return []


def walk_files(folder: Path | str, above: str = "") -> Iterator[tuple[str, os.DirEntry[str]]]:
    """Every file and link below a folder, with its relative path in forward slashes. Links are not followed."""
    for entry in entries(folder):
        if entry.is_dir(follow_symlinks=False):
            yield from walk_files(entry.path, f"{above}{entry.name}/")
        else:
            yield above + entry.name, entry


def is_link(path: Path | str) -> bool:
    """A symbolic link, or a junction, which is how people link folders on Windows."""
    try:
        status = os.lstat(path)
    except OSError:
        return False
    if sys.platform == "win32" and status.st_reparse_tag == stat.IO_REPARSE_TAG_MOUNT_POINT:
        return True
    return stat.S_ISLNK(status.st_mode)


def real(path: Path) -> Path:
    """The same place, with no link in its path."""
    return Path(os.path.realpath(ordinary(path)))


def signature(path: Path | str) -> tuple[int, int] | None:
    """Size and time of last change; None for a missing file."""
    try:
        status = os.stat(path)
    except OSError:
        return None
    return status.st_size, status.st_mtime_ns


def size_and_time(root: Path, path: str) -> list[int] | None:
    """The signature of a file or link below `root`, as a manifest holds it."""
    try:
        status = os.lstat(f"{root}{os.sep}{path.replace('/', os.sep)}")
    except OSError:
        return None
    return [status.st_size, status.st_mtime_ns]


def is_same_file(one: Path, other: Path, path: str) -> bool:
    """Whether two folders hold the same at `path`. Content is compared only when the times differ."""
    first, second = size_and_time(one, path), size_and_time(other, path)
    if first is None or second is None or first == second or first[0] != second[0]:
        return first == second
    try:
        return filecmp.cmp(one / path, other / path, shallow=False)
    except OSError:
        return False


def checksum(path: Path | str, algorithm: str = "sha256") -> bytes | None:
    """None for a file that cannot be read."""
    try:
        found = hashlib.new(algorithm)
        with open(path, "rb") as stream:
            while block := stream.read(2**20):
                found.update(block)
    except OSError:
        return None
    return found.digest()


def _with_plain_line_ends(text: str) -> str:
    return text.replace("\r\n", "\n").replace("\r", "\n")


def decode_text(raw: bytes, encoding: str = SYSTEM_ENCODING) -> str:
    """Text in a known encoding; by default that of a program's output. A byte order mark outranks `encoding`."""
    text, _ = webencodings.decode(raw, webencodings.Encoding(encoding, codecs.lookup(encoding)))
    return _with_plain_line_ends(text)


def first_bytes(path: Path, most: int) -> bytes:
    with contextlib.suppress(OSError):
        if path.is_file():
            with path.open("rb") as stream:
                return stream.read(most)
    return b""


def read_text(path: Path, most: int = 2_000_000, encoding: str = "utf-8") -> str:
    """A small text file that a person may have saved again, perhaps as UTF-16; empty if it cannot be read."""
    return decode_text(first_bytes(path, most), encoding)


def read_utf8(path: Path, most: int = 2_000_000) -> str:
    """A file that only programs write, such as a package's metadata; empty if it cannot be read."""
    return _with_plain_line_ends(first_bytes(path, most).decode("utf-8-sig", "replace"))


def read_json(path: Path) -> Any:
    """A JSON file of someone else's; None if it cannot be read."""
    try:
        return json.loads(read_text(path))
    except (ValueError, RecursionError):
        return None
