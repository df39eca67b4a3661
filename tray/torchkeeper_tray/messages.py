"""What a notification says and offers. All of it is plain text."""

from dataclasses import dataclass

from torchkeeper import wording
from torchkeeper.daemon.protocol import Activity, Entry, Notice, State, View
from torchkeeper_tray import offers
from torchkeeper_tray.actions import Action, Request, ShowReport

UNTIL_ANSWERED, BRIEFLY, LONG_ENOUGH_TO_UNDO = 0, -1, 60

Button = tuple[str, Action]


@dataclass(frozen=True)
class Message:
    title: str
    body: str
    icon: State = "attention"
    buttons: tuple[Button, ...] = ()
    seconds: int = BRIEFLY


def _entry(view: View, environment: str | None) -> Entry | None:
    return next((entry for entry in view.watched if entry.id == environment), None)


def for_notice(notice: Notice, view: View) -> Message:
    entry, offer, body = _entry(view, notice.environment), notice.offer, notice.body
    details: Button = ("Details", ShowReport(entry.prefix if entry else None))
    title = wording.one_line(notice.title, 160)
    if notice.kind == "found":
        # By id: an install that turns up later has not been agreed to.
        accept = Request("accept", environments=tuple(found.id for found in view.found))
        return Message(
            title, body, "healthy", (("Watch them all" if view.found[1:] else "Watch it", accept),), UNTIL_ANSWERED
        )
    if notice.kind == "none-found":
        return Message(title, body, "healthy", (("Add a folder…", "add-folder"),), UNTIL_ANSWERED)
    if notice.kind == "problem":
        icon: State = "problem" if entry and entry.problems and entry.problems[0].severity == "error" else "attention"
        if not (entry and offer):
            return Message(title, body, icon, (details,), UNTIL_ANSWERED)
        if offer.summary not in body:
            body += f"\n{'What to do' if offer.safety == 'manual' else 'Fix'}: {offers.describe(offer)}."
        return Message(title, body, icon, ((offers.verb(offer), offers.take(entry, offer)), details), UNTIL_ANSWERED)
    if notice.kind == "in-use" and offer:
        later = Request("fix", notice.environment, fix=offer.id, wait=True)
        return Message(title, body, "attention", (("Fix when it closes", later),), UNTIL_ANSWERED)
    if notice.kind == "fixed" and notice.undo:
        undo = Request("undo", notice.environment, change=notice.undo.id)
        return Message(title, body, "healthy", (("Undo", undo), details), LONG_ENOUGH_TO_UNDO)
    if notice.kind in ("failed", "in-use"):
        return Message(title, body, "attention", (details,) if entry else (), UNTIL_ANSWERED)
    return Message(title, body, "healthy")


def for_fix_in_progress(activity: Activity, view: View) -> Message:
    entry = _entry(view, activity.environment)
    title = f"Fixing {offers.short_name(entry)}…" if entry else "Fixing…"
    body = "The change is tested, and kept only if it works."
    return Message(title, body, "checking", (("Cancel", Request("cancel")),), UNTIL_ANSWERED)


def still_applies(notice: Notice, view: View) -> bool:
    """False once its button would have nothing left to do."""
    entry = _entry(view, notice.environment)
    if notice.kind == "found":
        return bool(view.found)
    if notice.kind == "none-found":
        return not view.found and not view.watched
    if notice.undo:
        return entry is not None and entry.undo == notice.undo
    if notice.offer:
        return entry is not None and any(each.offer and each.offer.id == notice.offer.id for each in entry.problems)
    if notice.kind == "problem":
        return any(each.problems for each in view.watched if notice.environment in (None, each.id))
    return True
