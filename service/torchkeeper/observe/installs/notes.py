"""The notes of installs: one small file each, from the guard or from the service."""

import contextlib
import os
import time
from dataclasses import dataclass
from datetime import datetime, timezone
from pathlib import Path

from torchkeeper import codec, secrets
from torchkeeper.model import Environment
from torchkeeper.observe.environments.guard_files import notes_folder
from torchkeeper.payload.guard.holding import FORMAT, PROGRAM, STOPPED
from torchkeeper.system import files, own_files, paths

_KEPT = 500
_DAY_S = 86400


@dataclass(frozen=True)
class Note:
    """One run of pip or uv. `holding.py` writes the same keys."""

    format: int
    site: Path
    tool: str
    command: str  # redacted
    began: float
    ended: float
    folder: Path  # where it was started
    scripts: tuple[Path, ...] = ()  # the environment's Python scripts that led to it, the outermost first
    files: tuple[Path, ...] = ()  # of requirements
    programs: tuple[str, ...] = ()  # the names of the processes above it
    in_terminal: bool = False
    means_torch: bool = False  # it, or the app's own requirements, asked for another torch outright
    changed: tuple[str, ...] | None = None  # None if only the process was seen
    removes: tuple[str, ...] = ()  # the packages that such a process was told to uninstall
    kept: str | None = None  # the version that the guard held
    kept_package: str = "torch"
    stepped_aside: bool = False  # the app needed the install, so the guard let it through
    wanted: tuple[str, ...] = ()  # if the guard stopped it: who wanted what

    @property
    def at(self) -> str:
        return datetime.fromtimestamp(self.ended, timezone.utc).isoformat(timespec="milliseconds")

    def is_about(self, environment: Environment) -> bool:
        with contextlib.suppress(OSError, ValueError):
            return os.path.samefile(self.site, environment.site_packages)
        return False


def _read(file: Path) -> Note | None:
    with contextlib.suppress(ValueError):
        note = codec.loads(Note, files.read_utf8(file, 100_000))
        return note if note.format <= FORMAT and 0 <= note.began <= note.ended < 2**33 else None
    return None


def _files(ending: str) -> list[Path]:
    """Oldest first: a name begins with the time."""
    return sorted(Path(entry.path) for entry in files.entries(notes_folder()) if entry.name.endswith(ending))


def of(environment: Environment) -> list[Note]:
    return [note for note in map(_read, _files(".json")) if note and note.is_about(environment)]


def write(note: Note, pid: int) -> None:
    name = f"{int(note.began * 1000)}-{pid}-seen.json"
    own_files.write_atomically(paths.subfolder(notes_folder().name) / name, codec.dumps(secrets.hide_within(note)))


def take_untold_stops() -> list[Note]:
    """The installs that the guard has stopped in the last day, each only once."""
    found = []
    for file in _files(STOPPED):
        with contextlib.suppress(OSError):
            note = _read(file)
            own_files.rename(file, file.with_name(file.name.replace(STOPPED, ".json")))
            if note and time.time() - note.ended < _DAY_S:
                found.append(note)
    return found


def prune() -> None:
    """Drops the oldest notes, and what a killed installer left."""
    unwanted = _files(".json")[:-_KEPT]
    for file in _files(""):
        _, changed_ns = files.signature(file) or (0, 0)
        if file.suffix != ".json" and file.name != PROGRAM and time.time() - changed_ns / 1e9 > _DAY_S:
            unwanted.append(file)
    for file in unwanted:
        with contextlib.suppress(OSError):
            file.unlink()
