"""Plans taking back the code of some parts, and leaves the others as they are."""

import os
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from torchkeeper.errors import Refused
from torchkeeper.knowledge.apps import profile_of
from torchkeeper.model import Move, Part, SavedCode
from torchkeeper.observe.code.places import Place
from torchkeeper.repair.code import app_data, file_changes, store, switching, unpacked
from torchkeeper.repair.code.comparison import CodeComparison
from torchkeeper.repair.code.file_changes import FileChanges
from torchkeeper.repair.transaction.executor import Transaction
from torchkeeper.wording import code_labels, listing, named, one_line


def _names(places: list[Place]) -> str:
    return listing([one_line(place.name, 80) for place in places], 8)


@dataclass(frozen=True)
class CodeRestoration:
    comparison: CodeComparison
    parts: tuple[str, ...] = ()  # those whose code goes back
    switched: tuple[Place, ...] = ()  # the nodes that go from on to off, or from off to on
    returning: dict[str, FileChanges] = field(default_factory=dict)  # the nodes that were removed, by name
    left_alone: tuple[str, ...] = ()  # why, for each part that cannot go back

    def __bool__(self) -> bool:
        return bool(self.parts or self.switched or self.returning)

    @property
    def switched_off(self) -> tuple[str, ...]:
        return tuple(place.part for place in self.switched if place.is_on)

    def _labels(self, part: str) -> tuple[str, str, str]:
        """Its name, what it has, and what it gets."""
        present, earlier = self.comparison.present[part], self.comparison.earlier[part].version
        return one_line(present.name, 80), *code_labels(present, earlier)

    def targets(self) -> list[str]:
        """For a summary."""
        return [named(name, then) if then else f"the earlier {name}" for name, _, then in map(self._labels, self.parts)]

    @cached_property
    def _with_the_app(self) -> list[FileChanges]:
        comparison = self.comparison
        code = profile_of(comparison.environment.app).code
        if code is None or comparison.app is None or comparison.app not in self.parts:
            return []
        of_app = comparison.reversal(comparison.app).code[0]
        found = [app_data.marker_changes(code, of_app)]
        if code.database:
            with store.reading(comparison.environment) as copies:
                revision = comparison.earlier[comparison.app].database
                found.append(app_data.database_changes(copies, code.database, of_app, revision))
        return [changes for changes in found if changes]

    def details(self) -> Iterator[str]:
        for part in self.parts:
            name, now, then = self._labels(part)
            if self.comparison.present[part].has_conflicts:
                yield f"Take back the unfinished update of {name}"
            else:
                yield f"Replace {name} {now} with {then}" if then else f"Put back the earlier code of {name}"
        if any(changes.is_database for changes in self._with_the_app):
            yield "Set the app's database aside, as it is newer than that code. Undo brings it back"
        if off := [place for place in self.switched if place.is_on]:
            yield f"Switch off, and keep, what was added since: {_names(off)}"
        if on := [place for place in self.switched if not place.is_on]:
            yield f"Switch on again: {_names(on)}"

    def cautions(self) -> Iterator[str]:
        for part in self.parts:
            found, name = self.comparison.reversal(part), self._labels(part)[0]
            if aside := sorted(one_line(path, 80) for changes in found.code for path in changes.set_aside):
                was = "were" if self.comparison.present[part].commit else "may have been"
                yield f"Files of {name} that {was} edited or added by hand are set aside: {listing(aside, 6)}"
            yield from found.cautions
        for name in self.returning:
            yield f"{name} was removed since. Its code comes back, without its models, settings or git history"
        yield from (line.rstrip(".") for line in self.left_alone)

    def stage(self, transaction: Transaction) -> tuple[Move, ...]:
        comparison = self.comparison
        changes = [*self._with_the_app, *self.returning.values()]
        changes += switching.switches(comparison.environment, comparison.launch, self.switched)
        for found in map(comparison.reversal, self.parts):
            changes += (*found.code, *found.git)
        return file_changes.stage(transaction, changes)


def of_parts(comparison: CodeComparison, parts: frozenset[str]) -> CodeRestoration:
    """The app comes first."""
    return CodeRestoration(comparison, tuple(sorted(parts, key=lambda part: (part != comparison.app, part))))


def _return_of(comparison: CodeComparison, saved: SavedCode) -> FileChanges | None:
    """None if it has no place to return to."""
    path = Path(comparison.environment.app_dir or "") / saved.path
    if saved.version.is_app or os.path.lexists(path) or not path.parent.is_dir():
        return None
    with store.reading(comparison.environment) as copies:
        manifest = unpacked.whole_manifest(copies, saved)
        arriving = unpacked.saved_files(copies, manifest, manifest)
    if saved.version.kind != "file":
        arriving = {f"{path.name}/{below}": file for below, file in arriving.items()}
    home = file_changes.home_of(Place(saved.version.part, path, path))
    return FileChanges(path.parent, home, arriving) if arriving else None


def broken_by_edits(comparison: CodeComparison, failing: Iterable[Part]) -> set[str]:
    """The parts that were not updated, and whose edited or deleted source files may be why these fail."""
    found = set()
    for part in failing:
        related = [part.id]
        if comparison.app and part.failure and (part.failure.is_in_code or part.kind == "built-in"):
            related.append(comparison.app)
        if comparison.updated.isdisjoint(related):
            found.update([each for each in related if comparison.can_go_back(each)][:1])
    return found


def of_everything(comparison: CodeComparison, failing: Iterable[Part] = ()) -> CodeRestoration:
    """An edit stays, unless it is in a file that an update touched, or may be why one of the `failing` parts does."""
    parts, switched = broken_by_edits(comparison, failing), []
    absent = list(comparison.removed)
    for part, place in comparison.places.items():
        if part not in comparison.earlier:
            if place.is_on and not place.is_app:
                switched.append(place)
        elif place.is_file and not place.is_on and part in comparison.updated:  # the newer file can stay, as it is off
            absent.append(comparison.earlier[part])
        else:
            if not place.is_on:
                switched.append(place)
            if part in comparison.updated and comparison.can_go_back(part):
                parts.add(part)
    returning, left_alone = {}, list(comparison.obstacles.values())
    for saved in absent:
        name = one_line(saved.version.name, 80)
        try:
            if changes := _return_of(comparison, saved):
                returning[name] = changes
        except Refused as error:
            left_alone.append(f"{name} cannot come back: {error}.")
    ordered = of_parts(comparison, frozenset(parts)).parts
    return CodeRestoration(comparison, ordered, tuple(switched), returning, tuple(left_alone))
