"""Changes that torchkeeper offers, plans and has made."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from torchkeeper.model.setup import Hook, digest

Safety = Literal["safe", "ask", "manual"]


@dataclass(frozen=True)
class Fix:
    """An offer. `kind` names a module in `_fix_kinds`, which reads the fields below `steps`."""

    kind: str
    summary: str
    safety: Safety
    steps: tuple[str, ...] = ()
    download_bytes: int | None = None  # an estimate
    minimum_cudnn: str | None = None
    exact_cudnn: str | None = None
    hook: Hook | None = None  # merged into the present hook
    unset: tuple[str, ...] = ()  # names taken out of the present hook
    builds: tuple[str, ...] = ()  # torch versions with their variant, best first
    install: tuple[str, ...] = ()  # requirements
    remove: tuple[str, ...] = ()  # packages, or for "tidy" metadata folders
    has_failed: bool = False  # it is then applied only when asked for by name
    retry_of: str | None = None  # the summary that it had before it failed
    point: str | None = None  # the id of a restore point
    parts: tuple[str, ...] = ()  # the ids of the app's parts that it is meant to mend
    runs_code: bool = False  # it may build AMD's source package, and its steps say so


@dataclass(frozen=True)
class FailedFix:
    """A fix that was refused or rolled back for a reason that still holds."""

    rule: str
    basis: str
    summary: str
    reason: str


@dataclass(frozen=True)
class Event:
    """A change torchkeeper made or took back, for the timeline."""

    at: str
    # unfinished: neither kept nor taken back. dropped: a restore point was deleted.
    # stopped: the guard stopped an install.
    kind: Literal["fixed", "rolled-back", "undone", "unfinished", "dropped", "stopped"]
    summary: str
    lines: tuple[str, ...] = ()  # before and after, or the reason
    rule: str | None = None
    change_id: str | None = None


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
    passed_over: str | None = None  # why going back does not use it, as the end of a sentence
    others: dict[str, str] | None = None  # all other packages; None in a point that holds only the stack
    loaded: tuple[str, ...] = ()  # the ids of the app's parts that loaded
    stack_files: str | None = None  # equal for points that hold the very same files of the stack
    differences: tuple[str, ...] = ()  # what going back to it would change now; not stored
    unheld: tuple[str, ...] | None = None  # installed too, with no list of their files; None if that was not noted
    is_proven: bool = True  # its torch was timed, and had no problem

    @property
    def id(self) -> str:
        return digest(self.saved_at, self.content)[:6]


@dataclass(frozen=True)
class SetAside:
    """Files that someone added or edited, and that a change had to move."""

    folder: Path
    files: tuple[str, ...]
