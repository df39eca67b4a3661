"""Plans bringing back some or all of a restore point's packages, and leaves the others as they are."""

from collections.abc import Collection, Iterable, Iterator
from dataclasses import replace
from functools import cached_property
from pathlib import Path

from torchkeeper.knowledge.stack import BUILT_ON_TORCH, in_stack, is_runtime
from torchkeeper.model import Environment, Launch, Plan
from torchkeeper.observe.apps import app_parts, whole_app
from torchkeeper.observe.launch import launchers
from torchkeeper.observe.packages import binaries, conflicts, distributions, requirement_files
from torchkeeper.observe.packages.distributions import Distribution, canonical, is_metadata, satisfies
from torchkeeper.observe.probes.app_runner import Overlay
from torchkeeper.repair.prepared import Prepared
from torchkeeper.repair.restore_points import going_back, other_packages
from torchkeeper.repair.restore_points.saved_point import Saved
from torchkeeper.repair.transaction import moves, untracked
from torchkeeper.repair.transaction.executor import Transaction
from torchkeeper.system import files, writing
from torchkeeper.wording import listing, local_time, one_line

Names = frozenset[str]


def who_asks(environment: Environment, present: dict[str, str], arriving: dict[str, str | None]) -> Iterator[str]:
    """Names each node whose requirements are met by a package that is about to change, and would not be."""
    for source in app_parts.sources(environment, launchers.through_launcher(environment, Launch())):
        for wanted in requirement_files.read(source.requirements, environment).requirements:
            name = canonical(wanted.name)
            if name in arriving and name in present and satisfies(present[name], wanted.specifier):
                version = arriving[name]
                if version is None or not satisfies(version, wanted.specifier):
                    yield f"{one_line(source.name, 80)} asks for {name}{wanted.specifier}, and may stop working"


class Differences:
    """How the installed packages differ from a point's. A choice is a set of names, each to be as in the point."""

    def __init__(self, environment: Environment, saved: Saved) -> None:
        self._environment, self.saved, point = environment, saved, saved.point
        self._everything = distributions.in_folder(environment.site_packages)
        self._installed = other_packages.ours_to_change(self._everything)
        self.present = {name: package.version for name, package in self._installed.items()}
        self.versions = point.packages | (point.others or {})
        self.changed = frozenset(name for name, version in self.versions.items() if self.present.get(name) != version)
        self.added = frozenset(other_packages.added_since(point, self._installed))
        self._spoilt: set[str] = set()  # packages whose saved files will not do
        self._prefix, self._site = (
            files.extended(environment.prefix),
            moves.relative(environment, environment.site_packages),
        )

    def _half(self, name: str) -> Saved:
        return self.saved if name in self.saved.point.packages else self.saved.others

    @cached_property
    def _held(self) -> dict[str, Distribution]:
        halves = (self.saved, self.saved.others)
        return distributions.by_name(
            [item for half in halves for item in distributions.in_folder(half.root / self._site)]
        )

    @cached_property
    def _manifests(self) -> dict[Path, set[str]]:
        return {half.root: set(half.manifest()) for half in (self.saved, self.saved.others)}

    @cached_property
    def _unlisted(self) -> set[str]:
        """The stack's half has whole folders, with the libraries that were copied in by hand."""
        listed = moves.recorded(
            self._environment, (self._held[n] for n in self.saved.point.packages if n in self._held)
        )
        return self._manifests[self.saved.root] - listed

    def _files(self, name: str) -> set[str]:
        """Empty if the point does not hold that package."""
        package, held = self._held.get(name), self._manifests[self._half(name).root]
        if package is None or other_packages.record_path(self._environment, package) not in held:
            return set()
        own = moves.recorded(self._environment, [package]) & held
        folders = {path.rpartition("/")[0] for path in own} - {self._site} if in_stack(name) else set()
        return own | {p for p in (self._unlisted if folders else ()) if p.rpartition("/")[0] in folders}

    @cached_property
    def _condition(self) -> tuple[set[str], set[str]]:
        stack, others = self.saved.condition(), self.saved.others.condition()
        return {*stack.edited, *others.edited}, {*stack.lost, *others.lost}

    @cached_property
    def overwritten(self) -> Names:
        """Those that another package has written over in place, and so through the link into the point."""
        paths = untracked.of_packages(self._environment, self.saved.others.root, self._condition[0])
        paths |= untracked.of_packages(self._environment, self.saved.root, self._condition[0])
        return frozenset(name for name in self.versions if paths and paths & self._files(name))

    def edited(self, names: Iterable[str]) -> Names:
        """Those whose saved code was changed in place, by anyone."""
        code = {path for path in self._condition[0] if path.endswith(".py") or binaries.is_library(path)}
        return frozenset(name for name in names if code and name in self.versions and code & self._files(name))

    def distrust(self, names: Iterable[str]) -> None:
        """Has these downloaded."""
        self._spoilt.update(names)

    def lacks(self, choice: Names) -> list[str]:
        """The chosen packages that have to be downloaded."""

        def is_lacking(name: str) -> bool:
            own = self._files(name)
            return not own or bool(own & self._condition[1]) or name in self.overwritten or name in self._spoilt

        return list(filter(is_lacking, sorted(choice & self.versions.keys())))

    def altered(self, names: Iterable[str]) -> Names:
        """Those that keep their version, but whose files another package has replaced or taken with it."""

        def is_altered(name: str) -> bool:
            paths = (path for path in self._files(name) if not (path.endswith(".pyc") or is_metadata(path)))
            is_same = all(files.is_same_file(self._half(name).root, self._prefix, path) for path in paths)
            return name in self.overwritten or not is_same

        return frozenset(filter(is_altered, set(names) & self.versions.keys() - self.changed))

    def all_altered(self) -> Names:
        return self.altered(self.versions)

    def _needed_with(self, choice: Names) -> Iterator[str]:
        result = {name: version for name, version in self.present.items() if name not in choice}
        result |= {name: self.versions[name] for name in choice & self.versions.keys()}
        coming = [self._held[name] for name in choice if name in self._held]
        for _, name, wanted in conflicts.demands(self._environment, coming):
            if name in self.changed and not (name in result and satisfies(result[name], wanted.specifier)):
                yield name
        moved = [self._installed[name] for name in self.changed - choice if name in self._installed]
        for asker, name, wanted in conflicts.demands(self._environment, moved):
            was_met = name in self.present and satisfies(self.present[name], wanted.specifier)
            if name in choice and was_met and not (name in result and satisfies(result[name], wanted.specifier)):
                yield asker
        if "torch" in choice:
            yield from (name for name in self.changed if is_runtime(name) or name in BUILT_ON_TORCH)
            stack = [self._held[name] for name in self.saved.point.packages if name in self._held]
            rivals = going_back.in_the_way(self._environment, self._everything, self.saved.point, stack)
            yield from self.added & set(rivals)

    def completed(self, names: Iterable[str]) -> Names:
        """These, and the changed packages without which they would be at odds with the rest."""
        choice = frozenset(names)
        while more := set(self._needed_with(choice)) - choice:
            choice |= more
        return choice

    def summary(self, choice: Names, first: Collection[str] = ()) -> str:
        back = sorted(choice & self.versions.keys(), key=lambda name: (name not in first, name != "torch", name))
        if not back:
            return f"Remove {listing(sorted(choice))}"
        return f"Put back {listing([f'{name} {self.versions[name]}' for name in back], 2)}"

    def outline(self, choice: Names, summary: str) -> Prepared:
        """What the choice would do, with nothing staged and so with no moves."""
        arriving = {name: self.versions[name] for name in sorted(choice & self.versions.keys())}
        removed = tuple(sorted(choice - arriving.keys()))
        cautions = conflicts.cautions(self._environment, self._everything, arriving, removed)
        cautions += tuple(who_asks(self._environment, self.present, {**dict.fromkeys(removed), **arriving}))
        if lacking := self.lacks(choice):
            spoilt = [name for name in lacking if self.edited([name])]
            if spoilt:
                cautions += (f"The saved files of {listing(spoilt)} were overwritten in place, so this downloads",)
            if absent := [name for name in lacking if name not in spoilt]:
                cautions += (f"The restore point does not hold the files of {listing(absent)}, so this downloads",)
        elif edited := self._condition[0] and sorted(self._condition[0] & set().union(*map(self._files, arriving))):
            cautions += (f"Edited since the point was saved, and comes back as edited: {untracked.names(edited)}",)
        details = going_back.details(arriving, self.present)
        details += (f"From the restore point of {local_time(self.saved.point.saved_at)}",)
        torch = self.saved.point.torch if "torch" in choice else None
        return Prepared(Plan(summary, details, (), cautions), removed=removed, torch=torch)

    def _link(self, names: Iterable[str], root: Path) -> None:
        linked: set[str] = set()
        for name in sorted(names):
            paths = {path for path in self._files(name) - linked if files.size_and_time(self._half(name).root, path)}
            writing.link_all(self._half(name).root, root, sorted(paths))
            linked |= paths

    def overlay(self, choice: Names, folder: Path) -> Overlay:
        names = set(choice & self.versions.keys())
        if any(name == "torch" or is_runtime(name) for name in names):  # these find each other by relative paths
            names |= {name for name in self.saved.point.packages if name == "torch" or is_runtime(name)}
        self._link(names, folder)
        going = {module for name in choice & self.added for module in whole_app.modules_of(self._installed[name])}
        others = [*(self._held[name] for name in names), *(p for n, p in self._installed.items() if n not in choice)]
        staying = {module for package in others for module in whole_app.modules_of(package)} if going else set()
        return Overlay(folder / self._site, tuple(sorted(going - staying)))

    def stage(self, choice: Names, outlined: Prepared, transaction: Transaction) -> Prepared:
        transaction.need_space(0)
        self._link(choice & self.versions.keys(), transaction.staging)
        leaving = [package for package in self._everything if package.name in choice]
        planned = moves.plan_moves(self._environment, transaction.staging, leaving)
        return replace(outlined, plan=replace(outlined.plan, moves=planned))
