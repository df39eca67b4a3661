"""The icon and menu through pystray, which runs its own loop on a thread.

Importing pystray picks a back end and connects to the desktop, so that is put off until the icon is wanted.
"""

import threading
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from typing import Any

from torchkeeper_tray import icons, menu
from torchkeeper_tray.desktop import Perform
from torchkeeper_tray.menu import Face, Item

ICON_SIZE = 64


class PystrayIcon:
    """Raises whatever kept pystray from starting."""

    def __init__(self, perform: Perform) -> None:
        self._perform = perform
        self._face = menu.without_service(failed=False)
        started: Future[None] = Future()
        self._thread = threading.Thread(target=self._run, args=(started,), name="icon", daemon=True)
        self._thread.start()
        started.result(timeout=60)

    def show(self, face: Face) -> None:
        previous = self._face
        self._face = face
        self._on_icon_thread(lambda: self._apply(previous, face))

    def close(self) -> None:
        self._icon.stop()
        self._thread.join(2)  # an icon that is not removed lingers until the pointer passes over it

    def _icon_class(self) -> Any:
        raise NotImplementedError

    def _on_icon_thread(self, work: Callable[[], None]) -> None:
        work()

    def _escape(self, label: str) -> str:
        return label

    def _menu_changed(self) -> None:
        self._icon.update_menu()

    def _run(self, started: Future[None]) -> None:
        def appear(icon: Any) -> None:
            icon.visible = True
            started.set_result(None)

        try:
            icon_class = self._icon_class()
            import pystray

            items = pystray.Menu(lambda: self._items(self._face.menu))
            self._icon = icon_class("torchkeeper", icons.draw(self._face.state, ICON_SIZE), self._face.tooltip, items)
            self._icon.run(appear)
        except Exception as error:
            if started.done():
                raise
            started.set_exception(error)

    def _apply(self, previous: Face, face: Face) -> None:
        if face.state != previous.state:
            self._icon.icon = icons.draw(face.state, ICON_SIZE)
        self._icon.title = face.tooltip
        if face.menu != previous.menu:
            self._menu_changed()

    def _items(self, items: Sequence[Item]) -> list[Any]:
        return [self._item(item) for item in items]

    def _item(self, item: Item) -> Any:
        import pystray

        def on_click() -> None:
            if item.action:
                self._perform(item.action)

        if not item.label:
            return pystray.Menu.SEPARATOR
        return pystray.MenuItem(
            self._escape(item.label), on_click, checked=lambda _: item.checked, enabled=item.enabled
        )
