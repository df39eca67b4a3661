"""What the tray needs from a desktop. linux/ and windows/ each supply one."""

from collections.abc import Callable
from pathlib import Path
from typing import Protocol

from torchkeeper_tray.actions import Action
from torchkeeper_tray.menu import Face
from torchkeeper_tray.messages import Message

Perform = Callable[[Action], None]  # may be called from any thread


class Unavailable(Exception):
    """This desktop has no way to do that."""


class Icon(Protocol):
    def show(self, face: Face) -> None: ...

    def close(self) -> None: ...


class Desktop(Protocol):
    @property
    def icon(self) -> Icon: ...

    async def notify(self, message: Message) -> str | None:
        """Returns a handle for `withdraw`, or None if the message could not be shown."""

    async def withdraw(self, handle: str) -> None: ...

    async def open(self, path: Path) -> None: ...

    async def ended(self) -> None:
        """Returns when the user's session is over."""
