"""The menu as com.canonical.dbusmenu, which panels draw themselves."""

import itertools
from collections import Counter
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import Any

from dbus_fast import Variant

from torchkeeper_tray.desktop import Perform
from torchkeeper_tray.linux.bus import Bus, Method, Served
from torchkeeper_tray.menu import Item

PATH = "/Menu"
ROOT = 0


@dataclass(frozen=True)
class _Row:
    item: Item
    children: tuple[int, ...]


def _properties(item: Item, names: Sequence[str] = ()) -> dict[str, Variant]:
    found = {"label": Variant("s", item.label.replace("_", "__")), "enabled": Variant("b", item.enabled)}
    if item.children:
        found["children-display"] = Variant("s", "submenu")
    elif not item.label:
        found = {"type": Variant("s", "separator")}
    if item.checked is not None:
        found |= {"toggle-type": Variant("s", "checkmark"), "toggle-state": Variant("i", int(item.checked))}
    return {name: value for name, value in found.items() if not names or name in names}


class DbusMenu:
    def __init__(self, bus: Bus, perform: Perform) -> None:
        self._bus = bus
        self._perform = perform
        self._revision = 1
        self._rows = {ROOT: _Row(Item(), ())}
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
                "GetProperty": Method("is", "v", lambda row, name: [_properties(self._rows[row].item)[name]]),
                "Event": Method("isvu", "", self._event),
                "EventGroup": Method("a(isvu)", "ai", self._event_group),
                "AboutToShow": Method("i", "b", lambda _: [False]),
                "AboutToShowGroup": Method("ai", "aiai", lambda _: [[], []]),
            },
            signals={"LayoutUpdated": "ui", "ItemsPropertiesUpdated": "a(ia{sv})a(ias)"},
        )
        bus.serve(self._served)

    def show(self, items: tuple[Item, ...]) -> None:
        old_rows = self._rows
        old_ids = self._ids
        self._rows = {}
        self._ids = {}
        self._add(ROOT, Item(children=items), old_ids)
        kept = [(number, old_rows[number], row) for number, row in self._rows.items() if number in old_rows]
        relabelled = [[number, _properties(new.item)] for number, old, new in kept if old.item.label != new.item.label]
        if relabelled:
            self._bus.emit(self._served, "ItemsPropertiesUpdated", relabelled, [])
        if any(old.children != new.children for _, old, new in kept):
            self._revision += 1
            self._bus.emit(self._served, "LayoutUpdated", self._revision, ROOT)

    def _add(self, number: int, item: Item, old_ids: dict[Hashable, int]) -> None:
        """An id keeps its action for ever, so a click on a menu that has just changed does that or nothing."""
        seen: Counter[Hashable] = Counter()
        children = []
        for child in item.children:
            likeness = (number, child.action, child.key or child.label)
            seen[likeness] += 1
            identity = (likeness, seen[likeness])
            self._ids[identity] = old_ids.get(identity) or next(self._unused_ids)
            children.append(self._ids[identity])
            self._add(children[-1], child, old_ids)
        self._rows[number] = _Row(item, tuple(children))

    def _layout(self, number: int, depth: int, names: Sequence[str]) -> list[Any]:
        row = self._rows[number]
        below = []
        if depth != 0:  # -1 asks for all levels
            below = [Variant("(ia{sv}av)", self._layout(child, depth - 1, names)) for child in row.children]
        return [number, _properties(row.item, names), below]

    def _group_properties(self, numbers: Sequence[int], names: Sequence[str]) -> list[Any]:
        known = [number for number in numbers or self._rows if number in self._rows]
        return [[[number, _properties(self._rows[number].item, names)] for number in known]]

    def _event(self, number: int, event: str, *_: Any) -> list[Any]:
        row = self._rows.get(number)
        if event == "clicked" and row and row.item.action:
            self._perform(row.item.action)
        return []

    def _event_group(self, events: Sequence[Sequence[Any]]) -> list[Any]:
        for event in events:
            self._event(*event)
        return [[number for number, *_ in events if number not in self._rows]]
