"""Goes back to a restore point: with torch's stack, with the packages that broke the app, or with everything."""

from dataclasses import replace

from torchkeeper.errors import Refused
from torchkeeper.knowledge import fact_queries
from torchkeeper.model import AppCheck, ChangePackages, Environment, Facts, Restore, RestoreScope
from torchkeeper.repair.fixes import packages
from torchkeeper.repair.fixes.base import FixKind, Staging, with_lost_nodes
from torchkeeper.repair.prepared import Prepared
from torchkeeper.repair.restore_points import choosing, culprits, restoring, saved_points, way_back
from torchkeeper.repair.restore_points.comparison import PointComparison
from torchkeeper.repair.restore_points.restoring import Restoration
from torchkeeper.repair.restore_points.way_back import WayBack


def _choose(action: Restore, staging: Staging) -> tuple[WayBack, AppCheck | None]:
    """What comes back, and the app check with it, if choosing took one."""
    environment, facts = staging.transaction.environment, staging.facts
    if action.point is None:
        damaged = [damage.package for damage in facts.fingerprint.damage]
        stack = restoring.of_torch(environment, choosing.last_good_torch(environment), damaged)
        return WayBack(stack.summary, stack), None
    saved = choosing.by_id(environment, action.point)
    if action.scope is RestoreScope.EVERYTHING:
        return way_back.of_everything(environment, facts, saved, staging.fix.summary), None
    assert facts.app_check
    earlier = culprits.Earlier(PointComparison(environment, saved), None, staging.transaction.scratch)
    return culprits.fewest(earlier, facts.app_check, staging.fix.parts, staging.try_app)


def _download(restoration: Restoration, staging: Staging) -> Prepared:
    outline = restoration.outline().plan
    download = ChangePackages(restoration.pins(), restoration.removed)
    prepared = packages.KIND.stage(download, staging._replace(fix=replace(staging.fix, summary=outline.summary)))
    # The wheels can bring along more than the outline knows of.
    cautions = tuple(dict.fromkeys((*outline.cautions, *prepared.plan.cautions)))
    return replace(prepared, plan=replace(prepared.plan, cautions=cautions))


def stage_way(way: WayBack, staging: Staging) -> Prepared:
    if not (way.packages and way.names):
        prepared = way.without_packages()
    elif way.downloads:
        prepared = _download(way.packages, staging)
    else:
        prepared = way.packages.stage(staging.transaction)
    return way.with_code(prepared, staging.transaction)


class RestoreKind(FixKind[Restore]):
    goes_back = True

    def takes_wheels(self, action: Restore) -> bool:
        return action.scope is not RestoreScope.TORCH

    def stage(self, action: Restore, staging: Staging) -> Prepared:
        way, trial = _choose(action, staging)
        assert way.packages
        if not (way.names or way.code):
            if way.code is not None and way.code.left_alone:
                raise Refused(f"Nothing was changed. {' '.join(way.code.left_alone)}")
            if way.code is None and staging.facts.code:
                raise Refused("The installed packages are those of that restore point already, and it holds no code.")
            raise Refused("The installed packages and versions are those of that restore point already.")
        prepared, check = stage_way(way, staging), staging.facts.app_check
        if way.downloads:
            return prepared
        if trial is None and check and check.starts is not None:
            trial = culprits.try_out(way, staging.transaction.scratch, staging.try_app)
        return replace(with_lost_nodes(prepared, check, trial), point=way.packages.comparison.saved.folder)

    def after_commit(self, action: Restore, prepared: Prepared, environment: Environment) -> None:
        if action.scope is RestoreScope.EVERYTHING and prepared.point:
            saved_points.leave_points_after(environment, prepared.point, may_delete=False)
        elif action.scope is RestoreScope.TORCH and (here := saved_points.installed_point(environment)):
            saved_points.leave_points_after(environment, here.folder, may_delete=True)

    def after_rollback(self, action: Restore, prepared: Prepared, after: Facts) -> None:
        assert after.environment
        is_torchs_fault = not all(map(fact_queries.is_short_of_memory, fact_queries.core_failures(after)))
        if action.scope is RestoreScope.TORCH and prepared.point and is_torchs_fault:
            saved_points.mark_failed(after.environment, prepared.point)


KIND = RestoreKind()
