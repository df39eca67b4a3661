"""Joins the service, the icon, the notifications and the clicks."""

import asyncio
import sys
from collections.abc import Coroutine
from contextlib import suppress
from functools import partial
from typing import Any

from torchkeeper.errors import TorchkeeperError
from torchkeeper.protocol import client
from torchkeeper.protocol.messages import View
from torchkeeper.protocol.requests import Stop
from torchkeeper_tray import connection, menu
from torchkeeper_tray.actions import Action
from torchkeeper_tray.announcer import Announcer
from torchkeeper_tray.messages import Message
from torchkeeper_tray.performer import Performer
from torchkeeper_tray.threads import in_thread

if sys.platform == "win32":
    from torchkeeper_tray.windows.desktop import connect
else:
    from torchkeeper_tray.linux.desktop import connect

LOSSES_WORTH_TELLING = 3


class Tray:
    def __init__(self) -> None:
        self._loop = asyncio.get_running_loop()
        self._quit = asyncio.Event()
        self._tasks: set[asyncio.Task[Any]] = set()
        self._view: View | None = None
        self._face: menu.Face | None = None
        self._losses = 0

    async def run(self) -> None:
        """Raises Unavailable where there is no desktop."""
        self._desktop = await connect(self._on_click, lambda: self._announcer.retry())
        self._announcer = Announcer(self._desktop)
        self._performer = Performer(self._desktop)
        self._redraw()
        self._spawn(self._announcer.run())
        endings = (connection.follow(self._on_view, self._on_loss), self._quit.wait(), self._desktop.ended())
        try:
            finished, _ = await asyncio.wait(map(self._spawn, endings), return_when=asyncio.FIRST_COMPLETED)
            finished.pop().result()
        finally:
            await self._close()

    async def _close(self) -> None:
        for task in self._tasks:
            task.cancel()
        if self._quit.is_set():
            with suppress(TorchkeeperError):
                await in_thread(partial(client.send, Stop()))
        with suppress(asyncio.TimeoutError):
            await asyncio.wait_for(self._announcer.withdraw_all(), 2)
        self._desktop.icon.close()

    def _spawn(self, work: Coroutine[Any, Any, Any]) -> asyncio.Task[Any]:
        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)
        return task

    def _on_click(self, action: Action) -> None:
        if action == "quit":
            self._loop.call_soon_threadsafe(self._quit.set)
        else:
            self._loop.call_soon_threadsafe(lambda: self._spawn(self._performer.perform(action)))

    def _on_view(self, view: View | None) -> None:
        self._view = view
        self._redraw()
        self._announcer.update(view)

    def _on_loss(self, losses: int, reason: str) -> None:
        self._losses = losses
        self._on_view(None)
        if losses == LOSSES_WORTH_TELLING:
            message = Message("torchkeeper is not watching", reason, "problem", (("Logs", "logs"),))
            self._spawn(self._desktop.notify(message))

    def _redraw(self) -> None:
        view = self._view
        face = menu.face(view) if view else menu.without_service(failed=self._losses > 1)
        if face != self._face:
            self._face = face
            self._desktop.icon.show(face)
