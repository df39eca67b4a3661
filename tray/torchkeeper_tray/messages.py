"""What a notification says and offers. All of it is plain text."""

from dataclasses import dataclass, replace

from torchkeeper import wording
from torchkeeper.protocol.changes import SetGuard, SwitchNode, Tune, UndoChange, Update, Upgrade
from torchkeeper.protocol.messages import Activity, Entry, Notice, Offer, State, View
from torchkeeper.protocol.requests import Accept, ApplyChange, Cancel
from torchkeeper_tray import offers
from torchkeeper_tray.actions import Action, Confirm, ShowReport, UpdateTorch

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


def for_notice(notice: Notice, view: View) -> Message:
    entry = _entry(view, notice.environment)
    message = _by_kind(notice, view)
    if not (notice.offers_guard and entry) or entry.is_guarded:
        return message
    buttons = (*message.buttons, ("Guard torch", offers.set_guard(entry, True)))
    seconds = UNTIL_ANSWERED if message.seconds == UNTIL_ANSWERED else LONG_ENOUGH_TO_READ
    return replace(message, buttons=buttons, seconds=seconds)


def _by_kind(notice: Notice, view: View) -> Message:
    entry = _entry(view, notice.environment)
    offer = notice.offer
    report = ShowReport(entry.prefix if entry else None)
    details: Button = ("Details", report)
    plain = Message(*_fitted(notice), "healthy", on_click=report if entry else None)
    urgent = replace(plain, icon="attention", seconds=UNTIL_ANSWERED)
    if notice.kind == "found" and view.found:
        # By id: an install that turns up later has not been agreed to.
        accept = Accept(tuple(found.id for found in view.found))
        label = "Watch them all" if len(view.found) > 1 else "Watch it"
        question = Confirm(plain.title, plain.body, label, accept)
        return replace(plain, buttons=((label, accept),), on_click=question, seconds=UNTIL_ANSWERED)
    if notice.kind == "none-found":
        return replace(plain, buttons=(("Add a folder…", "add-folder"),), on_click="add-folder", seconds=UNTIL_ANSWERED)
    fixes = tuple(
        (offers.verb(each), offers.take(entry, each)) for each in (offer, notice.other_offer) if entry and each
    )
    if notice.kind == "preview":
        return replace(urgent, icon="attention" if notice.other_offer else "healthy", buttons=fixes)
    if notice.kind == "problem":
        return replace(urgent, icon=_alarm_icon(entry), buttons=(*fixes, details), on_click=report)
    if notice.kind == "in-use" and offer and notice.environment:
        label = (
            "Go ahead when it closes"
            if isinstance(offer.change, SetGuard | SwitchNode | Tune | Update | Upgrade)
            else "Fix when it closes"
        )
        return replace(urgent, buttons=((label, offers.agree_to(notice.environment, offer, wait=True)),))
    if notice.kind == "stopped" and entry:
        update: Button = ("Update torch…", UpdateTorch(entry.id, offers.short_name(entry)))
        return replace(urgent, buttons=(update, ("Turn the guard off", offers.set_guard(entry, False))))
    if notice.kind == "fixed" and notice.undo and notice.environment:
        undo = ApplyChange(notice.environment, UndoChange(notice.undo.id))
        return replace(plain, buttons=(("Undo", undo), details), seconds=LONG_ENOUGH_TO_READ)
    if notice.kind == "undone" and entry and entry.problems:
        worst = min(entry.problems, key=lambda problem: problem.severity != "error")
        body = f"{plain.body}\nNow: {worst.title}."
        return replace(plain, icon=_alarm_icon(entry), body=body, buttons=(details,), seconds=LONG_ENOUGH_TO_READ)
    if notice.kind in ("failed", "in-use", "stopped"):
        return replace(urgent, seconds=LONG_ENOUGH_TO_READ)
    return plain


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
        title = f"Fixing {offers.short_name(entry)}…"
    else:
        title = "Fixing…"
    body = "The change is tested, and kept only if it works."
    if activity.is_preview:
        body = "Nothing changes until you agree."
    return Message(title, body, "checking", (("Cancel", Cancel(activity.task)),), UNTIL_ANSWERED)


def _is_still_offered(offer: Offer, entry: Entry) -> bool:
    if offer.confirmed_plan:  # a question about a plan, which no menu has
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
