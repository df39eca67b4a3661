"""File operations that write anywhere: durable, and patient with Windows' virus scanners.

Of the stages only `repair` may use them. The others have `own_files`.
"""

import contextlib
import ctypes
import os
import shutil
import stat
import sys
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path

from torchkeeper.system.files import walk_files

# A virus scanner holds a new file, a large DLL for seconds. Failing on the way back would leave a change half made.
PATIENCE_S = 12.0 if sys.platform == "win32" else 0.0
PATIENCE_GOING_BACK_S = 45.0 if sys.platform == "win32" else 0.0


def rename(source: Path, target: Path, is_going_back: bool = False) -> None:
    patience_s = PATIENCE_GOING_BACK_S if is_going_back else PATIENCE_S
    waited_s = 0.0
    pause_s = 0.02
    while waited_s < patience_s:
        with contextlib.suppress(PermissionError):
            return os.replace(source, target)
        time.sleep(pause_s)
        waited_s += pause_s
        pause_s = min(pause_s * 3, 1.0)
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


def link(original: str, name: str) -> None:
    if os.name == "posix":
        os.link(original, name, follow_symlinks=False)
    else:
        os.link(original, name)


def link_all(source: Path, target: Path, paths: Sequence[str]) -> None:
    """Gives these files below `source` a second name below `target`."""
    for folder in sorted({path.rpartition("/")[0] for path in paths}):
        (target / folder).mkdir(parents=True, exist_ok=True)
    for path in paths:
        below = os.sep + path.replace("/", os.sep)
        link(f"{source}{below}", f"{target}{below}")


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
    """Deletes a folder. Best effort: Windows keeps a DLL that is still loaded, and a later sweep gets it."""
    shutil.rmtree(folder, ignore_errors=True)
    if sys.platform == "win32" and folder.exists():
        for _, entry in walk_files(folder):
            with contextlib.suppress(OSError):
                os.chmod(entry.path, stat.S_IWRITE)
        shutil.rmtree(folder, ignore_errors=True)
