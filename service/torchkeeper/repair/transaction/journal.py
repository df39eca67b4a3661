"""The record of a change: its plan, its roots, and the signatures of the files that it moves.

There is one journal, in the change's folder in the environment. Its file name is its state. A state changes by a
rename, which needs no disk space and cannot half happen.
"""

import contextlib
import json
import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal, get_args

from torchkeeper import codec, secrets
from torchkeeper.errors import RecoveryNeeded
from torchkeeper.model import Environment, Move, Plan, RootName
from torchkeeper.repair.transaction import roots, signatures
from torchkeeper.repair.transaction.roots import Root, Side
from torchkeeper.repair.transaction.signatures import Signature
from torchkeeper.system import files, writing
from torchkeeper.wording import now

FORMAT = 3
# applying and undoing are unfinished; recovery takes both to undone, or to overtaken if someone else came first.
State = Literal["applying", "applied", "undoing", "undone", "overtaken"]


class Unreadable(RecoveryNeeded):
    """A journal is damaged."""


@dataclass(frozen=True)
class Entry:
    """What one move found at its path, and what it left there."""

    root: RootName
    path: str
    old: Signature
    new: Signature


@dataclass(frozen=True)
class Journal:
    at: str
    plan: Plan
    places: dict[RootName, str]  # where each root of the change is; see roots.place_of
    entries: tuple[Entry, ...]  # one for each of the plan's moves, in the same order
    dependencies: dict[str, Signature]  # of the plan's `depends_on`
    packages_before: tuple[str, ...]  # the metadata folders that were there
    format: int = FORMAT

    def roots(self, environment: Environment) -> dict[RootName, Root]:
        return {name: roots.at_place(environment, name, place) for name, place in self.places.items()}


def _from_format_1(data: dict[str, Any]) -> dict[str, Any]:
    """Format 1 knew only the prefix, and had a table by path for each hash. Release 0.1 wrote only the two of times."""

    def signature(which: str, path: str) -> dict[str, str | None]:
        return {"times": data[f"{which}_seals"][path], "checksum": dict(data.get(f"{which}_contents", {})).get(path)}

    paths = [move["path"] for move in data["plan"]["moves"]]
    return {
        "at": data["at"],
        "plan": data["plan"],
        "places": {"env": "."},
        "entries": [{"root": "env", "path": p, "old": signature("old", p), "new": signature("new", p)} for p in paths],
        "dependencies": {path: signature("new", path) for path in data["plan"].get("depends_on", ())},
        "packages_before": data.get("packages_before", ()),
    }


def _parse(data: dict[str, Any]) -> Journal:
    record = codec.from_plain(Journal, _from_format_1(data) if data["format"] == 1 else data)
    listed = [(entry.root, entry.path) for entry in record.entries]
    if listed != [(move.root, move.path) for move in record.plan.moves]:
        raise ValueError("its entries are not those of its plan")
    if "env" not in record.places or not all(root in record.places for root, _ in listed):
        raise ValueError("it does not say where its files are")
    renamed = [move.renamed_to for move in record.plan.moves if move.renamed_to]
    if not all(map(roots.is_below_root, (*(path for _, path in listed), *renamed))):
        raise ValueError("it names a file outside the environment")
    return record


def _without_secrets(plan: Plan) -> Plan:
    return replace(
        plan,
        summary=secrets.hide(plan.summary),
        details=tuple(map(secrets.hide, plan.details)),
        cautions=tuple(map(secrets.hide, plan.cautions)),
    )


def before_swap(
    environment: Environment, plan: Plan, sides: Mapping[RootName, Side], packages: Iterable[str]
) -> Journal:
    entries = []
    for move in plan.moves:
        side = sides[move.root]
        old = signatures.PRESENT if move.renamed_to else signatures.of(side.root.live / move.path, move.root)
        new = signatures.of(side.new / move.path, move.root) if move.has_new else signatures.ABSENT
        entries.append(Entry(move.root, move.path, old, new))
    dependencies = {path: signatures.of(sides["env"].root.live / path, "env") for path in plan.depends_on}
    places = {name: roots.place_of(environment, side.root) for name, side in sides.items()}
    plan = _without_secrets(plan)
    plan = replace(plan, details=tuple(line.partition("=")[0] for line in plan.details))  # a default can be a secret
    return Journal(now(), plan, places, tuple(entries), dependencies, tuple(packages))


@dataclass(frozen=True)
class ChangeFolder:
    """A change's folder in the environment."""

    path: Path

    @property
    def id(self) -> str:
        return self.path.name

    @property
    def lock(self) -> Path:
        return self.path / "lock"

    @property
    def made_lock(self) -> Path:
        """Exists while uv's lock file in the environment is one that this change made."""
        return self.path / "made-lock"

    def sides(self, environment: Environment, record: Journal | None) -> dict[RootName, Side]:
        """Its folders in each root. Without a journal, those that it may have."""
        found = record.roots(environment) if record else roots.of_environment(environment)
        return {name: Side(root, self.id) for name, root in found.items()}

    def _journal_path(self, state: State | None) -> Path:
        return self.path / f"journal.{state}"

    def state(self) -> State | None:
        """None while it is still being staged."""
        return next((state for state in get_args(State) if os.path.exists(self._journal_path(state))), None)

    def begin(self, record: Journal) -> None:
        writing.write_atomically(self._journal_path("applying"), codec.dumps(record))

    def advance(self, state: State) -> None:
        writing.rename(self._journal_path(self.state()), self._journal_path(state))
        writing.sync(self.path)

    def journal(self) -> Journal:
        path = self._journal_path(self.state())
        try:
            data = json.loads(path.read_bytes())
            if data["format"] > FORMAT:
                raise RecoveryNeeded(f"{path} was written by a newer torchkeeper. Update torchkeeper.")
            return _parse(data)
        except (OSError, ValueError, KeyError, TypeError) as error:
            kind = RecoveryNeeded if isinstance(error, OSError) else Unreadable  # an OSError may pass
            backup = files.ordinary(self.path / "old")
            raise kind(f"Cannot read {files.ordinary(path)} ({error}). The old files are kept in {backup}.") from error

    def blank_secrets(self) -> None:
        """Earlier releases wrote the plan as it was. The caller holds the environment's lock."""
        with contextlib.suppress(RecoveryNeeded, OSError):
            plan = self.journal().plan
            blanked = _without_secrets(plan)
            if blanked != plan:
                # The stored JSON is edited, so that its format and any keys unknown here stay.
                path = self._journal_path(self.state())
                data = json.loads(path.read_bytes())
                data["plan"].update(summary=blanked.summary, details=blanked.details, cautions=blanked.cautions)
                writing.write_atomically(path, codec.dumps(data))


def change_folders(environment: Environment) -> list[ChangeFolder]:
    """The environment's changes, oldest first."""
    changes = roots.env_root(environment).changes
    names = sorted(entry.name for entry in files.entries(changes) if entry.is_dir())
    return [ChangeFolder(changes / name) for name in names]


def applied(environment: Environment) -> list[ChangeFolder]:
    return [change for change in change_folders(environment) if change.state() == "applied"]


def readable(environment: Environment) -> tuple[list[Journal], list[str]]:
    """The journals of the applied changes, oldest first, and the folders of those that cannot be read."""
    journals = []
    unreadable = []
    for change in applied(environment):
        try:
            journals.append(change.journal())
        except RecoveryNeeded:
            if change.state() == "applied":  # else it was undone just now
                unreadable.append(files.ordinary(change.path))
    return journals, unreadable


def renames_around(moves: Sequence[Move]) -> list[Move | None]:
    """For each move, the one that renames a folder in which it lies."""
    renames = [move for move in moves if move.renamed_to]
    return [
        next((each for each in renames if each.root == move.root and move.path.startswith(f"{each.path}/")), None)
        for move in moves
    ]


def altered_since(environment: Environment, record: Journal) -> list[tuple[RootName, str]]:
    """The paths that do not hold what the change left there."""
    found = record.roots(environment)
    expected = []
    for move, entry, rename in zip(record.plan.moves, record.entries, renames_around(record.plan.moves), strict=True):
        if not move.is_database:
            path = f"{rename.renamed_to}{move.path.removeprefix(rename.path)}" if rename else move.path
            expected.append((move.root, path, entry.new))
    expected += [("env", path, signature) for path, signature in record.dependencies.items()]
    altered = []
    for root, path, signature in expected:
        if not signatures.matches(signature, found[root].live / path, root):
            altered.append((root, path))
    return altered
