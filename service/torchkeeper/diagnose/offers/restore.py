"""Goes back to a restore point."""

from dataclasses import replace

from torchkeeper.diagnose.offers import amd_source, packages
from torchkeeper.diagnose.offers.base import FixKind, Staging, with_lost_nodes
from torchkeeper.errors import Refused
from torchkeeper.knowledge import fact_queries, releases
from torchkeeper.knowledge.amd_builds import SOURCE_PACKAGE
from torchkeeper.model import Environment, Facts, Fix, RestorePoint
from torchkeeper.observe.probes.app_runner import Overlay
from torchkeeper.repair.prepared import Prepared
from torchkeeper.repair.restore_points import going_back, saved_points
from torchkeeper.repair.restore_points.going_back import outline
from torchkeeper.wording import local_time

GO_BACK = Fix("restore", "Go back", "safe")  # when the user asks outright


def restore(point: RestorePoint, cautions: tuple[str, ...] = ()) -> Fix:
    steps = (f"Bring back torch {point.torch} and its companions as they were on {local_time(point.saved_at)}.",)
    size = None if point.linked else releases.download_bytes(point.torch)
    is_safe = point.linked and not cautions
    fix = Fix("restore", "Go back to the last good torch", "safe" if is_safe else "ask", (*steps, *cautions), size)
    return amd_source.announced(fix) if not point.linked and SOURCE_PACKAGE in point.packages else fix


class Restore(FixKind):
    goes_back = True

    def stage(self, fix: Fix, staging: Staging) -> Prepared:
        environment, fingerprint = staging.transaction.environment, staging.facts.fingerprint
        saved = saved_points.way_back(environment)
        if saved is None:
            raise Refused("There is no earlier restore point to go back to.")
        if saved.point.linked:
            prepared, check = going_back.prepare(saved, staging.transaction), staging.facts.app_check
            trial = staging.try_app(Overlay(staging.transaction.site)) if check and check.starts else None
            return with_lost_nodes(prepared, check, trial)
        reinstall = going_back.as_reinstall(saved.point, fingerprint, outline(environment, saved).removed)
        return packages.KIND.stage(replace(reinstall, runs_code=fix.runs_code), staging)

    def after_commit(self, environment: Environment, prepared: Prepared) -> None:
        saved_points.forget_later_points(environment)

    def after_rollback(self, prepared: Prepared, after: Facts) -> None:
        if prepared.point and not all(map(fact_queries.is_short_of_memory, fact_queries.core_failures(after))):
            saved_points.note_failure(prepared.point)


KIND = Restore()
