"""Packages and code that go back together, as one plan and one trial."""

from dataclasses import dataclass, replace
from pathlib import Path

from torchkeeper.errors import Refused
from torchkeeper.model import Environment, Facts, Plan
from torchkeeper.observe.probes.app_runner import Overlay
from torchkeeper.repair.code import restoring as code_restoring
from torchkeeper.repair.code.comparison import CodeComparison
from torchkeeper.repair.code.restoring import CodeRestoration
from torchkeeper.repair.prepared import Prepared
from torchkeeper.repair.restore_points import choosing, restoring
from torchkeeper.repair.restore_points.comparison import Names, PointComparison
from torchkeeper.repair.restore_points.restoring import Restoration
from torchkeeper.repair.restore_points.saved_point import SavedPoint
from torchkeeper.repair.transaction.executor import Transaction


@dataclass(frozen=True)
class WayBack:
    summary: str
    packages: Restoration | None  # None with no restore point
    code: CodeRestoration | None = None

    @property
    def names(self) -> Names:
        """Those of the packages."""
        return self.packages.names if self.packages else frozenset()

    @property
    def downloads(self) -> Names:
        return self.packages.downloads if self.packages else frozenset()

    def without_packages(self) -> Prepared:
        source = restoring.from_point(self.packages.comparison.saved) if self.packages else "From what git has kept"
        return Prepared(Plan(self.summary, (source,), ()))

    def with_code(self, of_packages: Prepared, transaction: Transaction | None = None) -> Prepared:
        """Adds the code to the packages' plan. It is staged if there is a transaction."""
        plan = replace(of_packages.plan, summary=self.summary)
        if self.code is not None:
            moves = self.code.stage(transaction) if transaction else ()
            details, cautions = (*self.code.details(), *plan.details), (*self.code.cautions(), *plan.cautions)
            plan = replace(plan, details=details, cautions=cautions, moves=(*plan.moves, *moves))
        return replace(of_packages, plan=plan)

    def outline(self) -> Plan:
        """What it would do, with nothing staged and so with no moves."""
        return self.with_code(self.packages.outline() if self.packages and self.names else self.without_packages()).plan

    def overlay(self, scratch: Path, for_packages: Path) -> Overlay:
        overlay = self.packages.overlay(for_packages) if self.packages and self.names else Overlay()
        if self.code is None:
            return overlay
        mirrors = {part: self.code.comparison.mirror(part, scratch) for part in self.code.parts}
        return overlay._replace(mirrors=mirrors, off=self.code.switched_off)


def of_everything(environment: Environment, facts: Facts, saved: SavedPoint, summary: str) -> WayBack:
    comparison = PointComparison(environment, saved)
    code = None
    if saved.point.code is not None:
        of_code = CodeComparison(environment, facts.launch, saved.point.code, facts.code)
        code = code_restoring.of_everything(of_code, choosing.lost_since(saved, facts))
        if of_code.app in of_code.obstacles:  # its packages and its nodes would then not fit it
            raise Refused(f"Nothing was changed. {of_code.obstacles[of_code.app]}")
    names = comparison.changed | comparison.added | comparison.all_altered()
    downloads = comparison.lacking(names)
    if not (names or code):  # if nothing else differs, it is the packages that were edited in place
        names = downloads = comparison.edited(comparison.versions)
    with_parts = (*code.parts, *code.switched_off) if code else ()
    return WayBack(summary, Restoration(comparison, names, summary, downloads, with_parts=with_parts), code)
