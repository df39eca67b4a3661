"""Keeps the notifications on screen in step with the service: each notice once, and none that no longer applies."""

import asyncio
import logging
from contextlib import suppress
from functools import partial

from torchkeeper.errors import TorchkeeperError
from torchkeeper.protocol import client
from torchkeeper.protocol.messages import Activity, Notice, View
from torchkeeper.protocol.requests import MarkShown
from torchkeeper_tray import messages
from torchkeeper_tray.desktop import Desktop
from torchkeeper_tray.threads import in_thread

log = logging.getLogger(__name__)


class Announcer:
    def __init__(self, desktop: Desktop) -> None:
        self._desktop = desktop
        self._view: View | None = None
        self._outdated = asyncio.Event()
        self._said: set[Notice] = set()  # until the service stops listing them
        self._standing: dict[str, Notice] = {}  # by handle
        self._offered: dict[Notice, set[str]] = {}  # the installs that a standing notice offers to watch
        self._progress: str | None = None  # the handle of the notification about `_fixing`
        self._fixing: Activity | None = None

    def update(self, view: View | None) -> None:
        self._view = view
        self.retry()

    def retry(self) -> None:
        self._outdated.set()

    async def run(self) -> None:
        """A task of its own, so that a slow notification server never holds up the menu."""
        while True:
            await self._outdated.wait()
            self._outdated.clear()
            try:
                await self._show_progress(self._view)
                if view := self._view:
                    await self._withdraw_stale(view)
                    await self._say_new(view)
            except Exception:
                log.exception("A notification failed")

    async def withdraw_all(self) -> None:
        """Their buttons stop working when the tray exits."""
        for handle in filter(None, (self._progress, *self._standing)):
            await self._desktop.withdraw(handle)

    async def _show_progress(self, view: View | None) -> None:
        activity = view.activity if view else None
        if activity and (activity.kind != "fix" or activity.is_seen):
            activity = None
        if activity and self._fixing and activity.task == self._fixing.task:
            return
        previous = self._progress
        self._progress = None
        self._fixing = activity
        if previous:
            await self._desktop.withdraw(previous)
        if view and activity:
            self._progress = await self._desktop.notify(messages.for_fix_in_progress(activity, view))

    async def _withdraw_stale(self, view: View) -> None:
        for handle, notice in list(self._standing.items()):
            being_fixed = notice.offer and self._fixing and notice.environment == self._fixing.environment
            said_again = any(new != notice and new.title == notice.title for new in view.notices)
            chosen_among = self._offered.get(notice, set()) - {found.id for found in view.found}
            if being_fixed or said_again or chosen_among or not messages.still_applies(notice, view):
                del self._standing[handle]
                self._offered.pop(notice, None)
                await self._desktop.withdraw(handle)

    async def _say_new(self, view: View) -> None:
        self._said &= set(view.notices)
        for notice in view.notices:
            if notice in self._said:
                continue
            message = messages.for_notice(notice, view)
            handle = await self._desktop.notify(message)
            if handle is None:
                break  # the service keeps it for when there is a notification server
            self._said.add(notice)
            if message.buttons and messages.still_applies(notice, view):
                self._standing[handle] = notice
                if notice.kind == "found":
                    self._offered[notice] = {found.id for found in view.found}
        if self._said:
            with suppress(TorchkeeperError):
                shown = MarkShown(tuple(sorted(notice.id for notice in self._said)))
                await in_thread(partial(client.send, shown))
