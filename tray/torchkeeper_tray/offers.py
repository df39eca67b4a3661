"""How a fix is put to the user, the same in the menu and in a notification."""

from torchkeeper import wording
from torchkeeper.protocol.messages import GUARD_OFF, GUARD_ON, UPGRADE, Entry, Offer
from torchkeeper_tray.actions import Action, Confirm, Request, ShowSteps


def short_name(entry: Entry) -> str:
    return wording.one_line(entry.name, 40)


def verb(offer: Offer) -> str:
    if is_upgrade(offer):
        return "Update…"
    return {"safe": "Fix", "ask": "Fix…", "manual": "Show the steps"}[offer.safety]


def describe(offer: Offer, most: int = 300) -> str:
    """The size comes after any shortening: it is what someone on a slow line decides by."""
    download = f" ({wording.size(offer.download_bytes)} download)" if offer.download_bytes else ""
    return wording.one_line(offer.summary, most).removesuffix(".") + download


def in_full(offer: Offer) -> str:
    return "\n\n".join((describe(offer), *offer.steps))


def set_guard(entry: Entry, is_on: bool) -> Request:
    return Request("fix", entry.id, fix=GUARD_ON if is_on else GUARD_OFF)


def is_upgrade(offer: Offer) -> bool:
    return offer.id.startswith(UPGRADE)


def take(entry: Entry, offer: Offer) -> Action:
    request = Request("fix", entry.id, fix=offer.id)
    if offer.safety == "manual":
        return ShowSteps(f"How to fix {short_name(entry)}", offer, entry.prefix)
    if is_upgrade(offer):
        return Confirm(f"Update torch in {short_name(entry)}?", in_full(offer), "Update", request)
    if offer.safety == "ask":
        return Confirm(f"Fix {short_name(entry)}?", in_full(offer), "Fix", request)
    return request
