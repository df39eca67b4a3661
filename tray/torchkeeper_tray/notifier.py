"""Notifications with buttons, through desktop-notifier."""

import logging
from functools import partial

from desktop_notifier import Button, Capability, DesktopNotifier, Icon, Notification

from torchkeeper_tray import icons
from torchkeeper_tray.desktop import Perform
from torchkeeper_tray.messages import Message

log = logging.getLogger(__name__)


class Notifier:
    def __init__(self, perform: Perform) -> None:
        self._perform = perform
        self._library = DesktopNotifier("torchkeeper", Icon(path=icons.file("healthy")))

    async def has_buttons(self) -> bool:
        return Capability.BUTTONS in await self._library.get_capabilities()

    async def send(self, message: Message) -> str | None:
        dispatched: list[bool] = []  # the library logs a failure instead of raising it
        notification = Notification(
            message.title,
            message.body,
            icon=Icon(path=icons.file(message.icon)),
            buttons=tuple(Button(label, partial(self._perform, action)) for label, action in message.buttons),
            on_clicked=partial(self._perform, message.on_click) if message.on_click else None,
            on_dispatched=partial(dispatched.append, True),
            timeout=message.seconds,
        )
        handle = await self._library.send_notification(notification)
        return handle if dispatched else None

    async def withdraw(self, handle: str) -> None:
        try:
            if handle in await self._library.get_current_notifications():
                await self._library.clear(handle)
        except (KeyError, OSError, EOFError) as error:  # closed meanwhile, or its server is gone
            log.debug("Could not withdraw a notification: %r", error)
