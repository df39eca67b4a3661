"""Goes back to a restore point."""

from torchkeeper._fix_kinds import packages
from torchkeeper._fix_kinds.base import FixKind, Staging
from torchkeeper.errors import Refused
from torchkeeper.fixes import restore_points
from torchkeeper.fixes.prepared import Prepared
from torchkeeper.knowledge import releases
from torchkeeper.model import Environment, Fix, RestorePoint
from torchkeeper.wording import local_time

GO_BACK = Fix("restore", "Go back", "safe")  # when the user asks outright


def restore(point: RestorePoint) -> Fix:
    steps = (f"Bring back torch {point.torch} and its companions as they were on {local_time(point.saved_at)}.",)
    size = None if point.linked else releases.download_bytes(point.torch)
    return Fix("restore", "Go back to the last good torch", "safe" if point.linked else "ask", steps, size)


class Restore(FixKind):
    def stage(self, fix: Fix, staging: Staging) -> Prepared:
        environment = staging.transaction.environment
        points = restore_points.ways_back(environment, is_damaged=restore_points.is_altered(environment))
        if not points:
            raise Refused("There is no earlier restore point to go back to.")
        saved = restore_points.first_whole(points) or points[0]  # if all are damaged, the planner says how
        if saved.point.linked:
            return restore_points.prepare(saved, staging.transaction)
        return packages.KIND.stage(restore_points.as_reinstall(saved.point, staging.facts.fingerprint), staging)

    def after_keeping(self, environment: Environment) -> None:
        restore_points.forget_later_points(environment)


KIND = Restore()
