"""Turns on the guard, which keeps other installs from replacing torch. `unguard` turns it off."""

from torchkeeper.diagnose.offers.base import FixKind, Staging
from torchkeeper.model import Facts, Fix, Plan
from torchkeeper.repair.fixes import guard
from torchkeeper.repair.prepared import Prepared

GUARD = Fix("guard", "Turn the guard on", "safe")
_PROMISE = (
    "Installs with pip will keep this torch, unless they ask for another by name.",
    "It cannot stop conda or the uv command, which Comfy Desktop uses. The next check catches those.",
)


class GuardOn(FixKind):
    def stage(self, fix: Fix, staging: Staging) -> Prepared:

        return Prepared(Plan(fix.summary, (), guard.plan(True, staging.transaction)))

    def objection(self, prepared: Prepared, after: Facts) -> str | None:
        from torchkeeper.observe.installs import guard_state

        assert after.environment
        return None if guard_state.takes_hold(after.environment) else "the guard did not take hold in a trial"

    def result_lines(self, prepared: Prepared, speed_lines: tuple[str, ...]) -> tuple[str, ...]:
        return _PROMISE


KIND = GuardOn()
