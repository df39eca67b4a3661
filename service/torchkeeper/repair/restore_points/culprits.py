"""Finds the least that has to go back to mend the app: first by a guess, then by trials.

A choice is a set of names: those of packages, and the ids of the parts whose code goes back.
"""

import tempfile
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from torchkeeper.errors import Unworkable
from torchkeeper.model import REQUIREMENTS, AppCheck, Fix, Part, Restore, RestoreScope
from torchkeeper.observe.apps import app_parts, node_conflicts
from torchkeeper.observe.packages import requirement_files
from torchkeeper.observe.packages.requirement_files import is_met_by
from torchkeeper.observe.probes.app_runner import Overlay
from torchkeeper.repair.code import restoring as code_restoring
from torchkeeper.repair.code.comparison import CodeComparison
from torchkeeper.repair.restore_points.comparison import Names, PointComparison
from torchkeeper.repair.restore_points.restoring import Restoration
from torchkeeper.repair.restore_points.smallest_set import Tried, search
from torchkeeper.repair.restore_points.way_back import WayBack
from torchkeeper.system import writing
from torchkeeper.wording import counted, listing, local_time

TryApp = Callable[[Overlay], AppCheck]


def try_out(way: WayBack, scratch: Path, try_app: TryApp) -> AppCheck:
    for_packages = Path(tempfile.mkdtemp(dir=scratch))
    try:
        return try_app(way.overlay(scratch, for_packages))
    finally:
        writing.remove_tree(for_packages)


def _suspect_packages(comparison: PointComparison | None, parts: Iterable[Part]) -> Names:
    if comparison is None:
        return frozenset()
    failing = [part for part in parts if part.failure]
    culprits = {name for part in failing for name in part.culprits} & (comparison.changed | comparison.added)
    involved = {name for part in failing if part.failure for name in part.failure.packages}
    # What was added stays, if bringing back the files that it replaced is enough.
    to_bring_back = comparison.altered(involved) | ((involved | culprits) & comparison.changed)
    return to_bring_back or frozenset(culprits)


def _guess_of_packages(comparison: PointComparison, check: AppCheck, ids: Sequence[str]) -> Names:
    """The packages that the failures point to, or those of the app's requirements that the point met."""
    if REQUIREMENTS not in ids:
        return _suspect_packages(comparison, (part for part in check.parts if part.id in ids))
    unmet = check.app.unmet if check.app else ()
    changed = (item for item in unmet if item.name in comparison.changed)
    return frozenset(item.name for item in changed if is_met_by(item, comparison.versions[item.name]))


def _summary(comparison: PointComparison, choice: Names, first: Collection[str] = ()) -> str:
    back = sorted(choice & comparison.versions.keys(), key=lambda name: (name not in first, name != "torch", name))
    if not back:
        return f"Remove {listing(sorted(choice))}"
    return f"Put back {listing([f'{name} {comparison.versions[name]}' for name in back], 2)}"


def _restoration(comparison: PointComparison, names: Names, guess: Collection[str]) -> Restoration:
    return Restoration(comparison, names, _summary(comparison, names, guess), comparison.lacking(names))


def offer(comparison: PointComparison, check: AppCheck, ids: Sequence[str]) -> Fix | None:
    """The fix for these parts of the app where no code has changed. None if the packages cannot be what they lack."""
    guess, point = _guess_of_packages(comparison, check, ids), comparison.saved.point
    action = Restore(RestoreScope.CULPRITS, point.id)
    if guess:
        restoration = _restoration(comparison, comparison.completed(guess), guess)
        plan = restoration.outline().plan
        steps = (*plan.details, *plan.cautions)
        crossed = node_conflicts.crossed(comparison.environment, comparison.present, restoration.arriving, ids)
        against = tuple(dict(crossed))
        return Fix(action, plan.summary, "ask" if plan.cautions else "safe", steps, parts=tuple(ids), against=against)
    own = [part for part in check.parts if part.id in ids]
    is_own_doing = all(part.was_updated or (part.failure and part.failure.is_in_code) for part in own)
    if is_own_doing or all(part.edited for part in own) or not (comparison.changed or comparison.added):
        return None
    steps = (f"Find the package that broke it among those that changed since {local_time(point.saved_at)}.",)
    return Fix(action, "Put back what worked", "safe", steps, parts=tuple(ids))


@dataclass(frozen=True)
class Earlier:
    """What there is to go back to."""

    packages: PointComparison | None  # None with no restore point
    code: CodeComparison | None  # None to leave the code alone
    scratch: Path

    def _parts_in(self, choice: Names) -> Names:
        return frozenset(choice & self.code.places.keys()) if self.code else frozenset()

    def way(self, choice: Names, first: Collection[str] = ()) -> WayBack:
        """A summary names the packages in `first` before the others."""
        parts = self._parts_in(choice)
        names = choice - parts
        packages = _restoration(self.packages, names, first) if self.packages else None
        if not (parts and self.code):
            return WayBack(packages.summary if packages else "", packages)
        code = code_restoring.of_parts(self.code, parts)
        summary = f"Go back to {listing(code.targets())}"
        if names:
            summary += f", with {counted(len(names), 'package')}"
        return WayBack(summary, replace(packages, with_parts=code.parts) if packages else None, code)

    @cached_property
    def _pinned(self) -> Names:
        """The changed packages that the earlier app asks for in another version."""
        assert self.packages and self.code and self.code.app
        environment, comparison = self.code.environment, self.packages
        mirrors = {self.code.app: self.code.mirror(self.code.app, self.scratch).copy}
        asked = requirement_files.read(
            app_parts.sources(environment, self.code.launch, mirrors)[0].requirements, environment
        )
        unmet = requirement_files.unmet(asked.requirements, comparison.present)
        changed = (item for item in unmet if item.name in comparison.changed)
        return frozenset(item.name for item in changed if is_met_by(item, comparison.versions[item.name]))

    def completed(self, choice: Names) -> Names:
        """With the packages that the choice cannot do without."""
        parts = self._parts_in(choice)
        names = choice - parts
        if self.packages and self.code and self.code.app in parts:
            names |= self._pinned
        return parts | (self.packages.completed(names) if self.packages and names else names)

    def suspects(self, failing: Sequence[Part], chosen: Names = frozenset()) -> Names:
        """For each failure the packages that it points to, or else the part's own code, or else the app's."""
        found = set(_suspect_packages(self.packages, failing))
        if self.code is None:
            return frozenset(found)
        for part in failing:
            if part.failure is None or _suspect_packages(self.packages, [part]) - chosen:
                continue
            candidates = [each for each in (part.id, self.code.app) if each and each not in chosen]
            candidates.sort(key=lambda each: self.code is not None and each not in self.code.updated)  # then edits
            found.update([each for each in candidates if self.code.can_go_back(each)][:1])
        return frozenset(found)

    def fallbacks(self) -> Iterator[Names]:
        if self.packages:
            changed = self.packages.changed | self.packages.all_altered()
            yield changed - self.packages.lacking(changed)
        if self.code:
            on = (part for part in self.code.updated if self.code.places[part].is_on)
            yield frozenset(filter(self.code.can_go_back, on))
        if self.packages:
            yield self.packages.added


def fewest(
    earlier: Earlier, check: AppCheck, ids: Sequence[str], try_app: TryApp, needed: Names = frozenset()
) -> tuple[WayBack, AppCheck | None]:
    """What to bring back for these parts, and the app check of its trial. One that downloads has had none.

    `needed` comes back whatever the trials show.
    """
    comparison = earlier.packages
    if comparison and REQUIREMENTS in ids:
        needed = _guess_of_packages(comparison, check, ids)
    guess = needed or earlier.suspects([part for part in check.parts if part.id in ids])
    likeliest = earlier.way(earlier.completed(guess), guess)
    if likeliest.downloads:
        return likeliest, None
    # A node that the app's failure has hidden so far must load too.
    hidden_or_well = {part.id for part in check.parts if part.state in ("loads", "untried")}
    goal = frozenset(ids) | hidden_or_well.intersection(comparison.saved.point.loaded if comparison else ())
    checks: dict[Names, AppCheck] = {}

    def try_choice(choice: Names) -> Tried:
        way = earlier.way(choice, guess)
        if way.downloads:
            return Tried(goal, frozenset())
        checks[choice] = try_out(way, earlier.scratch, try_app)
        failing = [part for part in checks[choice].parts if part.id in goal and part.state != "loads"]
        return Tried(frozenset(part.id for part in failing), earlier.suspects(failing, choice))

    choice = search(guess, earlier.fallbacks(), lambda seeds: earlier.completed(seeds | needed), try_choice)
    trial = checks.get(choice)
    if needed or (trial and any(part.id in ids and part.state == "loads" for part in trial.parts)):
        return earlier.way(choice, guess), trial
    if comparison and likeliest.packages and (edited := comparison.edited(guess)):  # the saved files are broken too
        return replace(likeliest, packages=replace(likeliest.packages, downloads=edited)), None
    what = f"the packages of {local_time(comparison.saved.point.saved_at)}" if comparison else "the earlier code"
    raise Unworkable(f"Nothing was changed, because in a trial {what} did not mend it.")
