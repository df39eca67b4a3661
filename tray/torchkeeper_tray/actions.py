"""What a menu item or a notification's button does. Plain values, so that menus can be compared.

A Request goes to the service as it is.
"""

from dataclasses import dataclass
from typing import Literal

from torchkeeper.protocol.messages import Offer
from torchkeeper.protocol.requests import Request


@dataclass(frozen=True)
class Confirm:
    """Sends the request if the user agrees."""

    title: str
    text: str
    button: str
    request: Request


@dataclass(frozen=True)
class GoBack:
    """Asks the service what going back would do, and then the user."""

    environment: str
    name: str
    point: str | None = None  # all its packages and code; with none, the last good torch


@dataclass(frozen=True)
class UpdateTorch:
    """Has the service look for a newer torch, and then asks the user."""

    environment: str
    name: str


@dataclass(frozen=True)
class ShowSteps:
    title: str
    offer: Offer
    prefix: str


@dataclass(frozen=True)
class ShowReport:
    prefix: str | None = None  # None for all environments


@dataclass(frozen=True)
class StartAtLogin:
    enabled: bool


_Plain = Literal["add-folder", "explain-clipboard", "explain-file", "settings", "logs", "quit"]
Action = Request | Confirm | GoBack | UpdateTorch | ShowSteps | ShowReport | StartAtLogin | _Plain
