"""Shows toasts whose buttons are links. desktop-notifier can only make buttons that call back."""

import atexit
import logging
from contextlib import suppress

from winrt.windows.data.xml.dom import XmlDocument
from winrt.windows.ui.notifications import ToastNotification, ToastNotificationManager

from torchkeeper_tray.desktop import Perform
from torchkeeper_tray.messages import Message
from torchkeeper_tray.windows.buttons import Buttons

_APP = _GROUP = "torchkeeper"  # the name under which desktop-notifier has registered us

log = logging.getLogger(__name__)


class Toasts:
    def __init__(self, perform: Perform) -> None:
        manager = ToastNotificationManager.get_default()
        self._notifier = manager.create_toast_notifier_with_id(_APP)
        self._history = manager.history
        with suppress(OSError):
            self._history.clear_with_id(_APP)  # an earlier tray's tokens ended with it
        self._buttons = Buttons(perform)
        atexit.register(self._buttons.close)

    async def send(self, message: Message) -> str | None:
        tag, xml = self._buttons.toast(message)
        try:
            document = XmlDocument()
            document.load_xml(xml)
            toast = ToastNotification(document)
            toast.tag = tag
            toast.group = _GROUP
            self._notifier.show(toast)
        except OSError as error:
            log.warning("Could not show a toast: %r", error)
            self._buttons.revoke(tag)
            return None
        return tag

    async def withdraw(self, handle: str) -> None:
        self._buttons.revoke(handle)
        with suppress(AttributeError, OSError):
            self._history.remove_grouped_tag_with_id(handle, _GROUP, _APP)
