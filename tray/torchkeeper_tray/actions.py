"""What a menu item or a notification's button does. Plain values, so that menus can be compared.

A Request goes to the service as it is. All that needs reading or confirming opens the window.
"""

from dataclasses import dataclass
from typing import Literal

from torchkeeper.protocol.changes import OfferedFix
from torchkeeper.protocol.messages import Entry, Offer
from torchkeeper.protocol.requests import ApplyChange, Request
from torchkeeper.protocol.window import place_of


@dataclass(frozen=True)
class OpenWindow:
    place: str = ""


Action = Request | OpenWindow | Literal["logs", "quit"]


def details(entry: Entry | None) -> OpenWindow:
    return OpenWindow(place_of(entry.id) if entry else "")


def take(entry: Entry, offer: Offer) -> Action:
    if offer.confirmed_plan or not isinstance(offer.change, OfferedFix):  # a question, which waits on that page
        return details(entry)
    if offer.safety == "safe":
        return ApplyChange(entry.id, offer.change)
    return OpenWindow(place_of(entry.id, f"fix/{offer.change.id}"))
