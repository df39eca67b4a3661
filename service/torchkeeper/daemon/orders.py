"""What passes between the service and its child process, as one JSON line each.

The service sends one Order. The child sends Reports, of which the last is Done or Failed. After each Question it waits
for GO_ON or STOP.
"""

from typing import Any, Literal

from msgspec import Struct

from torchkeeper.model import Depth, Environment, Fix, Result
from torchkeeper.protocol.messages import Undo
from torchkeeper.protocol.requests import ApplyChange

GO_ON = b"go on\n"
STOP = b"stop\n"
READER = "reader"  # the name under which ServePages listens


class _Tagged(Struct, frozen=True, tag=True):
    pass


class RunCheck(_Tagged, frozen=True):
    """Gives Checked."""

    environment: Environment
    depth: Depth
    by_user: bool
    with_app: bool


class MakeChange(_Tagged, frozen=True):
    """Gives a Notice. For an OfferedFix, `shown` is the finding's rule and the fix as they were at the click."""

    environment: Environment
    request: ApplyChange
    shown: tuple[str, Fix] | None = None


class KeepPoint(_Tagged, frozen=True):
    """Gives a Notice."""

    environment: Environment


class OutlineRestore(_Tagged, frozen=True):
    """Gives a Notice."""

    environment: Environment
    point: str


class FindUpgrade(_Tagged, frozen=True):
    """Gives a Notice."""

    environment: Environment


class DismissFinding(_Tagged, frozen=True):
    environment: Environment
    rule: str


class Discover(_Tagged, frozen=True):
    """Gives Discovered."""


class ReadBackups(_Tagged, frozen=True):
    environments: tuple[Environment, ...]


class FollowApp(_Tagged, frozen=True):
    """Lasts as long as that process. With none, it reads the app's log files."""

    environment: Environment
    pid: int | None


class ServePages(_Tagged, frozen=True):
    """Lasts until it is stopped."""


Order = (
    FollowApp
    | ServePages
    | RunCheck
    | MakeChange
    | KeepPoint
    | OutlineRestore
    | FindUpgrade
    | DismissFinding
    | Discover
    | ReadBackups
)


class Checked(Struct, frozen=True):
    result: Result
    cards: str | None  # the hardware's identity
    had_baseline: bool


class Discovered(Struct, frozen=True):
    count: int
    new: tuple[Environment, ...]


class Backups(_Tagged, frozen=True):
    """What can be undone in an environment. The child reports it after any work that may have changed that."""

    environment: str
    undo: Undo | None = None
    unreadable: tuple[str, ...] = ()


class Say(_Tagged, frozen=True):
    text: str
    fraction: float | None


class Log(_Tagged, frozen=True):
    level: int
    text: str


class Tick(_Tagged, frozen=True):
    """The work goes on."""


class Waiting(_Tagged, frozen=True):
    what: str


class Starting(_Tagged, frozen=True):
    """A check has got the environment's lock."""


class Recording(_Tagged, frozen=True):
    """A check is about to be stored."""

    has_tried_app: bool
    has_damage: bool


class RunNews(_Tagged, frozen=True):
    """A real start or job has shown something that a check, or the user, should hear of."""


class Done(_Tagged, frozen=True):
    value: Any


FailureKind = Literal["cancelled", "no-torch", "in-use", "recovery-waits", "recovery-needed", "refused", "unexpected"]


class Failed(_Tagged, frozen=True):
    kind: FailureKind
    message: str


Question = Tick | Waiting | Starting | Recording | RunNews
Report = Question | Say | Log | Backups | Done | Failed


# A line holds its message inside one of these, since the codec reads a class and no bare union.
class OrderLine(Struct, frozen=True):
    order: Order


class ReportLine(Struct, frozen=True):
    report: Report
