"""What passes between a client and a change: the options, the plan, and the outcome."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from torchkeeper.errors import Refused
from torchkeeper.model import Check, Finding, Fix, Plan
from torchkeeper.workflows.job import Job


@dataclass(frozen=True)
class PlanOptions:
    source: Path | str | None = None  # wheels come from here, not from the network
    dry_run: bool = False  # plans even beside a running app, and stores nothing; such a plan cannot be applied
    confirm_download: Callable[[Fix], bool] = lambda fix: True


@dataclass(frozen=True)
class Outcome:
    plan: Plan
    lines: tuple[str, ...] = ()  # what was measured, for the user
    change_id: str | None = None  # None for a dry run
    check: Check | None = None  # of the environment afterwards


class Intent(NamedTuple):
    """A fix to make, and what it will be measured against."""

    job: Job
    before: Check
    fix: Fix
    finding: Finding | None = None  # the one that must be gone afterwards
    may_slow: bool = False  # the user chose this state, or the app needs it, so speed is only reported
    is_optional: bool = False  # it mends nothing, so any new problem is a reason to roll it back
    notes: tuple[str, ...] = ()  # for the plan's details
    cautions: tuple[str, ...] = ()  # besides those that staging finds


class PlannedChange:
    """A change that is staged and has touched nothing. It can be applied once, inside its `with` block."""

    def __init__(
        self,
        plan: Plan,
        carry_out: Callable[[], Outcome] | None,
        has_surprises: bool = False,
        in_the_way: tuple[str, ...] = (),
    ) -> None:
        self.plan = plan
        self.summary = plan.summary
        self.details = plan.details
        self.cautions = plan.cautions
        self.moves = plan.moves
        self._carry_out = carry_out
        self.has_surprises = has_surprises  # a caution that the offer did not mention
        self.in_the_way = in_the_way  # the names of nodes for whose sake an update was held back

    def close(self) -> None:
        self._carry_out = None

    def apply(self) -> Outcome:
        carry_out, self._carry_out = self._carry_out, None
        if carry_out is None:
            raise Refused(f'"{self.summary}" cannot be applied: its plan is used up, closed or a dry run. Plan again.')
        return carry_out()
