"""What every kind of fix can do, and what it is given to do it."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import replace
from importlib import import_module
from typing import Any, Generic, NamedTuple, TypeVar

from torchkeeper.errors import Refused, Unworkable
from torchkeeper.model import Action, AppCheck, Arm, Check, Environment, Facts, Fix, Trial
from torchkeeper.observe.probes.app_runner import Overlay
from torchkeeper.progress import Progress
from torchkeeper.repair.prepared import Prepared
from torchkeeper.repair.transaction.executor import Transaction
from torchkeeper.repair.wheels.sources import Source
from torchkeeper.wording import lost_line

ActionT = TypeVar("ActionT", bound=Action)


class NoGain(Refused):
    """Every setting was tried, and none was better."""


class Staging(NamedTuple):
    fix: Fix
    facts: Facts  # of the check just before
    transaction: Transaction
    progress: Progress
    torch_index: str
    source: Source  # of wheels
    confirm_download: Callable[[Fix], None]  # raises if the user declines
    time: Callable[[Sequence[Arm]], Sequence[Trial]]  # raises if nothing can be timed
    try_app: Callable[[Overlay], AppCheck]  # the app check, with other packages or code


def lost_in(trial: AppCheck, before: AppCheck) -> tuple[str, ...]:
    """The ids of the nodes that a trial showed to stop loading. Refuses a change that would stop the app."""
    if before.starts and trial.starts is False:
        why = next(part.failure.message for part in trial.parts if part.stops_the_app and part.failure)
        raise Unworkable(f"Nothing was changed, because in a trial {trial.name} did not start with it. {why}")
    states = {part.id: part.state for part in before.parts}
    failing = (part for part in trial.parts if part.state == "fails" and part.kind != "app")
    return tuple(
        part.id
        for part in failing
        if states.get(part.id) == "loads" or (part.worked and states.get(part.id) != "fails")
    )


def giving_up(prepared: Prepared, lost: tuple[str, ...]) -> Prepared:
    if not lost:
        return prepared
    plan = replace(prepared.plan, cautions=(*prepared.plan.cautions, lost_line(lost)))
    return replace(prepared, plan=plan, given_up=lost)


def with_lost_nodes(prepared: Prepared, before: AppCheck | None, trial: AppCheck | None) -> Prepared:
    return giving_up(prepared, lost_in(trial, before)) if before and trial else prepared


def does_not_load(after: Facts) -> str | None:
    probe = after.probe
    if probe and "import" in probe.passed:
        return None
    if probe and probe.failures:
        return f"torch does not load with it. {probe.failures[0].message}"
    return "torch does not load with it."


class FixKind(ABC, Generic[ActionT]):
    """How one kind of fix is staged, verified and reported. Only `stage` is needed."""

    goes_back = False  # to a state that worked, so a loss of speed is reported and not held against it
    is_meant_to_last = True  # so if its files change and its finding is back, the user is told that it was undone

    @abstractmethod
    def stage(self, action: ActionT, staging: Staging) -> Prepared:
        """Writes the new files to `staging.transaction`, and says what would move. The environment stays as it is."""

    def takes_wheels(self, action: ActionT) -> bool:
        """Whether the user's own folder of wheels can serve it."""
        return False

    def objection(self, action: ActionT, prepared: Prepared, after: Facts) -> str | None:
        """Why the applied change has not taken effect. Every change must also cure its finding and break nothing."""
        return does_not_load(after)

    def result_lines(self, action: ActionT, prepared: Prepared, speed_lines: tuple[str, ...]) -> tuple[str, ...]:
        """What the user reads under "Done"."""
        return speed_lines

    def before_and_after(self, before: Check, after: Check, was_timed: bool) -> tuple[str, ...]:
        """What follows those lines. `was_timed`: the two checks' timings could be compared."""
        return ()

    def after_commit(self, action: ActionT, prepared: Prepared, environment: Environment) -> None:
        """Runs once the change is there to stay."""

    def after_rollback(self, action: ActionT, prepared: Prepared, after: Facts) -> None:
        """Runs once the change has failed its test. `after` is what that test found."""


def kind_of(fix: Fix) -> FixKind[Any]:
    """The KIND of the module that the action's tag names."""
    kind: FixKind[Any] = import_module(f"{__package__}.{fix.kind}").KIND
    return kind
