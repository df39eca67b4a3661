"""Sets aside the leftover metadata folder of a package that is listed twice."""

from torchkeeper.model import ClearRecords, Plan
from torchkeeper.repair.fixes.base import FixKind, Staging
from torchkeeper.repair.prepared import Prepared
from torchkeeper.repair.transaction import moves


class Tidy(FixKind[ClearRecords]):
    def stage(self, action: ClearRecords, staging: Staging) -> Prepared:
        """Only the folder goes: the files that it lists belong to the real install."""
        environment = staging.transaction.environment
        leaving = [moves.relative(environment, environment.site_packages / name) for name in action.folders]
        planned = moves.file_moves(environment, staging.transaction.staging_for("env"), leaving)
        return Prepared(Plan(staging.fix.summary, tuple(f"Remove {name}" for name in action.folders), planned))


KIND = Tidy()
