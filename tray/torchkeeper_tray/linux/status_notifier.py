"""The icon as a StatusNotifierItem, which needs no GTK."""

import asyncio
from contextlib import suppress
from functools import cache
from typing import Any

from dbus_fast import Variant
from PIL import Image

from torchkeeper.protocol.messages import State
from torchkeeper_tray import icons, menu
from torchkeeper_tray.actions import OpenWindow
from torchkeeper_tray.desktop import Perform, Unavailable
from torchkeeper_tray.linux import dbus_menu
from torchkeeper_tray.linux.bus import Bus, Method, Remote, Served

WATCHER = Remote("org.kde.StatusNotifierWatcher", "/StatusNotifierWatcher", "org.kde.StatusNotifierWatcher")
SIZES = (16, 22, 24, 32, 48, 64)


@cache
def _pixmaps(state: State) -> list[list[Any]]:
    def argb(size: int) -> bytes:
        red, green, blue, alpha = icons.draw(state, size).split()
        return Image.merge("RGBA", (alpha, red, green, blue)).tobytes()

    return [[size, size, argb(size)] for size in SIZES]


class StatusNotifierIcon:
    def __init__(self, bus: Bus, perform: Perform) -> None:
        self._bus = bus
        self._face = menu.without_service(failed=False)
        self._menu = dbus_menu.DbusMenu(bus, perform)

        def on_left_click(*position: int) -> list[Any]:
            perform(OpenWindow())
            return []

        methods = {
            "Activate": Method("ii", "", on_left_click),
            "SecondaryActivate": Method("ii", "", lambda *_: []),
            "Scroll": Method("is", "", lambda *_: []),
        }
        signals = {"NewIcon": "", "NewToolTip": ""}
        self._served = Served("/StatusNotifierItem", "org.kde.StatusNotifierItem", self._properties, methods, signals)
        bus.serve(self._served)

    async def appear(self) -> None:
        """Now if there is a panel, and again each time one starts."""
        await self._bus.when_started(WATCHER, self._register_soon)
        self._register_soon()

    def show(self, face: menu.Face) -> None:
        previous = self._face
        self._face = face
        self._menu.show(face.menu)
        if face.state != previous.state:
            self._bus.emit(self._served, "NewIcon")
        if face.tooltip != previous.tooltip:
            self._bus.emit(self._served, "NewToolTip")

    def close(self) -> None:
        """The panel drops the icon when this process leaves the bus."""

    def _register_soon(self) -> None:
        self._registration = asyncio.create_task(self._register())

    async def _register(self) -> None:
        # A panel may take its name on the bus a moment before it answers.
        for pause_s in (0, 0.5, 2):
            await asyncio.sleep(pause_s)
            with suppress(Unavailable):
                await self._bus.call(WATCHER, "RegisterStatusNotifierItem", "s", self._bus.name)
                return

    def _properties(self) -> dict[str, Variant]:
        return {
            "Category": Variant("s", "ApplicationStatus"),
            "Id": Variant("s", "torchkeeper"),
            "Title": Variant("s", "torchkeeper"),
            "Status": Variant("s", "Active"),
            "IconName": Variant("s", ""),
            "IconPixmap": Variant("a(iiay)", _pixmaps(self._face.state)),
            "ToolTip": Variant("(sa(iiay)ss)", ["", [], self._face.tooltip, ""]),
            "ItemIsMenu": Variant("b", False),
            "Menu": Variant("o", dbus_menu.PATH),
        }
