"""What every kind of fix can do, and what it is given to do it."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, NamedTuple

from torchkeeper.errors import Refused
from torchkeeper.fixes.executor import Transaction
from torchkeeper.fixes.prepared import Prepared
from torchkeeper.model import Arm, Environment, Facts, Fix, Trial
from torchkeeper.progress import Progress

if TYPE_CHECKING:
    from torchkeeper.fixes.sources import Source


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

    def after_keeping(self, environment: Environment) -> None:  # noqa: B027
        """Runs once the change is there to stay."""

    def after_failing(self, prepared: Prepared, after: Facts) -> None:  # noqa: B027
        """Runs once the change has failed its test."""

    def as_manual(self, facts: Facts, fix: Fix) -> Fix:
        """The same fix as steps, for another machine or for files that are not torchkeeper's to change."""
        return replace(fix, safety="manual")
