"""What the service tells its clients: a View of its state, with the Notices that are still to be shown."""

from dataclasses import dataclass
from typing import Literal

from torchkeeper.model import Safety, Severity
from torchkeeper.model.shown import Banner
from torchkeeper.protocol.changes import Change

State = Literal["healthy", "checking", "attention", "problem", "paused"]
ActivityKind = Literal["check", "fix", "undo", "scan"]


@dataclass(frozen=True)
class Offer:
    change: Change
    summary: str
    safety: Safety  # safe: one click. ask: confirm with `steps` first. manual: only show `steps`.
    steps: tuple[str, ...] = ()
    download_bytes: int | None = None
    confirmed_plan: str | None = None  # the hash of the plan that `steps` describe, for ApplyChange
    verb: str = "Fix"  # for its button


@dataclass(frozen=True)
class Problem:
    """A warning or error that has not been dismissed."""

    rule: str
    severity: Severity
    title: str
    effect: str
    offer: Offer | None = None
    other_offers: tuple[Offer, ...] = ()


@dataclass(frozen=True)
class Undo:
    id: str
    summary: str


@dataclass(frozen=True)
class Activity:
    kind: ActivityKind
    text: str  # "ComfyUI: downloading nvidia-cudnn-cu11"
    environment: str | None = None
    fraction: float | None = None
    task: str | None = None  # for Cancel
    doing: str | None = None  # for a fix that mends nothing: "Updating torch"
    is_preview: bool = False  # it ends in a question, and changes nothing
    is_seen: bool = False  # a window shows it


@dataclass(frozen=True)
class Notice:
    """Something to say once. Its text is plain, never markup.

    found: offer Accept. problem: offer `offer`, if there is one (a notice about several environments has none).
    fixed: offer `undo`. in-use: the app is running; offer to send the same change again, with `wait`.
    stopped: the guard stopped an install; offer an upgrade, and to turn the guard off.
    preview: what a change would do, as a question; offer `offer` and `other_offer`, where there is one.
    """

    kind: Literal[
        "found", "none-found", "problem", "healthy", "fixed", "failed", "undone", "in-use", "stopped", "preview"
    ]
    title: str
    body: str
    environment: str | None = None
    offer: Offer | None = None
    undo: Undo | None = None
    id: int = 0
    about: tuple[tuple[str, str], ...] = ()  # the environments and rules that it tells of; no rule: all is well
    offers_guard: bool = False  # torch was replaced unasked: offer the guard too
    task: str | None = None  # whose outcome this is
    other_offer: Offer | None = None  # an update without the nodes that hold it back


@dataclass(frozen=True)
class Entry:
    id: str
    name: str
    prefix: str
    verdict: Banner = Banner("unknown", "Not checked yet")
    torch: str | None = None
    checked_at: str | None = None
    problems: tuple[Problem, ...] = ()  # worst first
    waiting: str | None = None  # why its check or fix is held up, as a short sentence
    waiting_task: str | None = None  # a fix that is queued until the app exits, for Cancel
    undo: Undo | None = None
    unchecked: tuple[str, ...] = ()  # a sentence for each thing that the last check could not tell
    fault: str | None = None  # why it cannot be checked at all
    is_app_untested: bool = False
    notes: tuple[Problem, ...] = ()  # such as of nodes that never loaded
    has_old_failure: bool = False  # one of them is
    is_guarded: bool = False
    noun: str = "node"  # what its app calls them
    activity: Activity | None = None
    outcome: Notice | None = None  # of what the user last asked for, until it is closed or out of date


@dataclass(frozen=True)
class View:
    revision: int
    state: State
    paused: bool = False
    stopping: bool = False
    watched: tuple[Entry, ...] = ()  # by name
    found: tuple[Entry, ...] = ()  # discovered, and not run until accepted
    activity: Activity | None = None
    notices: tuple[Notice, ...] = ()  # not shown yet, oldest first
    fault: str | None = None  # why environments may be missing from `watched`
