"""How a fix is put to the user, the same in the menu and in a notification."""

from itertools import accumulate

from torchkeeper import wording
from torchkeeper.protocol.changes import SetGuard, Tune, Update, Upgrade
from torchkeeper.protocol.messages import Entry, Offer
from torchkeeper.protocol.requests import ApplyChange
from torchkeeper_tray.actions import Action, Confirm, ShowSteps

_MOST_ROWS = 25  # more would push a dialog's buttons off the screen
_ROW_LETTERS = 90


def short_name(entry: Entry) -> str:
    return wording.one_line(entry.name, 40)


def verb(offer: Offer) -> str:
    if isinstance(offer.change, Upgrade):
        return "Update…"
    return {"safe": offer.verb, "ask": f"{offer.verb}…", "manual": "Show the steps"}[offer.safety]


def describe(offer: Offer, most: int = 300) -> str:
    """The size comes after any shortening: it is what someone on a slow line decides by."""
    download = f" ({wording.size(offer.download_bytes)} download)" if offer.download_bytes else ""
    return wording.one_line(offer.summary, most).removesuffix(".") + download


def in_full(offer: Offer) -> str:
    return "\n\n".join((describe(offer), *offer.steps))


def as_question(offer: Offer) -> str:
    rows = accumulate(1 + len(step) // _ROW_LETTERS for step in offer.steps)
    steps = [step for step, so_far in zip(offer.steps, rows, strict=True) if so_far <= _MOST_ROWS]
    if left_out := len(offer.steps) - len(steps):
        steps.append(f"and {left_out} more")
    return "\n\n".join((describe(offer), "\n".join(steps), "You can undo it."))


def set_guard(entry: Entry, is_on: bool) -> ApplyChange:
    return ApplyChange(entry.id, SetGuard(is_on))


def agree_to(environment: str, offer: Offer, wait: bool = False) -> ApplyChange:
    return ApplyChange(environment, offer.change, offer.confirmed_plan, wait)


def take(entry: Entry, offer: Offer) -> Action:
    request = agree_to(entry.id, offer)
    if offer.safety == "manual":
        return ShowSteps(f"How to fix {short_name(entry)}", offer, entry.prefix)
    if isinstance(offer.change, Upgrade):
        return Confirm(f"Update torch in {short_name(entry)}?", in_full(offer), "Update", request)
    if isinstance(offer.change, Update) and offer.safety == "ask":
        return Confirm(f"Update {short_name(entry)}?", as_question(offer), "Update", request)
    if isinstance(offer.change, Tune):
        return Confirm(f"Make {short_name(entry)} faster?", as_question(offer), offer.verb, request)
    if offer.safety == "ask":
        return Confirm(f"Fix {short_name(entry)}?", in_full(offer), offer.verb, request)
    return request
