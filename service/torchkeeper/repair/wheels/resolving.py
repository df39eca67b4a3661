"""Asks pip for versions that suit the app and all its nodes, with torch held where it is.

pip does the resolving. Where it finds nothing, this halves the list of askers to learn which two disagree.
"""

import json
import re
import statistics
from bisect import bisect_left
from collections.abc import Collection, Iterable, Mapping, Sequence
from functools import cached_property
from typing import NamedTuple

from packaging.requirements import Requirement

from torchkeeper.knowledge import releases
from torchkeeper.knowledge.module_names import stand_ins
from torchkeeper.knowledge.stack import BUILT_ON_TORCH, in_stack
from torchkeeper.model import Facts
from torchkeeper.observe.apps import whole_app
from torchkeeper.observe.packages import conflicts, distributions, requirement_files
from torchkeeper.observe.packages.distributions import canonical
from torchkeeper.observe.packages.requirement_files import as_text
from torchkeeper.progress import Progress
from torchkeeper.repair.transaction.executor import Transaction
from torchkeeper.repair.wheels import sources
from torchkeeper.repair.wheels.sources import Folder, Index, NoSolution, Source
from torchkeeper.system import files
from torchkeeper.wording import listing, part_names

NEEDS_OTHER_TORCH = 'An update never replaces torch: "Update torch", or `torchkeeper upgrade`, does that.'


class Wish(NamedTuple):
    """Requirements of the app or of one node."""

    part: str
    lines: tuple[Requirement, ...]
    is_new: bool = False  # they are to be installed; otherwise they are met, and are to stay so


class Clash(NamedTuple):
    wish: Wish  # the one that gave way
    other: str | None  # the part that it gave way to; None if it cannot be met at all
    why: str


class Settlement(NamedTuple):
    pins: tuple[str, ...] = ()  # a requirement for each package that has to be added or changed
    clashes: tuple[Clash, ...] = ()


def held_packages(facts: Facts) -> dict[str, str]:
    """Torch's stack. NumPy is as free as any other package."""
    return {name: version for name, version in facts.fingerprint.packages.items() if in_stack(name) and name != "numpy"}


def is_met(line: Requirement, versions: Mapping[str, str]) -> bool:
    return not requirement_files.unmet((line,), versions)


def standing(part: str, lines: Iterable[Requirement], versions: Mapping[str, str], also: Collection[str] = ()) -> Wish:
    """The lines that are met, or are about one of the packages in `also`."""
    return Wish(part, tuple(line for line in lines if is_met(line, versions) or canonical(line.name) in also))


def _limit(line: Requirement) -> str:
    return f"{canonical(line.name)}{line.specifier}"


def _name_in(demand: str) -> str:
    return canonical(re.split(r"[\s<>=!~\[(]", demand)[0])


def _asks(wish: Wish, package: str, error: NoSolution) -> str:
    """What this part wants of the package, itself or through another."""
    name = part_names([wish.part]) or "The fix"
    if own := [as_text(line) for line in wish.lines if canonical(line.name) == package and line.specifier]:
        return f"{name} asks for {listing(own)}"
    named = {canonical(line.name) for line in wish.lines}
    through = [(asker, demand) for asker, demand in error.demands if asker and _name_in(demand) == package]
    if not through:
        return f"{name} needs {package}"
    asker, demand = min(through, key=lambda pair: canonical(pair[0]) not in named)
    return f"{name} needs {asker}, which asks for {demand}"


class Resolver:
    def __init__(self, facts: Facts, transaction: Transaction, source: Source, progress: Progress) -> None:
        self._facts = facts
        self._transaction = transaction
        self._versions = facts.fingerprint.packages
        self._held = held_packages(facts)
        self._options = sources.offline_options(source) if isinstance(source, Folder) else []
        self._pip = (
            source if isinstance(source, Index) else Index(transaction.environment, transaction.scratch, progress)
        )
        if "-s" in facts.launch.flags or facts.launch.variables.get("PYTHONNOUSERSITE"):
            self._pip = self._pip.with_variables({"PYTHONNOUSERSITE": "1"})  # or it counts what the app cannot see
        self._answers: dict[tuple[frozenset[str], frozenset[str]], dict[str, str] | NoSolution] = {}

    @cached_property
    def _demands(self) -> list[tuple[str, str, Requirement, bool]]:
        """What the installed packages ask of each other: who, of which, what, and whether it is met."""
        environment = self._transaction.environment
        found = conflicts.demands(environment, distributions.in_folder(environment.site_packages))
        return [
            (asker, name, line, name in self._versions and is_met(line, self._versions)) for asker, name, line in found
        ]

    @cached_property
    def _unsound(self) -> set[str]:
        """The packages that lack something, and all that build on them. pip would set about mending those."""
        users: dict[str, list[str]] = {}
        for asker, name, _, _ in self._demands:
            users.setdefault(name, []).append(asker)
        return set(whole_app.reach({asker for asker, _, _, met in self._demands if not met}, users))

    def _companion_pin(self, line: Requirement) -> str | None:
        """pip would take the newest, whichever torch that was built for."""
        torch, name = self._facts.fingerprint.torch, canonical(line.name)
        fitting = releases.companion_specifier(name, torch.version) if torch and name in BUILT_ON_TORCH else None
        return name + fitting if fitting else None

    def _new_lines(self, wishes: Sequence[Wish]) -> list[Requirement]:
        return [line for wish in wishes if wish.is_new for line in wish.lines if not self._companion_pin(line)]

    def _ask(self, wanted: Iterable[str], limits: Iterable[Requirement]) -> dict[str, str] | NoSolution:
        constraints = {f"{name}=={version}" for name, version in self._held.items()}
        constraints |= {_limit(line) for line in limits if line.specifier and canonical(line.name) not in self._held}
        wanted = list(dict.fromkeys(wanted))  # pip tries hardest to keep the first as they are
        key = frozenset(wanted), frozenset(constraints)
        if not wanted:
            return {}
        if key not in self._answers:
            file, report = (self._transaction.scratch / name for name in ("constraints.txt", "report.json"))
            file.write_text("\n".join(sorted(constraints)), encoding="utf-8")
            try:
                options = [*self._options, "-c", files.ordinary(file), "--report", files.ordinary(report)]
                self._pip.rehearse(options, wanted)
                found = (item["metadata"] for item in json.loads(report.read_bytes())["install"])
                self._answers[key] = {canonical(each["name"]): each["version"] for each in found}
            except NoSolution as error:
                self._answers[key] = error
        return self._answers[key]

    def _with_all_else_in_place(self, wishes: Sequence[Wish]) -> dict[str, str] | NoSolution:
        new = self._new_lines(wishes)
        moving = {canonical(line.name) for line in new}
        limits = [line for wish in wishes if not wish.is_new for line in wish.lines]
        limits += [line for asker, _, line, met in self._demands if met and asker not in moving]
        return self._ask(map(as_text, new), limits)

    def _with_all_free(self, wishes: Sequence[Wish]) -> dict[str, str] | NoSolution:
        """Any package but torch's stack may move. One whose own need is unmet may move to a release that needs less."""
        wanted = []
        for line in self._new_lines(wishes):
            askers = [asker for asker, _, own, met in self._demands if not met and _limit(own) == _limit(line)]
            wanted += askers if askers and canonical(line.name) in self._versions else [as_text(line)]
        limits = [line for wish in wishes if not wish.is_new for line in wish.lines]
        sound = self._versions.keys() - self._unsound - self._held.keys()
        kept = [as_text(line) for line in limits if canonical(line.name) in sound]
        return self._ask([*kept, *wanted] if wanted else [], limits)

    def _fails(self, wishes: Sequence[Wish]) -> bool:
        return isinstance(self._with_all_free(wishes), NoSolution)

    def _clash(self, wish: Wish, earlier: Sequence[Wish]) -> Clash:
        count = bisect_left(range(len(earlier)), True, key=lambda count: self._fails([*earlier[:count], wish]))
        error = self._with_all_free([*earlier[:count], wish])
        assert isinstance(error, NoSolution)
        if error.absent:
            return Clash(wish, None, f"There is no ready-made {error.absent} for this Python.")
        other = earlier[count - 1] if count else None
        if not error.demands:
            return Clash(wish, other and other.part, f"No versions fit {listing(list(map(as_text, wish.lines)))}.")
        package = statistics.mode(_name_in(demand) for _, demand in error.demands)
        asks = _asks(wish, package, error)
        if package in self._held:
            return Clash(wish, None, f"{asks}, and {self._held[package]} is installed. {NEEDS_OTHER_TORCH}")
        if other is None:
            return Clash(wish, None, f"{asks}, and no release of that fits this Python and its other requirements.")
        return Clash(wish, other.part, f"No {package} suits both: {_asks(other, package, error)}, and {asks}.")

    def settle(self, wishes: Sequence[Wish]) -> Settlement:
        """Meets all wishes that can be met together. Of two that cannot, the earlier wins."""
        wishes, clashes = [wish for wish in wishes if wish.lines], []
        while True:
            found = self._with_all_else_in_place(wishes)
            if isinstance(found, NoSolution):
                found = self._with_all_free(wishes)
            if not isinstance(found, NoSolution):
                break
            at = bisect_left(range(len(wishes) - 1), True, key=lambda last: self._fails(wishes[: last + 1]))
            clashes.append(self._clash(wishes[at], wishes[:at]))
            del wishes[at]
        lines = (line for wish in wishes if wish.is_new for line in wish.lines)
        pins = {canonical(line.name): pin for line in lines if (pin := self._companion_pin(line))}
        for name, version in found.items():
            # A dependency on opencv-python-headless must not overwrite the opencv-python that is there.
            if name in self._versions or self._versions.keys().isdisjoint(stand_ins(name)):
                pins.setdefault(name, f"{name}=={version}")
        return Settlement(tuple(pins.values()), tuple(clashes))
