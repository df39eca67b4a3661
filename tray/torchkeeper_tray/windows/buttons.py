"""A toast's buttons as links with one-time tokens, which still work once it has moved to the Action Center.

Windows keeps no callback for a toast that has timed out. It opens the link, and _link.py brings the token here.
"""

import re
import secrets
import sys
import threading
from xml.etree.ElementTree import Element, SubElement, tostring

from torchkeeper.protocol import transport
from torchkeeper.system import registry
from torchkeeper_tray import icons
from torchkeeper_tray._link import LISTENER, SCHEME
from torchkeeper_tray.actions import Action
from torchkeeper_tray.desktop import Perform
from torchkeeper_tray.messages import BRIEFLY, Message

COMMAND_KEY = rf"Software\Classes\{SCHEME}\shell\open\command"
_MOST_TOASTS = 50  # the Action Center keeps 20 of an app's
_NOT_IN_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")


def is_registered() -> bool:
    """The installers register the scheme. A copy that pip or pipx installed has none."""
    command = str(registry.values("HKEY_CURRENT_USER", COMMAND_KEY).get("", ""))
    return command.lower().startswith(f'"{sys.prefix}\\'.lower())


def _text(text: str) -> str:
    return _NOT_IN_XML.sub("\ufffd", text)


class Buttons:
    def __init__(self, perform: Perform) -> None:
        self._perform = perform
        self._lock = threading.Lock()
        self._by_toast: dict[str, dict[str, Action]] = {}
        self._server = transport.Server(self._on_click, LISTENER)

    def close(self) -> None:
        self._server.close()

    def _on_click(self, request: transport.Message) -> transport.Message:
        token = str(request.get("link"))
        with self._lock:  # one click ends the toast, and with it all its tokens
            action = None
            for tag, actions in self._by_toast.items():
                if token in actions:
                    action = actions[token]
                    del self._by_toast[tag]
                    break
        if action is not None:
            self._perform(action)
        return {"known": action is not None}

    def revoke(self, tag: str) -> None:
        with self._lock:
            self._by_toast.pop(tag, None)

    def toast(self, message: Message) -> tuple[str, str]:
        """Its tag and its XML."""
        tag = secrets.token_hex(8)
        actions: dict[str, Action] = {}

        def link(action: Action | None) -> str:
            token = secrets.token_hex(16)
            if action is not None:
                actions[token] = action
            return f"{SCHEME}:{token}"

        toast = Element("toast", activationType="protocol", launch=link(message.on_click))
        toast.set("duration", "short" if message.seconds == BRIEFLY else "long")
        binding = SubElement(SubElement(toast, "visual"), "binding", template="ToastGeneric")
        for text in (message.title, message.body):
            SubElement(binding, "text").text = _text(text)
        SubElement(binding, "image", placement="appLogoOverride", src=icons.file(message.icon).as_uri())
        row = SubElement(toast, "actions")
        for label, action in message.buttons:
            SubElement(row, "action", content=_text(label), activationType="protocol", arguments=link(action))
        SubElement(toast, "audio", silent="true")
        with self._lock:
            self._by_toast[tag] = actions
            if len(self._by_toast) > _MOST_TOASTS:
                oldest = next(iter(self._by_toast))
                del self._by_toast[oldest]
        return tag, tostring(toast, encoding="unicode")
