"""Changes that torchkeeper offers, plans and has made."""

from dataclasses import dataclass, field
from enum import Enum
from pathlib import Path
from typing import Literal

from torchkeeper.model.actions import AnyAction, SwitchNodes, TakeBack
from torchkeeper.model.code import SavedCode
from torchkeeper.model.setup import Change, digest

Safety = Literal["safe", "ask", "manual"]


@dataclass(frozen=True)
class Fix:
    """What a finding offers: an action, and the words for it."""

    action: AnyAction
    summary: str
    safety: Safety  # safe: one click. ask: the user confirms `steps` first. manual: `steps` are for the user to take.
    steps: tuple[str, ...] = ()
    download_bytes: int | None = None  # an estimate
    parts: tuple[str, ...] = ()  # the ids of the app's parts that it is meant to mend
    has_failed: bool = False  # it is then applied only when asked for by name
    runs_code: bool = False  # it may build AMD's source package, and its steps say so
    against: tuple[str, ...] = ()  # the ids of parts whose requirements are met now, and would not be

    @property
    def kind(self) -> str:
        return str(self.action.__struct_config__.tag)

    @property
    def moves_only_code(self) -> bool:
        return isinstance(self.action, SwitchNodes) or (isinstance(self.action, TakeBack) and not self.action.packages)


@dataclass(frozen=True)
class Proof:
    """What trials of going back have shown for some failing parts."""

    fix: Fix | None = None
    was_tried: bool = False  # if so and there is no fix, no way back mends them
    updates: dict[str, tuple[Change, ...]] = field(default_factory=dict)  # as in Part, for each that the fix mends
    obstacles: tuple[str, ...] = ()  # why an update cannot go back


@dataclass(frozen=True)
class FailedFix:
    """A fix that was refused or rolled back for a reason that still holds."""

    rule: str
    basis: str
    action: AnyAction
    reason: str


@dataclass(frozen=True)
class Event:
    """A change torchkeeper made or took back, for the timeline."""

    at: str
    # unfinished: neither kept nor taken back. dropped: a restore point was deleted.
    # stopped: the guard stopped an install. confirmed: a job has shown a problem to be gone.
    # kept, withdrawn: jobs have judged a trial of launch flags.
    kind: Literal[
        "fixed", "rolled-back", "undone", "unfinished", "dropped", "stopped", "confirmed", "kept", "withdrawn"
    ]
    summary: str
    lines: tuple[str, ...] = ()  # before and after, or the reason
    rule: str | None = None
    change_id: str | None = None


class Unused(Enum):
    """Why going back passes a restore point over."""

    LEFT = "left"
    FAILED = "failed"
    SUSPECT = "suspect"
    DAMAGED = "damaged"
    OTHER_PYTHON = "other-python"


_WHY_UNUSED = {
    Unused.LEFT: "you went back from it",
    Unused.FAILED: "torch did not work when it was tried",
    Unused.SUSPECT: "its torch had a problem",
    Unused.DAMAGED: "it is damaged",
    Unused.OTHER_PYTHON: "it is for Python {python}",
}


@dataclass(frozen=True)
class RestorePoint:
    saved_at: str
    torch: str
    packages: dict[str, str]  # torch's stack
    content: str  # equal for equal stacks
    linked: bool = True  # False on a volume without hard links: going back reinstalls `packages`
    size_bytes: int = 0
    by_user: bool = False  # saved with `keep`; automatic ones do not crowd it out
    python: str | None = None
    unused: Unused | None = None
    others: dict[str, str] | None = None  # all other packages; None in a point that holds only the stack
    loaded: tuple[str, ...] = ()  # the ids of the app's parts that loaded
    stack_files: str | None = None  # equal for points that hold the very same files of the stack
    differences: tuple[str, ...] = ()  # what going back to it would change now; not stored
    unheld: tuple[str, ...] | None = None  # installed too, with no list of their files; None if that was not noted
    is_proven: bool = True  # its torch was timed, and had no problem
    code: tuple[SavedCode, ...] | None = None  # the app's and the nodes'; None in a point of an earlier release

    @property
    def id(self) -> str:
        return digest(self.saved_at, self.content)[:6]

    @property
    def passed_over(self) -> str | None:
        """Why going back does not use it, as the end of a sentence."""
        if self.unused is None:
            return None
        return _WHY_UNUSED[self.unused].format(python=self.python)


@dataclass(frozen=True)
class SetAside:
    """Files that someone added or edited, and that a change had to move."""

    folder: Path
    files: tuple[str, ...]
