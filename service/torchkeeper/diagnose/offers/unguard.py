"""Takes the guard's files out again."""

from torchkeeper.diagnose.offers.base import FixKind, Staging
from torchkeeper.model import Facts, Fix, Plan
from torchkeeper.repair.fixes import guard
from torchkeeper.repair.prepared import Prepared

UNGUARD = Fix("unguard", "Turn the guard off", "safe")


class GuardOff(FixKind):
    def stage(self, fix: Fix, staging: Staging) -> Prepared:

        return Prepared(Plan(fix.summary, (), guard.plan(False, staging.transaction)))

    def objection(self, prepared: Prepared, after: Facts) -> str | None:
        """None: it must be possible with a torch that does not load."""
        return None

    def result_lines(self, prepared: Prepared, speed_lines: tuple[str, ...]) -> tuple[str, ...]:
        return ("Any install may now replace torch.",)


KIND = GuardOff()
