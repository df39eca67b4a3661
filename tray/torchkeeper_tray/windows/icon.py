"""The icon, its menu and its balloon in the Windows notification area."""

from typing import Any

from torchkeeper_tray.actions import OpenWindow
from torchkeeper_tray.pystray_icon import PystrayIcon

LEFT_BUTTON_UP = 0x202
RIGHT_BUTTON_UP = 0x205
BALLOON_CLICKED = 0x405
BALLOON_TITLE_UNITS = 63
BALLOON_TEXT_UNITS = 255


def clip(text: str, units: int) -> str:
    """Windows counts in UTF-16, where an emoji takes two units, and pystray raises an error on an overflow."""
    encoded = text.encode("utf-16-le", "replace")
    if len(encoded) <= units * 2:
        return encoded.decode("utf-16-le")
    return encoded[: (units - 1) * 2].decode("utf-16-le", "ignore") + "…"


class WindowsIcon(PystrayIcon):
    def balloon(self, title: str, text: str, hint: str) -> None:
        text = clip(text or title, BALLOON_TEXT_UNITS - len(hint)) + hint  # an empty text would hide the balloon
        self._icon.notify(text, clip(title, BALLOON_TITLE_UNITS))

    def _icon_class(self) -> Any:
        import pystray

        perform = self._perform

        class WindowOrMenu(pystray.Icon):  # type: ignore[misc]
            def _on_notify(self, wparam: int, lparam: int) -> None:
                if lparam in (LEFT_BUTTON_UP, BALLOON_CLICKED):
                    perform(OpenWindow())
                elif lparam == RIGHT_BUTTON_UP:
                    self.update_menu()
                    super()._on_notify(wparam, lparam)

        return WindowOrMenu

    def _escape(self, label: str) -> str:
        return label.replace("&", "&&")

    def _menu_changed(self) -> None:
        """The menu is built as it opens: pystray would destroy an open one under the user's pointer."""
