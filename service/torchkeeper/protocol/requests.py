"""What a client may ask the service, and the replies.

A request that starts work returns at once with the id of its task. The outcome arrives in a later View, as a Notice
that carries the same id. `ping`, `stop` and `refresh` keep their form for good: an installer sends them to the
service of another version.
"""

from typing import Literal

from msgspec import Struct

from torchkeeper.protocol.changes import Change, Tune, Update
from torchkeeper.protocol.messages import View


class _Request(Struct, frozen=True, tag_field="op"):
    pass


class Ping(_Request, frozen=True, tag="ping"):
    """Replies with Running."""


class Stop(_Request, frozen=True, tag="stop"):
    """Replies with Running. The last View has `stopping` set, so that a tray quits and does not start it again."""


class Refresh(_Request, frozen=True, tag="refresh"):
    """Something has changed on disk: the watch list, the history or the settings."""


class GetView(_Request, frozen=True, tag="view"):
    """Replies with Viewed. With `after`, it waits until the revision differs from that."""

    after: int | None = None


class Look(_Request, frozen=True, tag="look"):
    """Replies with Looked. A window sends it every few seconds, which keeps its pages quick to read.

    While it is in sight and shows an environment, what the user asks for there ends in no notification.
    """

    in_sight: str | None = None  # the environment


class MarkShown(_Request, frozen=True, tag="shown"):
    """These notices are never sent again, to any client.

    So only the client that shows notifications sends this. Any other finds the outcome of its own request by the id
    of the task, and leaves the notice alone.
    """

    notices: tuple[int, ...]


class CheckNow(_Request, frozen=True, tag="check"):
    """Replies with Queued."""

    environment: str


class ApplyChange(_Request, frozen=True, tag="apply"):
    """Replies with Queued. A plan with a cost that the user has not seen is not applied: its notice asks first."""

    environment: str
    change: Change
    confirmed_plan: str | None = None  # from the Offer that the user agreed to
    wait: bool = False  # for the app to exit, if it is open

    @property
    def is_preview(self) -> bool:
        return isinstance(self.change, Update | Tune) and self.confirmed_plan is None


class PreviewRestore(_Request, frozen=True, tag="preview-restore"):
    """Replies with Queued. Its notice offers the Restore with this point, and says all that it would do."""

    environment: str
    point: str


class PreviewUpgrade(_Request, frozen=True, tag="preview-upgrade"):
    """Replies with Queued. It goes online, and its notice offers the newest torch that fits."""

    environment: str


class SavePoint(_Request, frozen=True, tag="keep"):
    """Replies with Queued."""

    environment: str


Work = CheckNow | ApplyChange | PreviewRestore | PreviewUpgrade | SavePoint


class Once(_Request, frozen=True, tag="once"):
    """Asks for work, unless any has been asked for since the ticket was given out. So no page can repeat a change."""

    work: Work
    ticket: str


class CloseOutcome(_Request, frozen=True, tag="close-outcome"):
    environment: str


class Cancel(_Request, frozen=True, tag="cancel"):
    """Stops or forgets that task, or with no task every change. What it has changed is rolled back."""

    task: str | None = None


class Dismiss(_Request, frozen=True, tag="dismiss"):
    environment: str
    rule: str


class Accept(_Request, frozen=True, tag="accept"):
    """Watches environments that were found."""

    environments: tuple[str, ...]


class AddFolder(_Request, frozen=True, tag="add"):
    """Watches the environments in a folder. Replies with Added."""

    path: str


class Unwatch(_Request, frozen=True, tag="unwatch"):
    """It also declines an environment that was only found."""

    environment: str


class Scan(_Request, frozen=True, tag="scan"):
    """Looks for installs. Replies with Queued."""


class Pause(_Request, frozen=True, tag="pause"):
    pass


class Resume(_Request, frozen=True, tag="resume"):
    pass


class ReadPage(_Request, frozen=True, tag="page"):
    """Replies with the class of that name in `pages`, as do the next few."""

    environment: str
    page: Literal["overview", "timeline", "speed", "nodes", "tools"]


class Explain(_Request, frozen=True, tag="explain"):
    """It also has the environments checked that the text is about."""

    file: str  # its name in our scratch folder, as a log is too long for a request


class ReadBugReport(_Request, frozen=True, tag="bug-report"):
    environment: str | None = None  # None for all


class ReadFolder(_Request, frozen=True, tag="folder"):
    path: str | None = None  # None for the home folder


class ReadSettings(_Request, frozen=True, tag="settings"):
    pass


class SaveSettings(_Request, frozen=True, tag="save-settings"):
    texts: dict[str, str]  # of those that are to change


class StartAtLogin(_Request, frozen=True, tag="autostart"):
    on: bool


ForReader = ReadPage | Explain | ReadBugReport | ReadFolder | ReadSettings | SaveSettings | StartAtLogin
Request = (
    Ping
    | Stop
    | Refresh
    | GetView
    | Look
    | MarkShown
    | Work
    | Once
    | CloseOutcome
    | ForReader
    | Cancel
    | Dismiss
    | Accept
    | AddFolder
    | Unwatch
    | Scan
    | Pause
    | Resume
)


class Running(Struct, frozen=True):
    pid: int


class Viewed(Struct, frozen=True):
    view: View


class Queued(Struct, frozen=True):
    task: str


class Looked(Struct, frozen=True):
    view: View
    tasks: dict[str, str]  # for each environment, what the user has asked for that is not done yet
    ticket: str  # for Once
    stamp: str  # it changes when any page may have


class Added(Struct, frozen=True):
    names: tuple[str, ...]


Reply = Running | Viewed | Queued | Looked | Added
