"""What every kind of fix can do, and what it is given to do it."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, NamedTuple

from torchkeeper.errors import Refused, Unworkable
from torchkeeper.model import AppCheck, Arm, Check, Environment, Facts, Fix, Trial
from torchkeeper.progress import Progress
from torchkeeper.repair.prepared import Prepared
from torchkeeper.repair.transaction.executor import Transaction
from torchkeeper.wording import listing, one_line

if TYPE_CHECKING:
    from torchkeeper.observe.probes.app_runner import Overlay
    from torchkeeper.repair.wheels.sources import Source


class NoGain(Refused):
    """Every setting was tried, and none was better."""


class Staging(NamedTuple):
    facts: Facts
    transaction: Transaction
    progress: Progress
    torch_index: str
    source: "Source"  # of wheels
    confirm_download: Callable[[Fix], None]  # raises if the user declines
    time: Callable[[Sequence[Arm]], Sequence[Trial]]  # raises if nothing can be timed
    try_app: Callable[["Overlay"], AppCheck]  # the app check, with other packages


def with_lost_nodes(prepared: Prepared, before: AppCheck | None, trial: AppCheck | None) -> Prepared:
    """Adds a caution for the nodes that a trial showed to stop loading. Refuses a change that would stop the app."""
    if before is None or trial is None:
        return prepared
    if before.starts and trial.starts is False:
        why = next(part.failure.message for part in trial.parts if part.stops_the_app and part.failure)
        raise Unworkable(f"Nothing was changed, because in a trial {trial.name} did not start with it. {why}")
    failing = {part.id for part in before.parts if part.state == "fails"}
    lost = [part for part in trial.parts if part.has_regressed and part.kind != "app" and part.id not in failing]
    said = [f"{listing([one_line(part.name, 80) for part in lost], 8)} will no longer load"] if lost else []
    plan = replace(prepared.plan, cautions=(*prepared.plan.cautions, *said))
    return replace(prepared, plan=plan, given_up=tuple(part.id for part in lost))


def does_not_load(after: Facts) -> str | None:
    probe = after.probe
    if probe and "import" in probe.passed:
        return None
    return f"torch does not load with it. {probe.failures[0].message if probe and probe.failures else ''}".strip()


class FixKind(ABC):
    """How one kind of fix is staged, proven, reported, and turned into steps.

    Every check imports these modules, so `stage` imports the planners that unpack wheels only when it runs.
    """

    changes_packages = False  # so where conda or the system owns them, the user gets `as_manual` instead
    goes_back = False  # to a state that worked, so a loss of speed is reported and not held against it
    takes_wheels = False  # from the index, or from the user's own folder

    @abstractmethod
    def stage(self, fix: Fix, staging: Staging) -> Prepared:
        """Writes the new files to `staging.transaction`, and says what would move. The environment stays as it is."""

    def objection(self, prepared: Prepared, after: Facts) -> str | None:
        """Why the applied change has not taken effect. Every change must also cure its finding and break nothing."""
        return does_not_load(after)

    def result_lines(self, prepared: Prepared, speed_lines: tuple[str, ...]) -> tuple[str, ...]:
        """What the user reads under "Done"."""
        return speed_lines

    def before_and_after(self, before: Check, after: Check, was_timed: bool) -> tuple[str, ...]:
        """What follows those lines. `was_timed`: the two checks' timings could be compared."""
        return ()

    def after_commit(self, environment: Environment, prepared: Prepared) -> None:  # noqa: B027
        """Runs once the change is there to stay."""

    def after_rollback(self, prepared: Prepared, after: Facts) -> None:  # noqa: B027
        """Runs once the change has failed its test."""

    def as_manual(self, facts: Facts, fix: Fix) -> Fix:
        """The same fix as steps, for another machine or for files that are not torchkeeper's to change."""
        return replace(fix, safety="manual")
