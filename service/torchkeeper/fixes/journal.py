"""A change's folder: its journal, the files that arrive (new/) and the files that leave (old/).

The journal's file name is its state. A state changes by a rename, which needs no disk space and cannot half happen.
"""

import json
import os
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, get_args

from torchkeeper import codec
from torchkeeper.environments import layout
from torchkeeper.errors import RecoveryNeeded
from torchkeeper.model import Environment, Plan, digest
from torchkeeper.system import files

FORMAT = 1
# applying and undoing are unfinished; recovery takes both to undone, or to overtaken if an installer came first.
State = Literal["applying", "applied", "undoing", "undone", "overtaken"]


@dataclass(frozen=True)
class Journal:
    at: str
    plan: Plan
    new_seals: dict[str, str]  # by path from the prefix: what the change left there
    old_seals: dict[str, str]  # what it moved to old/
    format: int = FORMAT


def seal(path: Path) -> str:
    """A hash that shows whether a file or folder was altered.

    Names, sizes and times of change, which a rename keeps. Python adds bytecode by itself, so that is left out.
    """
    if not os.path.lexists(path):
        return "absent"
    is_folder = os.path.isdir(path) and not os.path.islink(path)
    found = [(name, entry.path) for name, entry in files.walk_files(path)] if is_folder else [("", str(path))]
    statuses = ((name, os.lstat(file)) for name, file in found if not name.endswith(".pyc"))
    return digest(sorted((name, status.st_size, status.st_mtime_ns) for name, status in statuses))


@dataclass(frozen=True)
class ChangeFolder:
    path: Path

    @property
    def id(self) -> str:
        return self.path.name

    @property
    def new(self) -> Path:
        return self.path / "new"

    @property
    def old(self) -> Path:
        return self.path / "old"

    @property
    def lock(self) -> Path:
        return self.path / "lock"

    def _journal_path(self, state: State | None) -> Path:
        return self.path / f"journal.{state}"

    def state(self) -> State | None:
        """None while it is still being staged."""
        return next((state for state in get_args(State) if os.path.exists(self._journal_path(state))), None)

    def begin(self, journal: Journal) -> None:
        files.write_atomically(self._journal_path("applying"), codec.dumps(journal))
        for folder in (self.path.parent, self.path.parent.parent):
            files.sync(folder)

    def advance(self, state: State) -> None:
        files.rename(self._journal_path(self.state()), self._journal_path(state))
        files.sync(self.path)

    def journal(self) -> Journal:
        path = self._journal_path(self.state())
        try:
            data = json.loads(path.read_bytes())
            if data["format"] > FORMAT:
                raise RecoveryNeeded(f"{path} was written by a newer torchkeeper. Update torchkeeper.")
            journal = codec.from_plain(Journal, data)
            if any(Path(move.path).anchor or ".." in Path(move.path).parts for move in journal.plan.moves):
                raise ValueError("it names a file outside the environment")
        except (OSError, ValueError, KeyError, TypeError) as error:
            raise RecoveryNeeded(f"Cannot read {path} ({error}). The old files are kept in {self.old}.") from error
        return journal


def changes_root(environment: Environment) -> Path:
    return files.extended(layout.workspace(environment) / "changes")


def change_folders(environment: Environment) -> list[ChangeFolder]:
    """The environment's changes, oldest first."""
    names = sorted(entry.name for entry in files.entries(changes_root(environment)) if entry.is_dir())
    return [ChangeFolder(changes_root(environment) / name) for name in names]


def applied(environment: Environment) -> list[ChangeFolder]:
    return [change for change in change_folders(environment) if change.state() == "applied"]


def altered_since(environment: Environment, journal: Journal) -> list[str]:
    prefix = files.extended(environment.prefix)
    return [path for path, sealed in journal.new_seals.items() if seal(prefix / path) != sealed]
