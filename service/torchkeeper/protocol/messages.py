"""What the service tells its clients, and what they may ask. Requests travel through system/ipc.py.

Requests name things by id and return at once; the outcome of queued work arrives in a later View, as a Notice.

    view      [after]             {"view": View}. With `after`, waits until the revision differs from it.
    check     environment         checks now, and reports the result in a notice
    fix       environment, fix    `fix` is Offer.id; a stale id is declined and changes nothing. GUARD_ON and GUARD_OFF
                                  are ids too.
    undo      environment, change `change` is the Undo.id that was shown
    way_back  environment [point] {"offer": Offer}: all that going back would do. Its id is for "fix". With a
                                  Point.id it is about all packages, and else about torch's stack.
    upgrade   environment         goes online. {"offer": Offer}: the newest torch that fits, and what it would cost;
                                  its id is for "fix". {"said": text} if there is no newer one.
    keep      environment         saves a restore point
    restore   environment         goes back to the last good torch; asks in a notice if that has a cost
    cancel    [task]              stops or forgets that fix, or with no task every fix; its changes are taken back
    dismiss   environment, rule
    accept    [environments]      watches found environments: those ids, or all
    add       path                watches the environments in a folder; {"added": [names]}
    unwatch   environment         also declines a found one
    scan, pause, resume, ping
    stop                          the last View has `stopping` set, so that a tray quits instead of restarting it
    shown     notices             ids of notices that were shown; they are never sent again
    refresh                       something changed on disk: the watch list, the history or the settings
"""

from dataclasses import dataclass
from typing import Literal

from torchkeeper.model import Safety, Severity

State = Literal["healthy", "checking", "attention", "problem", "paused"]
GUARD_ON, GUARD_OFF = "guard:on", "guard:off"
UPGRADE = "upgrade:"  # how the id of such an offer starts


@dataclass(frozen=True)
class Offer:
    id: str
    summary: str
    safety: Safety  # safe: one click. ask: confirm with `steps` first. manual: only show `steps`.
    steps: tuple[str, ...] = ()
    download_bytes: int | None = None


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
class Point:
    id: str
    saved_at: str
    differences: str  # what going back to it would change
    by_user: bool = False


@dataclass(frozen=True)
class Undo:
    id: str
    summary: str


@dataclass(frozen=True)
class Entry:
    id: str
    name: str
    prefix: str
    torch: str | None = None
    checked_at: str | None = None
    problems: tuple[Problem, ...] = ()  # worst first
    waiting: str | None = None  # why its check or fix is held up, as a short sentence
    fix_waits: bool = False  # a fix is queued until the app exits, and "cancel" would drop it
    undo: Undo | None = None
    last_good: str | None = None  # the torch version that "restore" brings back, if that would change anything
    speed: str | None = None  # how the card compares with its rated speed, as a sentence
    waiting_task: str | None = None  # the queued fix, for "cancel"
    unchecked: tuple[str, ...] = ()  # a sentence for each thing that the last check could not tell
    fault: str | None = None  # why it cannot be checked at all
    app: str | None = None  # whether the app starts and its nodes load, as a sentence
    is_app_untested: bool = False
    notes: tuple[Problem, ...] = ()  # such as of nodes that never loaded
    has_old_failure: bool = False  # one of them is
    points: tuple[Point, ...] = ()  # newest first, without the one that is installed
    is_guarded: bool = False


@dataclass(frozen=True)
class Activity:
    kind: Literal["check", "fix", "undo", "scan"]
    text: str  # "ComfyUI: downloading nvidia-cudnn-cu11"
    environment: str | None = None
    fraction: float | None = None
    task: str | None = None  # for "cancel"
    doing: str | None = None  # for a fix that mends nothing: "Updating torch"


@dataclass(frozen=True)
class Notice:
    """Something to say once. Its text is plain, never markup.

    found: offer "accept". problem: offer `offer`, if there is one (a notice about several environments has none).
    fixed: offer `undo`. in-use: the app is running; offer to send the same "fix" again with wait=true.
    stopped: the guard stopped an install; offer "upgrade" and GUARD_OFF.
    """

    kind: Literal["found", "none-found", "problem", "healthy", "fixed", "failed", "undone", "in-use", "stopped"]
    title: str
    body: str
    environment: str | None = None
    offer: Offer | None = None
    undo: Undo | None = None
    id: int = 0
    about: tuple[tuple[str, str], ...] = ()  # the environments and rules that it tells of; no rule: all is well
    offers_guard: bool = False  # torch was replaced unasked: offer GUARD_ON too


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
