"""Steps that only the user can take."""

from torchkeeper.errors import Refused
from torchkeeper.model import Fix, ManualSteps
from torchkeeper.repair.fixes.base import FixKind, Staging
from torchkeeper.repair.prepared import Prepared


class ManualFix(Refused):
    def __init__(self, fix: Fix) -> None:
        super().__init__("\n  ".join((f"This one needs you. {fix.summary}:", *fix.steps)))


class Manual(FixKind[ManualSteps]):
    def stage(self, action: ManualSteps, staging: Staging) -> Prepared:
        raise ManualFix(staging.fix)


KIND = Manual()
