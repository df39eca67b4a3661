"""Tries the app with some of the updates, and with the packages that those need. Nothing of the install changes."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from packaging.requirements import Requirement

from torchkeeper.diagnose.offers.missing import is_installable
from torchkeeper.errors import Refused
from torchkeeper.model import AppCheck, Part
from torchkeeper.observe.apps import app_parts
from torchkeeper.observe.packages import requirement_files
from torchkeeper.observe.probes.app_runner import Overlay
from torchkeeper.repair.fixes.base import Staging
from torchkeeper.repair.fixes.packages import new_selection
from torchkeeper.repair.updates.choosing import Losers, Parts
from torchkeeper.repair.updates.newer_code import Newer
from torchkeeper.repair.wheels import resolving
from torchkeeper.repair.wheels.installing import Selection
from torchkeeper.repair.wheels.resolving import NEEDS_OTHER_TORCH, Settlement, Wish
from torchkeeper.repair.wheels.sources import Unreachable
from torchkeeper.wording import listing


@dataclass(frozen=True)
class Trial:
    moving: Parts
    check: AppCheck
    settlement: Settlement
    selection: Selection
    refused: dict[str, str]  # the updates whose packages cannot be had, and why


def _is_whole(part: Part) -> bool:
    return part.state in ("loads", "installs") and not part.needs_skipped


def _may_fail(part: Part) -> bool:
    """It makes an import that fails, and only the running app shows whether it gets there."""
    return part.doubt is not None and part.doubt.kind not in ("raises", "unfollowed", "untried", "earlier")


def losers(trial: Trial, before: AppCheck) -> Losers:
    """Those that would load no longer, or only in part. A doubt is enough to hold back a node's own update."""
    old = {part.id: part for part in before.parts}
    stoppers = tuple(part for part in trial.check.parts if part.stops_the_app)
    if any(part.kind == "app" for part in stoppers):
        return stoppers  # no node was tried
    found = []
    for part in trial.check.parts:
        was = old.get(part.id)
        if was is None or was.state == "untried":  # as while the app is broken
            is_lost = part.worked and part.state == "fails"
        elif _is_whole(was):
            is_lost = not _is_whole(part) or (part.id in trial.moving and _may_fail(part) and not _may_fail(was))
        else:
            is_lost = was.state == "loads" and part.state == "fails"
        if is_lost or part.stops_the_app:
            found.append(part)
    return tuple(found)


class Trials:
    def __init__(self, staging: Staging, newer: Mapping[str, Newer]) -> None:
        assert staging.facts.app_check
        self._staging = staging
        self._newer = newer
        self._before = staging.facts.app_check
        self._versions = staging.facts.fingerprint.packages
        self._resolver = resolving.Resolver(staging.facts, staging.transaction, staging.source, staging.progress)
        self._present, self._updated = self._lines({}), self._lines(newer)
        self._unreachable: str | None = None
        self._checks: dict[Parts, AppCheck] = {frozenset(): self._before}
        self._made: dict[Parts, Trial] = {}

    def _lines(self, newer: Mapping[str, Newer]) -> dict[str, tuple[Requirement, ...]]:
        environment = self._staging.transaction.environment
        copies = {part: each.mirror.copy for part, each in newer.items()}
        sources = app_parts.sources(environment, self._staging.facts.launch, copies)
        return {each.id: requirement_files.read(each.requirements, environment).requirements for each in sources}

    def _unmet(self, part: str) -> Iterator[Requirement]:
        """What a node has done without so far, it can go on without."""
        is_content = any(each.id == part and each.kind == "node" and _is_whole(each) for each in self._before.parts)
        for line in self._updated.get(part, ()):
            if not (resolving.is_met(line, self._versions) or (is_content and line in self._present[part])):
                yield line

    def to_install(self, part: str) -> tuple[Requirement, ...]:
        lines = self._unmet(part)
        return tuple(
            line for line in lines if all(map(is_installable, requirement_files.unmet((line,), self._versions)))
        )

    def not_installable(self, part: str) -> tuple[Requirement, ...]:
        """The new lines that name an address, or another torch."""
        new = (line for line in self._unmet(part) if line not in self._present.get(part, ()))
        installable = self.to_install(part)
        return tuple(line for line in new if line not in installable)

    def _obstacle(self, part: str) -> str | None:
        """What is known with no call of pip."""
        of_torch = [requirement_files.as_text(line) for line in self.not_installable(part) if not line.url]
        if of_torch and self._newer[part].place.is_app:  # a node's pin of torch is seldom meant
            return f"It asks for {listing(of_torch)}. {NEEDS_OTHER_TORCH}"
        wanted = [requirement_files.as_text(line) for line in self.to_install(part)]
        if wanted and self._staging.facts.fingerprint.owner:
            return f"It needs {listing(wanted, 9)}. Install that first: conda or the system manages the packages here."
        return self._unreachable if wanted else None

    def _wishes(self, moving: Parts) -> list[Wish]:
        """The app's count most, then what the nodes have, and then what their updates add."""
        wishes = []
        for part, lines in self._present.items():
            wishes.append(
                resolving.standing(part, self._updated.get(part, ()) if part in moving else lines, self._versions)
            )
            if part in moving:
                wishes.append(Wish(part, self.to_install(part), is_new=True))
        return sorted(wishes, key=lambda wish: (not wish.part.startswith("app:"), wish.is_new))

    def _settled(self, wanted: Parts) -> tuple[Settlement, dict[str, str]]:
        refused: dict[str, str] = {}
        while True:
            refused |= {part: why for part in wanted if (why := self._obstacle(part))}
            try:
                settlement = self._resolver.settle(self._wishes(wanted.difference(refused)))
            except Unreachable:
                self._unreachable = "The package index could not be reached for what it needs. Check your connection."
                continue
            # One at a time: without the app's update, the nodes face other requirements.
            clash = next((clash for clash in settlement.clashes if clash.wish.is_new), None)
            if clash is None:
                return settlement, refused
            refused[clash.wish.part] = clash.why

    def _make(self, wanted: Parts) -> Trial:
        settlement, refused = self._settled(wanted)
        moving, selection = wanted.difference(refused), new_selection(self._staging)
        selection.add_all(settlement.pins)
        if moving not in self._checks:
            mirrors = {part: self._newer[part].mirror for part in moving}
            check = self._staging.try_app(Overlay(selection.sites_for_trial(), mirrors=mirrors))
            if all(part.state == "untried" for part in check.parts):
                raise Refused(" ".join(("Nothing was changed, because the update could not be tried.", *check.gaps)))
            self._checks[moving] = check
        return Trial(moving, self._checks[moving], settlement, selection, refused)

    def of(self, wanted: Parts) -> Trial:
        if wanted not in self._made:
            self._made[wanted] = self._make(wanted)
        return self._made[wanted]

    def losers_with(self, wanted: Parts) -> Losers:
        return losers(self.of(wanted), self._before)
