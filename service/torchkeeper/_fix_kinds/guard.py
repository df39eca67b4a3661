"""Turns on the guard, which keeps other installs from replacing torch. `unguard` turns it off."""

from torchkeeper._fix_kinds.base import FixKind, Staging
from torchkeeper.fixes.prepared import Prepared
from torchkeeper.model import Facts, Fix, Plan

GUARD = Fix("guard", "Turn the guard on", "safe")
_PROMISE = (
    "Installs with pip will keep this torch, unless they ask for another by name.",
    "It cannot stop conda or the uv command, which Comfy Desktop uses. The next check catches those.",
)


class GuardOn(FixKind):
    def stage(self, fix: Fix, staging: Staging) -> Prepared:
        from torchkeeper.fixes import _guard

        return Prepared(Plan(fix.summary, (), _guard.plan(True, staging.transaction)))

    def objection(self, prepared: Prepared, after: Facts) -> str | None:
        from torchkeeper.fixes import _guard

        assert after.environment
        return None if _guard.takes_hold(after.environment) else "the guard did not take hold in a trial"

    def result_lines(self, prepared: Prepared, speed_lines: tuple[str, ...]) -> tuple[str, ...]:
        return _PROMISE


KIND = GuardOn()
