"""The Windows desktop: toasts where they work, else the icon's balloon."""

import asyncio
import ctypes
import logging
import os
import sys
from collections.abc import Callable
from pathlib import Path

from torchkeeper.system import children, paths
from torchkeeper_tray.desktop import Desktop, Perform, Unavailable
from torchkeeper_tray.messages import Message
from torchkeeper_tray.notifier import Notifier
from torchkeeper_tray.threads import in_thread
from torchkeeper_tray.windows import dialogs
from torchkeeper_tray.windows.icon import WindowsIcon

assert sys.platform == "win32"

BALLOON = "balloon"

log = logging.getLogger(__name__)


class WindowsDesktop:
    def __init__(self, icon: WindowsIcon, toasts: Notifier | None) -> None:
        self.icon, self._toasts = icon, toasts

    async def notify(self, message: Message) -> str | None:
        if self._toasts and (handle := await self._toasts.send(message)):
            return handle
        hint = "\nClick the torchkeeper icon to choose what to do." if message.buttons else ""
        self.icon.balloon(message.title, message.body, hint)
        return BALLOON

    async def withdraw(self, handle: str) -> None:
        if self._toasts and handle != BALLOON:  # a balloon goes by itself
            await self._toasts.withdraw(handle)

    async def confirm(self, title: str, text: str, button: str) -> bool:
        return await in_thread(lambda: dialogs.confirm(title, text))

    async def inform(self, title: str, text: str) -> None:
        await in_thread(lambda: dialogs.inform(title, text))

    async def pick_folder(self, title: str) -> Path | None:
        return await in_thread(lambda: dialogs.pick_folder(title))

    async def pick_file(self, title: str) -> Path | None:
        return await in_thread(lambda: dialogs.pick_file(title))

    async def ask_for_text(self, title: str) -> str | None:
        raise Unavailable("Windows has no such box")

    async def open(self, path: Path) -> None:
        try:
            if path.suffix == ".toml":  # a fresh Windows knows no program for it
                children.start_detached(["notepad.exe", str(path)], paths.home())
            else:
                await in_thread(lambda: os.startfile(path))
        except OSError as error:
            raise Unavailable(str(error)) from error

    async def ended(self) -> None:
        await asyncio.Event().wait()  # Windows ends the process itself


async def connect(perform: Perform, on_notifications_start: Callable[[], None]) -> Desktop:
    ctypes.windll.user32.SetProcessDPIAware()  # or the menu is blurred on a scaled screen
    try:
        toasts = Notifier(perform)
        usable = toasts if await toasts.has_buttons() else None
    except (ImportError, OSError, RuntimeError) as error:
        log.warning("Using balloons, because toasts do not work here: %r", error)
        usable = None
    try:
        return WindowsDesktop(WindowsIcon(perform), usable)
    except OSError as error:
        raise Unavailable("there is no desktop") from error
