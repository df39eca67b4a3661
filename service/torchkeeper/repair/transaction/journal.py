"""A change's folder: its journal, the files that arrive (new/) and the files that leave (old/).

The journal's file name is its state. A state changes by a rename, which needs no disk space and cannot half happen.
"""

import contextlib
import json
import os
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Literal, get_args

from torchkeeper import codec, secrets
from torchkeeper.errors import RecoveryNeeded
from torchkeeper.model import Environment, Plan, digest
from torchkeeper.observe.environments import layout
from torchkeeper.system import files, writing
from torchkeeper.wording import now

FORMAT = 1
# applying and undoing are unfinished; recovery takes both to undone, or to overtaken if an installer came first.
State = Literal["applying", "applied", "undoing", "undone", "overtaken"]
_SMALL_BYTES = 4_000_000


class Unreadable(RecoveryNeeded):
    """A journal is damaged."""


def _seals(path: Path) -> tuple[str, str]:
    """Two hashes of a file or folder: one with its times of change, and one that a copy to another disk keeps.

    Python adds bytecode by itself, so both leave that out. Hashing every library would take longer than a fix, so the
    second reads only lone files and packages' records, which hold the hashes of the rest.
    """
    if not os.path.lexists(path):
        return "absent", "absent"
    is_folder = os.path.isdir(path) and not os.path.islink(path)
    found = [(name, entry.path) for name, entry in files.walk_files(path)] if is_folder else [("", str(path))]
    statuses = sorted((name, file, os.lstat(file)) for name, file in found if not name.endswith(".pyc"))
    is_read = not is_folder or path.suffix == ".dist-info"
    contents = [
        (name, status.st_size, is_read and status.st_size < _SMALL_BYTES and files.checksum(file))
        for name, file, status in statuses
    ]
    return digest([(name, status.st_size, status.st_mtime_ns) for name, _, status in statuses]), digest(contents)


def seal(path: Path) -> str:
    """A hash that shows whether a file or folder was altered: of names, sizes and times, which a rename keeps."""
    return _seals(path)[0]


@dataclass(frozen=True)
class Journal:
    at: str
    plan: Plan
    new_seals: dict[str, str]  # by path from the prefix: what the change left there
    old_seals: dict[str, str]  # what it moved to old/
    format: int = FORMAT
    new_contents: dict[str, str] = field(default_factory=dict)  # the same without times, for a copied environment
    old_contents: dict[str, str] = field(default_factory=dict)
    packages_before: tuple[str, ...] = ()  # the metadata folders that were there

    def holds_new(self, path: str, place: Path) -> bool:
        """Whether `place` has what the change left at `path`."""
        timed, content = _seals(place)
        return timed == self.new_seals.get(path) or content == self.new_contents.get(path)

    def holds_old(self, path: str, place: Path) -> bool:
        timed, content = _seals(place)
        return timed == self.old_seals.get(path) or content == self.old_contents.get(path)

    def handled(self, new: Path) -> list[str]:
        """The paths in new/ that someone may have written to while they were in the environment."""
        paths = (move.path for move in self.plan.moves if os.path.lexists(new / move.path))
        return [path for path in paths if seal(new / path) != self.new_seals.get(path)]


def _without_secrets(plan: Plan) -> Plan:
    hide = secrets.hide
    return replace(
        plan,
        summary=hide(plan.summary),
        details=tuple(map(hide, plan.details)),
        cautions=tuple(map(hide, plan.cautions)),
    )


def before_swap(plan: Plan, prefix: Path, staging: Path, packages: Iterable[str]) -> Journal:
    new = {move.path: _seals(staging / move.path) for move in plan.moves}
    new |= {path: _seals(prefix / path) for path in plan.depends_on}
    old = {move.path: _seals(prefix / move.path) for move in plan.moves}
    new_seals, new_contents, old_seals, old_contents = (
        {path: pair[which] for path, pair in pairs.items()} for pairs in (new, old) for which in (0, 1)
    )
    plan = _without_secrets(plan)
    plan = replace(plan, details=tuple(line.partition("=")[0] for line in plan.details))  # a default can be a secret
    return Journal(now(), plan, new_seals, old_seals, FORMAT, new_contents, old_contents, tuple(packages))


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

    @property
    def made_lock(self) -> Path:
        """Exists while uv's lock file in the environment is one that this change made."""
        return self.path / "made-lock"

    @property
    def in_the_way(self) -> Path:
        """For what someone put in the place of the old files, while they were out."""
        return self.path / "in-the-way"

    def displaced(self) -> list[Path]:
        """The mirrors of the prefix in `in_the_way`."""
        return [Path(entry.path) for entry in files.entries(self.in_the_way)]

    def _journal_path(self, state: State | None) -> Path:
        return self.path / f"journal.{state}"

    def state(self) -> State | None:
        """None while it is still being staged."""
        return next((state for state in get_args(State) if os.path.exists(self._journal_path(state))), None)

    def begin(self, journal: Journal) -> None:
        writing.write_atomically(self._journal_path("applying"), codec.dumps(journal))
        for folder in (self.path.parent, self.path.parent.parent):
            writing.sync(folder)

    def advance(self, state: State) -> None:
        writing.rename(self._journal_path(self.state()), self._journal_path(state))
        writing.sync(self.path)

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
            kind = RecoveryNeeded if isinstance(error, OSError) else Unreadable  # an OSError may pass
            where, backup = files.ordinary(path), files.ordinary(self.old)
            raise kind(f"Cannot read {where} ({error}). The old files are kept in {backup}.") from error
        return journal

    def blank_secrets(self) -> None:
        """Earlier releases wrote the plan as it was. The caller holds the environment's lock."""
        with contextlib.suppress(RecoveryNeeded, OSError):
            journal = self.journal()
            if (plan := _without_secrets(journal.plan)) != journal.plan:
                writing.write_atomically(self._journal_path(self.state()), codec.dumps(replace(journal, plan=plan)))


def changes_root(environment: Environment) -> Path:
    return files.extended(layout.workspace(environment) / "changes")


def change_folders(environment: Environment) -> list[ChangeFolder]:
    """The environment's changes, oldest first."""
    names = sorted(entry.name for entry in files.entries(changes_root(environment)) if entry.is_dir())
    return [ChangeFolder(changes_root(environment) / name) for name in names]


def applied(environment: Environment) -> list[ChangeFolder]:
    return [change for change in change_folders(environment) if change.state() == "applied"]


def readable(environment: Environment) -> tuple[list[Journal], list[str]]:
    """The journals of the applied changes, oldest first, and the folders of those that cannot be read."""
    journals, lost = [], []
    for change in applied(environment):
        try:
            journals.append(change.journal())
        except RecoveryNeeded:
            lost += [files.ordinary(change.path)] * (change.state() == "applied")  # else it was undone just now
    return journals, lost


def altered_since(environment: Environment, journal: Journal) -> list[str]:
    prefix = files.extended(environment.prefix)
    return [path for path in journal.new_seals if not journal.holds_new(path, prefix / path)]
