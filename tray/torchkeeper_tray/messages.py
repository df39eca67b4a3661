"""What a notification says and offers. All of it is plain text."""

from dataclasses import dataclass, replace

from torchkeeper import wording
from torchkeeper.protocol.messages import GUARD_OFF, GUARD_ON, UPGRADE, Activity, Entry, Notice, State, View
from torchkeeper_tray import offers
from torchkeeper_tray.actions import Action, Confirm, Request, ShowReport, UpdateTorch

UNTIL_ANSWERED, BRIEFLY, LONG_ENOUGH_TO_READ = 0, -1, 60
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
    entry, message = _entry(view, notice.environment), _by_kind(notice, view)
    if not (notice.offers_guard and entry) or entry.is_guarded:
        return message
    buttons = (*message.buttons, ("Guard torch", offers.set_guard(entry, True)))
    return replace(message, buttons=buttons, seconds=message.seconds and LONG_ENOUGH_TO_READ)


def _by_kind(notice: Notice, view: View) -> Message:
    entry, offer = _entry(view, notice.environment), notice.offer
    report = ShowReport(entry.prefix if entry else None)
    details: Button = ("Details", report)
    plain = Message(*_fitted(notice), "healthy", on_click=report if entry else None)
    urgent = replace(plain, icon="attention", seconds=UNTIL_ANSWERED)
    if notice.kind == "found" and view.found:
        # By id: an install that turns up later has not been agreed to.
        accept = Request("accept", environments=tuple(found.id for found in view.found))
        label = "Watch them all" if view.found[1:] else "Watch it"
        question = Confirm(plain.title, plain.body, label, accept)
        return replace(plain, buttons=((label, accept),), on_click=question, seconds=UNTIL_ANSWERED)
    if notice.kind == "none-found":
        return replace(plain, buttons=(("Add a folder…", "add-folder"),), on_click="add-folder", seconds=UNTIL_ANSWERED)
    if notice.kind == "problem":
        fix = [(offers.verb(offer), offers.take(entry, offer))] if entry and offer else []
        return replace(urgent, icon=_alarm_icon(entry), buttons=(*fix, details), on_click=report)
    if notice.kind == "in-use" and offer:
        later = Request("fix", notice.environment, fix=offer.id, wait=True)
        mends = not offer.id.startswith((GUARD_ON, GUARD_OFF, UPGRADE))
        return replace(urgent, buttons=((f"{'Fix' if mends else 'Go ahead'} when it closes", later),))
    if notice.kind == "stopped" and entry:
        update: Button = ("Update torch…", UpdateTorch(entry.id, offers.short_name(entry)))
        return replace(urgent, buttons=(update, ("Turn the guard off", offers.set_guard(entry, False))))
    if notice.kind == "fixed" and notice.undo:
        undo = Request("undo", notice.environment, change=notice.undo.id)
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
    title = f"Fixing {offers.short_name(entry)}…" if entry else "Fixing…"
    title = f"{activity.doing}…" if activity.doing else title
    body = "The change is tested, and kept only if it works."
    return Message(title, body, "checking", (("Cancel", Request("cancel", task=activity.task)),), UNTIL_ANSWERED)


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
        shown = (*entry.problems, *entry.notes) if entry else ()
        return any(
            offer and offer.id == notice.offer.id for each in shown for offer in (each.offer, *each.other_offers)
        )
    if notice.kind in ("problem", "undone"):
        return any(each.problems for each in view.watched if notice.environment in (None, each.id))
    return True
