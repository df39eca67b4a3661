"""What a notification says and offers. All of it is plain text."""

from dataclasses import dataclass, replace

from torchkeeper import wording
from torchkeeper.protocol.changes import OfferedFix, Restore, SetGuard, UndoChange
from torchkeeper.protocol.messages import Activity, Entry, Notice, Offer, State, View
from torchkeeper.protocol.requests import Accept, ApplyChange, Cancel
from torchkeeper.protocol.window import place_of
from torchkeeper_tray import actions
from torchkeeper_tray.actions import Action, OpenWindow
from torchkeeper_tray.menu import short_name

# How many seconds a notification stays.
UNTIL_ANSWERED = 0
BRIEFLY = -1
LONG_ENOUGH_TO_READ = 60

TITLE_LENGTH = 40

Button = tuple[str, Action]


@dataclass(frozen=True)
class Message:
    title: str
    body: str
    icon: State = "attention"
    buttons: tuple[Button, ...] = ()
    seconds: int = BRIEFLY
    on_click: Action | None = None  # all that GNOME's list of past notifications offers


def _entry(view: View, environment: str | None) -> Entry | None:
    return next((entry for entry in view.watched if entry.id == environment), None)


def _alarm_icon(entry: Entry | None) -> State:
    return "problem" if entry and any(problem.severity == "error" for problem in entry.problems) else "attention"


def _verb(offer: Offer) -> str:
    return {"safe": offer.verb, "ask": f"{offer.verb}…", "manual": "Show the steps"}[offer.safety]


def _proposal(notice: Notice, view: View, entry: Entry | None) -> Button | None:
    """The one action that a notification offers. The window has the others."""
    offer = notice.offer
    if notice.kind == "found" and view.found:
        # By id: an install that turns up later has not been agreed to.
        accept = Accept(tuple(found.id for found in view.found))
        return "Watch them all" if len(view.found) > 1 else "Watch it", accept
    if notice.kind == "none-found":
        return "Add a folder…", OpenWindow("add")
    if entry is None:
        return None
    if notice.kind == "in-use" and offer:
        label = "Fix when it closes" if isinstance(offer.change, OfferedFix | Restore) else "Go ahead when it closes"
        return label, ApplyChange(entry.id, offer.change, offer.confirmed_plan, wait=True)
    if offer:
        return _verb(offer), actions.take(entry, offer)
    if notice.undo:
        return "Undo", ApplyChange(entry.id, UndoChange(notice.undo.id))
    if notice.kind == "stopped":
        return "Update torch…", OpenWindow(place_of(entry.id, "tools"))
    if notice.offers_guard and not entry.is_guarded:
        return "Guard torch", ApplyChange(entry.id, SetGuard(True))
    return None


def for_notice(notice: Notice, view: View) -> Message:
    entry = _entry(view, notice.environment)
    details = actions.details(entry)
    plain = Message(*_fitted(notice), "healthy", on_click=details)
    proposal = _proposal(notice, view, entry)
    buttons = (*([proposal] if proposal else []), ("Details", details))
    if notice.kind == "problem":
        return replace(plain, icon=_alarm_icon(entry), buttons=buttons, seconds=UNTIL_ANSWERED)
    if notice.kind == "preview":
        icon: State = "attention" if notice.other_offer else "healthy"
        return replace(plain, icon=icon, buttons=buttons, seconds=UNTIL_ANSWERED)
    if notice.kind == "undone" and entry and entry.problems:
        worst = min(entry.problems, key=lambda problem: problem.severity != "error")
        body = f"{plain.body}\nNow: {worst.title}."
        return replace(plain, icon=_alarm_icon(entry), body=body, buttons=buttons, seconds=LONG_ENOUGH_TO_READ)
    if notice.kind in ("failed", "in-use", "stopped"):
        plain = replace(plain, icon="attention", seconds=LONG_ENOUGH_TO_READ)
    if proposal is None:
        return plain
    is_news = notice.kind in ("fixed", "healthy")
    return replace(plain, buttons=buttons, seconds=LONG_ENOUGH_TO_READ if is_news else UNTIL_ANSWERED)


def _fitted(notice: Notice) -> tuple[str, str]:
    """Desktops cut a title to one short line, so the end of a long "name: what happened" opens the body."""
    name, _, news = notice.title.partition(": ")
    if len(notice.title) <= TITLE_LENGTH or not news:
        return wording.one_line(notice.title, 100), notice.body
    return wording.one_line(name, 100), f"{news.removesuffix('.')}.\n{notice.body}"


def for_fix_in_progress(activity: Activity, view: View) -> Message:
    entry = _entry(view, activity.environment)
    if activity.doing:
        title = f"{activity.doing}…"
    elif entry:
        title = f"Fixing {short_name(entry)}…"
    else:
        title = "Fixing…"
    body = "The change is tested, and kept only if it works."
    if activity.is_preview:
        body = "Nothing changes until you agree."
    return Message(title, body, "checking", (("Cancel", Cancel(activity.task)),), UNTIL_ANSWERED)


def _is_still_offered(offer: Offer, entry: Entry) -> bool:
    if offer.confirmed_plan:  # a question about a plan, which no problem has
        return False
    for problem in (*entry.problems, *entry.notes):
        if any(each and each.change == offer.change for each in (problem.offer, *problem.other_offers)):
            return True
    return False


def still_applies(notice: Notice, view: View) -> bool:
    """False once its button would have nothing left to do."""
    entry = _entry(view, notice.environment)
    if notice.kind == "found":
        return bool(view.found)
    if notice.kind == "none-found":
        return not view.found and not view.watched
    if notice.kind == "stopped" or (notice.kind == "healthy" and notice.offers_guard):
        return entry is not None and entry.is_guarded == (notice.kind == "stopped")
    if notice.undo:
        return entry is not None and entry.undo == notice.undo
    if notice.offer:
        return entry is not None and _is_still_offered(notice.offer, entry)
    if notice.kind in ("problem", "undone"):
        return any(each.problems for each in view.watched if notice.environment in (None, each.id))
    return True
