"""Which environments are watched. A file of its own, so that losing the history does not lose it."""

import contextlib
import json
import logging
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from torchkeeper import codec
from torchkeeper.errors import BadInput
from torchkeeper.model import Environment
from torchkeeper.system import locks, own_files, paths

FORMAT = 1
LOST = "The list of watched installs was damaged, so none is being checked. Watch them again."


@dataclass
class Watchlist:
    watched: dict[str, Environment] = field(default_factory=dict)  # by id
    found: dict[str, Environment] = field(default_factory=dict)  # discovered, not accepted: never run
    declined: tuple[str, ...] = ()  # ids that are not offered again
    scanned_at: str | None = None
    paused: bool = False
    format: int = FORMAT
    lost: bool = False  # the list before this one could not be read, and nothing has been watched since


def _read(path: Path) -> Watchlist | None:
    """None if it is corrupt or missing."""
    try:
        data = json.loads(path.read_bytes())
        if data["format"] > FORMAT:
            raise BadInput(f"{path} was written by a newer torchkeeper. Update torchkeeper.")
        return codec.from_plain(Watchlist, data)
    except (FileNotFoundError, ValueError, KeyError, TypeError):
        return None


def _copy_of(path: Path) -> Path:
    return path.with_name(f"{path.name}.copy")


def _write(path: Path, watchlist: Watchlist) -> None:
    own_files.write_atomically(path, codec.dumps(watchlist))
    with contextlib.suppress(OSError):
        _copy_of(path).unlink(missing_ok=True)  # no copy is better than an outdated one
        own_files.write_atomically(_copy_of(path), codec.dumps(watchlist))


def _mend(path: Path) -> Watchlist:
    """Replaces a corrupt or missing list with its copy, or else with one that says that it was lost."""
    watchlist = _read(_copy_of(path)) or Watchlist(lost=True)
    with contextlib.suppress(OSError):  # the corrupt file stays in place until there is room for a new one
        if path.exists():
            kept = shutil.copy(path, own_files.name_aside(path))
            logging.getLogger(__name__).warning("The watch list was unreadable; it is kept as %s", kept)
        _write(path, watchlist)
    return watchlist


def load() -> Watchlist:
    path = paths.home() / "environments.json"
    if watchlist := _read(path):
        return watchlist
    if not (path.exists() or _copy_of(path).exists()):
        return Watchlist()
    with locks.hold("watchlist"):
        return _read(path) or _mend(path)  # another process may have mended it meanwhile


@contextmanager
def editing() -> Iterator[Watchlist]:
    with locks.hold("watchlist"):
        watchlist = load()
        before = codec.dumps(watchlist)
        yield watchlist
        if codec.dumps(watchlist) != before:
            _write(paths.home() / "environments.json", watchlist)
