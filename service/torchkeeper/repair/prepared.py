"""What a planner hands back: the plan, and what must be true once it is applied."""

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

from torchkeeper.model import Arm, Flags, Plan, Trial


@dataclass(frozen=True)
class Prepared:
    plan: Plan
    arm: Arm | None = None  # the same change as a setting, which can be timed before any file moves
    cudnn: str | None = None  # what a fresh process must load afterwards
    variables: dict[str, str | None] = field(default_factory=dict)  # what it must see; None: not set
    flags: Flags | None = None  # those that the hook must have
    removed: tuple[str, ...] = ()  # packages that are meant to stop working
    trial: Trial | None = None  # its timing, if planning took one
    torch: str | None = None  # the version that must be there afterwards
    point: Path | None = None  # the folder of the restore point that it comes from
    untracked: tuple[str, ...] = ()  # files that someone added or edited, and that go to the backup
    given_up: tuple[str, ...] = ()  # the ids of nodes that will stop loading, as its cautions say
    in_the_way: tuple[str, ...] = ()  # the names of nodes for whose sake an update was held back
    before_swap: Callable[[], None] = lambda: None  # runs once the user has agreed, and is never taken back
