"""File operations that are durable, and patient with Windows' virus scanners."""

import contextlib
import ctypes
import json
import os
import shutil
import stat
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

_RETRY_PAUSES_S = (0.02, 0.1, 0.3, 0.6, 1.0) if sys.platform == "win32" else ()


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


def rename(source: Path, target: Path) -> None:
    for pause in _RETRY_PAUSES_S:
        with contextlib.suppress(PermissionError):
            return os.replace(source, target)
        time.sleep(pause)
    return os.replace(source, target)


def sync(path: Path) -> None:
    """Flushes a file, or a folder's entries, to disk."""
    if sys.platform == "win32" and (path.is_dir() or not os.access(path, os.W_OK)):
        return  # NTFS journals its folders, and flushing takes write access
    descriptor = os.open(path, os.O_RDWR if sys.platform == "win32" else os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def sync_tree(folder: Path) -> None:
    """Flushes the files that were written below a folder. Hard links to older files have nothing to flush."""
    written = [Path(entry.path) for _, entry in walk_files(folder) if os.lstat(entry.path).st_nlink == 1]
    if sys.platform != "win32" and len(written) > 100:
        descriptor = os.open(folder, os.O_RDONLY)
        flushed = ctypes.CDLL(None).syncfs(descriptor) == 0  # one call instead of 14,000
        os.close(descriptor)
        if flushed:
            return
    for path in written:
        if not path.is_symlink():
            sync(path)


def held_bytes(folders: Sequence[Path], root: Path) -> list[int]:
    """The space each folder holds: its files with no name outside `root`, each counted in the first folder only."""
    statuses = {entry.path: os.lstat(entry.path) for _, entry in walk_files(root)} if folders else {}
    names_inside = Counter(status.st_ino for status in statuses.values())
    sizes = []
    for folder in folders:
        start = f"{folder}{os.sep}"
        own = (status for path, status in statuses.items() if path.startswith(start))
        sizes.append(sum(status.st_size for status in own if names_inside.pop(status.st_ino, 0) == status.st_nlink))
    return sizes


def set_aside(path: Path) -> Path:
    """Keeps an unreadable file under another name."""
    kept = path.with_name(f"{path.name}.corrupt-{time.time_ns()}")
    rename(path, kept)
    return kept


def write_atomically(path: Path, text: str) -> None:
    descriptor, name = tempfile.mkstemp(dir=path.parent, prefix=".writing-")
    try:
        with open(descriptor, "w", encoding="utf-8", newline="") as stream:
            stream.write(text)
            stream.flush()
            os.fsync(descriptor)
        rename(Path(name), path)
    except BaseException:
        Path(name).unlink(missing_ok=True)
        raise
    sync(path.parent)


def remove_tree(folder: Path) -> None:
    """Best effort: Windows keeps a DLL that is still loaded, and a later sweep gets it."""
    shutil.rmtree(folder, ignore_errors=True)
    if sys.platform == "win32" and folder.exists():
        for _, entry in walk_files(folder):
            with contextlib.suppress(OSError):
                os.chmod(entry.path, stat.S_IWRITE)
        shutil.rmtree(folder, ignore_errors=True)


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


def signature(path: Path | str) -> tuple[int, int] | None:
    """Size and time of last change; None for a missing file."""
    try:
        status = os.stat(path)
    except OSError:
        return None
    return status.st_size, status.st_mtime_ns


def decode_text(raw: bytes) -> str:
    """Text as editors and shells save it: UTF-8 or UTF-16, with or without a BOM, else Windows-1252."""
    head = raw[:400]
    if raw.startswith((b"\xff\xfe\0\0", b"\0\0\xfe\xff")):
        text = raw.decode("utf-32", "replace")
    elif raw.startswith((b"\xff\xfe", b"\xfe\xff")):
        text = raw.decode("utf-16", "replace")
    elif head.count(0) > len(head) // 3:
        text = raw.decode("utf-16-le" if head[1::2].count(0) > head[::2].count(0) else "utf-16-be", "replace")
    else:
        try:
            text = raw.decode("utf-8-sig")
        except UnicodeDecodeError:
            text = raw.removeprefix(b"\xef\xbb\xbf").decode("cp1252", "replace")
    return text.replace("\r\n", "\n").replace("\r", "\n")


def read_text(path: Path, most: int = 2_000_000) -> str:
    """A small text file of someone else's; empty if it cannot be read."""
    try:
        if not path.is_file():
            return ""
        with path.open("rb") as stream:
            return decode_text(stream.read(most))
    except OSError:
        return ""


def read_json(path: Path) -> Any:
    """A JSON file of someone else's; None if it cannot be read."""
    try:
        return json.loads(read_text(path))
    except (ValueError, RecursionError):
        return None
