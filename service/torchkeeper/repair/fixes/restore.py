"""Goes back to a restore point: with torch's stack, with the packages that broke the app, or with all of them."""

import tempfile
from dataclasses import replace
from functools import partial
from pathlib import Path

from torchkeeper.errors import Refused
from torchkeeper.knowledge import fact_queries
from torchkeeper.model import AppCheck, ChangePackages, Environment, Facts, Restore, RestoreScope
from torchkeeper.repair.fixes import packages
from torchkeeper.repair.fixes.base import FixKind, Staging, with_lost_nodes
from torchkeeper.repair.prepared import Prepared
from torchkeeper.repair.restore_points import choosing, culprits, restoring, saved_points
from torchkeeper.repair.restore_points.comparison import PointComparison
from torchkeeper.repair.restore_points.restoring import Restoration
from torchkeeper.system import writing


def _try_app(staging: Staging, restoration: Restoration) -> AppCheck:
    folder = Path(tempfile.mkdtemp(dir=staging.transaction.scratch))
    try:
        return staging.try_app(restoration.overlay(folder))
    finally:
        writing.remove_tree(folder)


def _choose(action: Restore, staging: Staging) -> tuple[Restoration, AppCheck | None]:
    """What comes back, and the app check with it, if choosing took one."""
    environment, facts = staging.transaction.environment, staging.facts
    if action.point is None:
        damaged = [damage.package for damage in facts.fingerprint.damage]
        return restoring.of_torch(environment, choosing.last_good_torch(environment), damaged), None
    comparison = PointComparison(environment, choosing.by_id(environment, action.point))
    if action.scope is RestoreScope.EVERYTHING:
        return restoring.of_everything(comparison, staging.fix.summary), None
    assert facts.app_check
    return culprits.fewest(comparison, facts.app_check, staging.fix.parts, partial(_try_app, staging))


def _download(restoration: Restoration, staging: Staging) -> Prepared:
    outline = restoration.outline().plan
    download = ChangePackages(restoration.pins(), restoration.removed)
    prepared = packages.KIND.stage(download, staging._replace(fix=replace(staging.fix, summary=outline.summary)))
    # The wheels can bring along more than the outline knows of.
    cautions = tuple(dict.fromkeys((*outline.cautions, *prepared.plan.cautions)))
    return replace(prepared, plan=replace(prepared.plan, cautions=cautions))


class RestoreKind(FixKind[Restore]):
    goes_back = True

    def takes_wheels(self, action: Restore) -> bool:
        return action.scope is not RestoreScope.TORCH

    def stage(self, action: Restore, staging: Staging) -> Prepared:
        restoration, trial = _choose(action, staging)
        if not restoration.names:
            raise Refused("The installed packages are those of that restore point already.")
        if restoration.downloads:
            return _download(restoration, staging)
        prepared, check = restoration.stage(staging.transaction), staging.facts.app_check
        if trial is None and check and check.starts is not None:
            trial = _try_app(staging, restoration)
        return replace(with_lost_nodes(prepared, check, trial), point=restoration.comparison.saved.folder)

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
