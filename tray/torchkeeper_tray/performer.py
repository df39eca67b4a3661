"""Carries out a click."""

import asyncio
import logging
from functools import partial

from torchkeeper.errors import TorchkeeperError
from torchkeeper.protocol import client, window
from torchkeeper.protocol.requests import ApplyChange, Request
from torchkeeper.system import paths
from torchkeeper_tray.actions import Action, OpenWindow
from torchkeeper_tray.desktop import Desktop, Unavailable
from torchkeeper_tray.messages import Message
from torchkeeper_tray.threads import in_thread

PATIENCE_S = 120
DOUBLE_CLICK_S = 0.5

log = logging.getLogger(__name__)


def _open_window(place: str) -> None:
    window.start()
    if not window.show(place):
        raise TorchkeeperError("No web browser was found. For a link to paste into one, run: torchkeeper open")


class Performer:
    def __init__(self, desktop: Desktop) -> None:
        self._desktop = desktop
        self._under_way: set[Action] = set()

    async def perform(self, action: Action) -> None:
        if action in self._under_way:
            return  # the second half of a double click
        self._under_way.add(action)
        try:
            await self._dispatch(action)
        except TorchkeeperError as error:
            await self._desktop.notify(Message("That could not be done", str(error)))
        except Exception:
            log.exception("Could not carry out %r", action)
            await self._desktop.notify(
                Message("Something went wrong", "The log has the details.", buttons=(("Logs", "logs"),))
            )
        finally:
            self._under_way.discard(action)

    async def _dispatch(self, action: Action) -> None:
        match action:
            case OpenWindow(place):
                await in_thread(partial(_open_window, place))
                await asyncio.sleep(DOUBLE_CLICK_S)
            case "logs":
                await self._open_logs()
            case "quit":
                pass  # the tray sees to that itself
            case _:
                await self._send(action)

    async def _send(self, request: Request) -> None:
        await in_thread(partial(client.send, request, PATIENCE_S))
        if isinstance(request, ApplyChange) and request.wait:
            promise = "torchkeeper goes ahead as soon as it has closed."
            await self._desktop.notify(Message("Close the app when you are ready", promise, "checking"))

    async def _open_logs(self) -> None:
        try:
            await self._desktop.open(paths.log_folder())
        except Unavailable:
            raise TorchkeeperError(f"No program here opens {paths.log_folder()}") from None
