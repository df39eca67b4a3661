"""The Windows desktop: toasts where they work, else the icon's balloon."""

import asyncio
import ctypes
import logging
import os
import sys
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from torchkeeper_tray.desktop import Desktop, Perform, Unavailable
from torchkeeper_tray.messages import Message
from torchkeeper_tray.notifier import Notifier
from torchkeeper_tray.threads import in_thread
from torchkeeper_tray.windows import buttons
from torchkeeper_tray.windows.icon import WindowsIcon

if TYPE_CHECKING:
    from torchkeeper_tray.windows.toasts import Toasts

assert sys.platform == "win32"

BALLOON = "balloon"

log = logging.getLogger(__name__)


class WindowsDesktop:
    def __init__(self, icon: WindowsIcon, toasts: "Toasts | Notifier | None") -> None:
        self.icon = icon
        self._toasts = toasts

    async def notify(self, message: Message) -> str | None:
        hint = "\nClick the torchkeeper icon to choose what to do." if message.buttons else ""
        buttons_expire = isinstance(self._toasts, Notifier)  # as the toast moves to the Action Center
        toast = replace(message, body=message.body + hint) if buttons_expire else message
        if self._toasts and (handle := await self._toasts.send(toast)):
            return handle
        self.icon.balloon(message.title, message.body, hint)
        return BALLOON

    async def withdraw(self, handle: str) -> None:
        if self._toasts and handle != BALLOON:  # a balloon goes by itself
            await self._toasts.withdraw(handle)

    async def open(self, path: Path) -> None:
        try:
            await in_thread(lambda: os.startfile(path))
        except OSError as error:
            raise Unavailable(str(error)) from error

    async def ended(self) -> None:
        await asyncio.Event().wait()  # Windows ends the process itself


async def _toasts(perform: Perform) -> "Toasts | Notifier | None":
    plain = Notifier(perform)
    if not await plain.has_buttons():
        return None
    if not buttons.is_registered():
        return plain
    from torchkeeper_tray.windows.toasts import Toasts  # its winrt does not load on every Windows

    return Toasts(perform)


async def connect(perform: Perform, on_notifications_start: Callable[[], None]) -> Desktop:
    ctypes.windll.user32.SetProcessDPIAware()  # or the menu is blurred on a scaled screen
    try:
        usable = await _toasts(perform)
    except (AttributeError, ImportError, OSError, RuntimeError) as error:  # winrt plans to rename some calls
        log.warning("Using balloons, because toasts do not work here: %r", error)
        usable = None
    try:
        return WindowsDesktop(WindowsIcon(perform), usable)
    except OSError as error:
        raise Unavailable("there is no desktop") from error
