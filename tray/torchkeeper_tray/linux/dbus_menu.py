"""The menu as com.canonical.dbusmenu, which panels draw themselves."""

import itertools
from collections import Counter
from collections.abc import Hashable, Sequence
from typing import Any

from dbus_fast import Variant

from torchkeeper_tray.desktop import Perform
from torchkeeper_tray.linux.bus import Bus, Method, Served
from torchkeeper_tray.menu import Item

PATH = "/Menu"
ROOT = 0


def _properties(item: Item, names: Sequence[str] = ()) -> dict[str, Variant]:
    found = {"label": Variant("s", item.label.replace("_", "__")), "enabled": Variant("b", item.enabled)}
    if not item.label:
        found = {"type": Variant("s", "separator")}
    if item.checked is not None:
        found |= {"toggle-type": Variant("s", "checkmark"), "toggle-state": Variant("i", int(item.checked))}
    return {name: value for name, value in found.items() if not names or name in names}


class DbusMenu:
    def __init__(self, bus: Bus, perform: Perform) -> None:
        self._bus = bus
        self._perform = perform
        self._revision = 1
        self._rows: dict[int, Item] = {}  # by id, in their order
        self._ids: dict[Hashable, int] = {}
        self._unused_ids = itertools.count(ROOT + 1)
        self._served = Served(
            PATH,
            "com.canonical.dbusmenu",
            lambda: {
                "Version": Variant("u", 3),
                "Status": Variant("s", "normal"),
                "TextDirection": Variant("s", "ltr"),
                "IconThemePath": Variant("as", []),
            },
            methods={
                "GetLayout": Method("iias", "u(ia{sv}av)", lambda *asked: [self._revision, self._layout(*asked)]),
                "GetGroupProperties": Method("aias", "a(ia{sv})", self._group_properties),
                "GetProperty": Method("is", "v", lambda row, name: [_properties(self._rows[row])[name]]),
                "Event": Method("isvu", "", self._event),
                "EventGroup": Method("a(isvu)", "ai", self._event_group),
                "AboutToShow": Method("i", "b", lambda _: [False]),
                "AboutToShowGroup": Method("ai", "aiai", lambda _: [[], []]),
            },
            signals={"LayoutUpdated": "ui", "ItemsPropertiesUpdated": "a(ia{sv})a(ias)"},
        )
        bus.serve(self._served)

    def show(self, items: tuple[Item, ...]) -> None:
        """An id keeps its action for ever, so a click on a menu that has just changed does that or nothing."""
        old_rows = self._rows
        old_ids = self._ids
        self._rows = {}
        self._ids = {}
        seen: Counter[Hashable] = Counter()
        for item in items:
            likeness = (item.action, item.key or item.label)
            seen[likeness] += 1
            identity = (likeness, seen[likeness])
            number = self._ids[identity] = old_ids.get(identity) or next(self._unused_ids)
            self._rows[number] = item
        relabelled = [
            [number, _properties(item)]
            for number, item in self._rows.items()
            if old_rows.get(number, item).label != item.label
        ]
        if relabelled:
            self._bus.emit(self._served, "ItemsPropertiesUpdated", relabelled, [])
        if list(old_rows) != list(self._rows):
            self._revision += 1
            self._bus.emit(self._served, "LayoutUpdated", self._revision, ROOT)

    def _layout(self, number: int, depth: int, names: Sequence[str]) -> list[Any]:
        if number != ROOT:
            return [number, _properties(self._rows[number], names), []]
        below = [Variant("(ia{sv}av)", self._layout(row, 0, names)) for row in self._rows] if depth else []
        return [ROOT, {"children-display": Variant("s", "submenu")}, below]

    def _group_properties(self, numbers: Sequence[int], names: Sequence[str]) -> list[Any]:
        known = [number for number in numbers or self._rows if number in self._rows]
        return [[[number, _properties(self._rows[number], names)] for number in known]]

    def _event(self, number: int, event: str, *_: Any) -> list[Any]:
        item = self._rows.get(number)
        if event == "clicked" and item and item.action:
            self._perform(item.action)
        return []

    def _event_group(self, events: Sequence[Sequence[Any]]) -> list[Any]:
        for event in events:
            self._event(*event)
        return [[number for number, *_ in events if number not in (ROOT, *self._rows)]]
