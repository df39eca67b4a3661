"""The changes that a client can ask for. They hold only ids that the service gave out, never commands or packages."""

from msgspec import Struct


class _Change(Struct, frozen=True, tag_field="kind"):
    """Notices are stored with the change that they offer, so no tag or field may be renamed."""


class OfferedFix(_Change, frozen=True, tag="fix"):
    """A fix that a finding offers. One that is out of date is declined."""

    id: str


class Restore(_Change, frozen=True, tag="restore"):
    """Going back to all packages and code of a Point, or with no point to the last good torch."""

    point: str | None = None


class UndoChange(_Change, frozen=True, tag="undo"):
    """Taking back the change with this Undo.id, if it is still the last one."""

    id: str


class SetGuard(_Change, frozen=True, tag="guard"):
    on: bool


class Upgrade(_Change, frozen=True, tag="upgrade"):
    """The move to a newer torch that was shown. If there is another by now, the service asks again."""

    id: str


class Update(_Change, frozen=True, tag="update"):
    """Updating the app and its nodes. With no confirmed plan it changes nothing, and its notice is the preview."""

    switch_off: tuple[str, ...] = ()  # the names of nodes to give up, if they would break


class Tune(_Change, frozen=True, tag="tune"):
    """The fastest setting. With no confirmed plan it only measures, and its notice says what it has found."""

    choice: str | None = None  # the id of a Choice from the last measurement, in place of a new one's best


class EditFlags(_Change, frozen=True, tag="flags"):
    """Adding or ignoring launch flags. Only those that the app itself declares are taken."""

    add: tuple[str, ...] = ()
    remove: tuple[str, ...] = ()
    is_trial: bool = False


class SwitchNode(_Change, frozen=True, tag="node"):
    """Switching the node with this name."""

    name: str
    on: bool


Change = OfferedFix | Restore | UndoChange | SetGuard | Upgrade | Update | Tune | EditFlags | SwitchNode
