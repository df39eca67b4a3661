"""Plans bringing back some or all of a restore point's packages, and leaves the others as they are."""

from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from torchkeeper.errors import Refused, Unworkable
from torchkeeper.knowledge.stack import is_runtime
from torchkeeper.model import Environment, Plan
from torchkeeper.observe.apps import whole_app
from torchkeeper.observe.apps.node_conflicts import who_asks
from torchkeeper.observe.packages import conflicts, torch_files
from torchkeeper.observe.packages.distributions import Distribution
from torchkeeper.observe.probes.app_runner import Overlay
from torchkeeper.repair.prepared import Prepared
from torchkeeper.repair.restore_points.choosing import LastGood
from torchkeeper.repair.restore_points.comparison import Names, PointComparison
from torchkeeper.repair.restore_points.saved_point import SavedPoint
from torchkeeper.repair.transaction import moves, untracked
from torchkeeper.repair.transaction.executor import Transaction
from torchkeeper.system import files, writing
from torchkeeper.wording import listing, local_time

NO_EARLIER_POINT = "There is no earlier restore point to go back to."


def from_point(saved: SavedPoint) -> str:
    return f"From the restore point of {local_time(saved.point.saved_at)}"


@dataclass(frozen=True)
class Restoration:
    """The packages that are to be as in a point. Those that the point lacks are removed."""

    comparison: PointComparison
    names: Names
    summary: str
    downloads: Names = frozenset()  # those whose saved files will not do
    is_torch_only: bool = False  # the stack stands alone, and comes back with all its files, listed or not
    cautions: tuple[str, ...] = ()  # about the choice of the point
    with_parts: tuple[str, ...] = ()  # the ids of those that go back too or are switched off, and so ask for nothing

    @property
    def arriving(self) -> dict[str, str]:
        versions = self.comparison.saved.stack.versions if self.is_torch_only else self.comparison.versions
        return {name: versions[name] for name in sorted(self.names & versions.keys())}

    @property
    def removed(self) -> tuple[str, ...]:
        return tuple(sorted(self.names - self.arriving.keys()))

    def pins(self) -> tuple[str, ...]:
        # torch's metadata may lack the variant, which decides the index.
        versions = self.comparison.versions | {"torch": self.comparison.saved.point.torch}
        return tuple(f"{name}=={versions[name]}" for name in self.arriving)

    def _file_cautions(self) -> Iterator[str]:
        comparison = self.comparison
        if overwritten := comparison.edited(self.downloads):
            yield f"The saved files of {listing(sorted(overwritten))} were overwritten in place, so this downloads"
        if absent := self.downloads - overwritten:
            yield f"The restore point does not hold the files of {listing(sorted(absent))}, so this downloads"
        if self.downloads:
            return
        if self.is_torch_only:
            edited = comparison.condition(comparison.saved.stack).edited
        else:
            edited = sorted({path for name in self.arriving for path in comparison.edited_files(name)})
        if edited:
            yield f"Edited since the point was saved, and comes back as edited: {untracked.names(edited)}"

    def _conflicts(self) -> Iterator[str]:
        comparison, point = self.comparison, self.comparison.saved.point
        environment, installed = comparison.environment, comparison.everything
        yield from conflicts.cautions(environment, installed, self.arriving, self.removed)
        # What a package lacked when the point was saved did no harm then.
        among = None if point.others is None else comparison.changed.union(point.unheld or ())
        coming = [comparison.held[name] for name in self.arriving if name in comparison.held]
        yield from conflicts.unmet(environment, installed, coming, self.removed, among)
        yield from who_asks(
            environment, comparison.present, {**dict.fromkeys(self.removed), **self.arriving}, self.with_parts
        )

    def _details(self) -> Iterator[str]:
        """A CUDA stack has twenty packages, so those that keep their version share a line."""
        present = self.comparison.present
        same = []
        for name, version in sorted(self.arriving.items(), key=lambda item: (item[0] != "torch", item[0])):
            if name not in present:
                yield f"Bring back {name} {version}"
            elif present[name] != version:
                yield f"Replace {name} {present[name]} with {version}"
            else:
                same.append(name)
        if same:
            yield f"Put back the saved files of {listing(same)}, in the same version"
        yield from_point(self.comparison.saved)

    def outline(self) -> Prepared:
        """What it would do, with nothing staged and so with no moves. Refuses to touch a package of conda's."""
        saved = self.comparison.saved
        cautions = (*self._conflicts(), *self._file_cautions(), *self.cautions)
        plan = Plan(self.summary, tuple(self._details()), (), cautions)
        return Prepared(plan, removed=self.removed, torch=saved.point.torch if "torch" in self.names else None)

    def _leaving(self) -> list[Distribution]:
        return [package for package in self.comparison.everything if package.name in self.names]

    def preview(self) -> Plan:
        """The outline, and for torch's stack the user's own files that would leave, which takes longer to work out."""
        if not self.is_torch_only:
            return self.outline().plan
        environment = self.comparison.environment
        leaving = moves.leaving_units(environment, self._leaving())
        return untracked.with_untracked(self.outline(), environment, leaving, self.comparison.saved.stack.root).plan

    def _link(self, names: Iterable[str], target: Path) -> None:
        if self.is_torch_only:
            root = self.comparison.saved.stack.root
            writing.link_all(root, target, [path for path, _ in files.walk_files(root)])
            return
        linked: set[str] = set()
        for name in sorted(names):
            component = self.comparison.saved.component_of(name)
            paths = component.measure(self.comparison.files_of(name) - linked).keys()
            writing.link_all(component.root, target, sorted(paths))
            linked |= paths

    def overlay(self, folder: Path) -> Overlay:
        """Links the packages into `folder`, for an app check that sees them in place of the installed ones."""
        comparison, names = self.comparison, set(self.arriving)
        if any(name == "torch" or is_runtime(name) for name in names):  # these find each other by relative paths
            names |= {name for name in comparison.saved.stack.versions if name == "torch" or is_runtime(name)}
        self._link(names, folder)
        going = {
            module for item in self._leaving() if item.name in self.removed for module in whole_app.modules_of(item)
        }
        if going:
            staying = [package for name, package in comparison.installed.items() if name not in self.names]
            staying += [comparison.held[name] for name in names if name in comparison.held]
            going -= {module for package in staying for module in whole_app.modules_of(package)}
        return Overlay((folder / comparison.site,), tuple(sorted(going)))

    def stage(self, transaction: Transaction) -> Prepared:
        saved = self.comparison.saved
        if self.is_torch_only and (lost := self.comparison.condition(saved.stack).lost):
            raise Unworkable(
                f"The restore point of {local_time(saved.point.saved_at)} is damaged, so it was not "
                f"used: {untracked.names(lost)} went missing or got cut short."
            )
        transaction.need_space(0)
        prepared = self.outline()
        self._link(self.arriving, transaction.staging_for("env"))
        planned = moves.plan_moves(transaction.environment, transaction.staging_for("env"), self._leaving())
        return replace(prepared, plan=replace(prepared.plan, moves=planned))


def of_torch(environment: Environment, last_good: LastGood | None, damaged: Collection[str] = ()) -> Restoration:
    """The point's whole stack, without the later packages that do not go with it.

    Where the point holds no files, only the packages that differ or are `damaged` are downloaded.
    """
    if last_good is None:
        raise Refused(NO_EARLIER_POINT)
    saved = last_good.saved
    comparison, stack = PointComparison(environment, saved), frozenset(saved.stack.versions)
    summary, in_the_way = f"Go back to the last good torch ({saved.point.torch})", comparison.in_the_way_of_torch()
    if saved.stack.is_linked:
        return Restoration(comparison, stack | in_the_way, summary, is_torch_only=True, cautions=last_good.passed_over)
    downloads = stack & comparison.changed.union(damaged)
    if not downloads or torch_files.stated_version(environment.site_packages) != saved.point.torch:
        downloads |= {"torch"}
    return Restoration(
        comparison, downloads | in_the_way, summary, downloads, is_torch_only=True, cautions=last_good.passed_over
    )
