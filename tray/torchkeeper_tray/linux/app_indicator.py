"""The icon through pystray and the AppIndicator bindings, which can also embed it in an old X11 panel."""

import importlib
import os
from collections.abc import Callable
from typing import Any

from torchkeeper_tray.pystray_icon import PystrayIcon


class AppIndicatorIcon(PystrayIcon):
    def _icon_class(self) -> Any:
        # Left to choose, pystray would fall back to a back end that has no menu.
        os.environ["PYSTRAY_BACKEND"] = "appindicator"
        import pystray

        return pystray.Icon

    def _on_icon_thread(self, work: Callable[[], None]) -> None:
        importlib.import_module("gi.repository.GLib").idle_add(work)
