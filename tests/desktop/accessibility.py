"""What is really on screen, read as a screen reader does: from GTK's widgets, over AT-SPI."""

import asyncio
from concurrent.futures import ThreadPoolExecutor

from dbus_fast import Message, MessageType
from dbus_fast.aio import MessageBus

from tests.desktop.screen import Widget

ROOT = ("org.a11y.atspi.Registry", "/org/a11y/atspi/accessible/root")
SHOWING = 1 << 25
SCREEN_COORDINATES = 0


class Gone(Exception):
    """The widget closed while it was being read."""


class Accessibility:
    def __init__(self, address):
        self._loop = asyncio.new_event_loop()
        self._highlighted = None
        self._run(self._connect(address))

    def _run(self, work):
        """On another thread, as Playwright keeps a loop running on this one."""
        with ThreadPoolExecutor(1) as thread:
            return thread.submit(self._loop.run_until_complete, work).result()

    def close(self):
        self._bus.disconnect()
        self._run(asyncio.sleep(0))
        self._loop.close()

    def widgets(self, program):
        """All that is showing in the programs whose name starts that way."""
        return self._run(self._of_program(program))

    def highlighted_menu(self):
        """The rows of the menu that was last pointed at. A panel's menus are in no window's tree."""
        return self._run(self._menu())

    async def _connect(self, address):
        self._bus = await MessageBus(address).connect()
        self._bus.add_message_handler(self._on_message)
        bus_itself = ("org.freedesktop.DBus", "/org/freedesktop/DBus")
        await self._call(bus_itself, "org.freedesktop.DBus", "AddMatch", "s", "member='StateChanged',arg0='selected'")
        registry = (ROOT[0], "/org/a11y/atspi/registry")
        await self._call(registry, ROOT[0], "RegisterEvent", "s", "object:state-changed:selected")

    def _on_message(self, message):
        if message.member == "StateChanged" and message.body[1]:
            self._highlighted = (message.sender, message.path)

    async def _call(self, node, interface, member, signature="", *body):
        reply = await self._bus.call(Message(*node, interface, member, signature=signature, body=list(body)))
        if reply.message_type is MessageType.ERROR:
            raise Gone(reply.body)
        return reply.body[0] if reply.body else None

    async def _ask(self, node, member):
        return await self._call(node, "org.a11y.atspi.Accessible", member)

    async def _property(self, node, name):
        return (
            await self._call(node, "org.freedesktop.DBus.Properties", "Get", "ss", "org.a11y.atspi.Accessible", name)
        ).value

    async def _read(self, node, depth):
        try:
            if not (await self._ask(node, "GetState"))[0] & SHOWING:
                return []
            x, y, width, height = await self._call(
                node, "org.a11y.atspi.Component", "GetExtents", "u", SCREEN_COORDINATES
            )
            role, name = await self._ask(node, "GetRoleName"), await self._property(node, "Name")
            return [Widget(role, name, x + width // 2, y + height // 2), *await self._below(node, depth)]
        except Gone:
            return []

    async def _below(self, node, depth):
        children = await self._ask(node, "GetChildren") if depth else []
        return [widget for child in children for widget in await self._read(child, depth - 1)]

    async def _of_program(self, prefix):
        found = []
        for program in await self._ask(ROOT, "GetChildren"):
            try:
                if (await self._property(program, "Name")).startswith(prefix):
                    found += await self._below(program, 12)
            except Gone:
                continue
        return found

    async def _menu(self):
        await self._ask(ROOT, "GetChildren")  # a round trip, during which waiting events are delivered
        try:
            return await self._below(await self._property(self._highlighted, "Parent"), 1) if self._highlighted else []
        except Gone:
            return []
