"""A Linux desktop, with or without a tray."""

import html
import importlib.util
import logging
import os
import subprocess
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from torchkeeper.system import children, paths
from torchkeeper_tray.desktop import Desktop, Icon, Perform, Unavailable
from torchkeeper_tray.linux.app_indicator import AppIndicatorIcon
from torchkeeper_tray.linux.bus import Bus, Remote
from torchkeeper_tray.linux.status_notifier import WATCHER, StatusNotifierIcon
from torchkeeper_tray.messages import Message
from torchkeeper_tray.notifier import Notifier
from torchkeeper_tray.threads import in_thread

NOTIFICATIONS = Remote(
    "org.freedesktop.Notifications", "/org/freedesktop/Notifications", "org.freedesktop.Notifications"
)
OPENER_VERDICT_S = 5

log = logging.getLogger(__name__)


class LinuxDesktop:
    def __init__(self, bus: Bus, icon: Icon, notifier: Notifier) -> None:
        self._bus = bus
        self.icon = icon
        self._notifier = notifier

    async def notify(self, message: Message) -> str | None:
        try:
            [capabilities] = await self._bus.call(NOTIFICATIONS, "GetCapabilities")
        except Unavailable:
            return None
        body = message.body.encode("utf-8", "replace").decode()  # D-Bus takes only valid UTF-8
        if "body-markup" in capabilities:
            body = html.escape(body, quote=False)
        return await self._notifier.send(replace(message, body=body))

    async def withdraw(self, handle: str) -> None:
        await self._notifier.withdraw(handle)

    async def open(self, path: Path) -> None:
        try:
            opener = children.start_detached(["xdg-open", str(path)], paths.home())
            failed = await in_thread(lambda: opener.wait(OPENER_VERDICT_S)) != 0
        except subprocess.TimeoutExpired:
            failed = False  # on some desktops xdg-open lives as long as the program it opened
        except OSError:
            failed = True
        if failed:
            raise Unavailable("xdg-open failed")

    async def ended(self) -> None:
        await self._bus.closed()


async def _may_have_old_panel(bus: Bus) -> bool:
    """Some X11 panels take only embedded icons. Those need GTK, which nearly doubles the tray's memory."""
    return not os.environ.get("WAYLAND_DISPLAY") and not await bus.is_running(WATCHER)


async def _icon(bus: Bus, perform: Perform) -> Icon:
    if importlib.util.find_spec("gi") and await _may_have_old_panel(bus):
        try:
            return AppIndicatorIcon(perform)
        except Exception as error:  # pystray lets through whatever a missing binding raises
            log.info("No AppIndicator: %r", error)
    icon = StatusNotifierIcon(bus, perform)
    await icon.appear()
    return icon


async def connect(perform: Perform, on_notifications_start: Callable[[], None]) -> Desktop:
    if not (os.environ.get("DISPLAY") or os.environ.get("WAYLAND_DISPLAY")):
        raise Unavailable("there is no display")
    bus = await Bus.connect()
    desktop = LinuxDesktop(bus, await _icon(bus, perform), Notifier(perform))
    await bus.when_started(NOTIFICATIONS, on_notifications_start)
    return desktop
