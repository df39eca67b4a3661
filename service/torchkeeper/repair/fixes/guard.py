"""Turns the guard on or off. It keeps other installs from replacing torch."""

import os

from torchkeeper.errors import Refused
from torchkeeper.model import Facts, Move, Plan, SetGuard
from torchkeeper.observe.environments import guard_files
from torchkeeper.observe.environments.guard_files import PACKAGE
from torchkeeper.observe.installs import guard_state
from torchkeeper.payload.guard import pins
from torchkeeper.repair.fixes.base import FixKind, Staging
from torchkeeper.repair.fixes.hook import refuse_if_hooks_do_not_run
from torchkeeper.repair.prepared import Prepared
from torchkeeper.repair.transaction import moves
from torchkeeper.repair.transaction.executor import Transaction

_PROMISE = (
    "Installs with pip will keep this torch, unless they ask for another by name.",
    "It cannot stop conda or the uv command, which Comfy Desktop uses. The next check catches those.",
)


def plan(is_on: bool, transaction: Transaction) -> tuple[Move, ...]:
    environment = transaction.environment
    if is_on:
        refuse_if_hooks_do_not_run(environment)
        if not pins.held(str(environment.site_packages), ()):
            raise Refused(f"{environment.name} has no whole torch of its own to guard. Check it first.")
        guard_state.announce_program()
        (transaction.site / PACKAGE).mkdir()
        for name, text in guard_state.texts(environment).items():
            (transaction.site / name).write_bytes(text.encode("ascii"))
    # The package moves whole, with any bytecode that has gathered in it.
    planned = (
        Move(moves.relative(environment, place), os.path.lexists(place), is_on)
        for place in guard_files.places(environment)
    )
    return tuple(move for move in planned if move.has_old or move.has_new)


class GuardSwitch(FixKind[SetGuard]):
    def stage(self, action: SetGuard, staging: Staging) -> Prepared:
        return Prepared(Plan(staging.fix.summary, (), plan(action.on, staging.transaction)))

    def objection(self, action: SetGuard, prepared: Prepared, after: Facts) -> str | None:
        """torch need not load: the guard must come off a broken one too."""
        assert after.environment
        if action.on and not guard_state.takes_hold(after.environment):
            return "the guard did not take hold in a trial"
        return None

    def result_lines(self, action: SetGuard, prepared: Prepared, speed_lines: tuple[str, ...]) -> tuple[str, ...]:
        return _PROMISE if action.on else ("Any install may now replace torch.",)


KIND = GuardSwitch()
