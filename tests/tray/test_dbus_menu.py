from dataclasses import replace
from unittest.mock import Mock

import pytest

from tests.tray.views import SWAP, entry, problem, view
from torchkeeper.protocol.changes import OfferedFix
from torchkeeper.protocol.messages import Activity
from torchkeeper.protocol.requests import ApplyChange
from torchkeeper_tray import menu

pytest.importorskip("dbus_fast", reason="D-Bus is Linux's")
from torchkeeper_tray.linux.dbus_menu import DbusMenu


class Panel:
    """Calls the menu's D-Bus methods directly, to land a click between two updates."""

    def __init__(self):
        self.bus, self.performed = Mock(), []
        self._menu = DbusMenu(self.bus, self.performed.append)
        self._methods = self.bus.serve.call_args.args[0].methods

    def show(self, shown):
        self.bus.emit.reset_mock()
        self._menu.show(menu.face(shown).menu)
        [rows] = self._methods["GetGroupProperties"].answer([], ["label"])
        return {fields["label"].value.strip(): number for number, fields in rows if fields}

    def click(self, number):
        self._methods["Event"].answer(number, "clicked", None, 0)


def test_an_underscore_is_not_taken_for_a_shortcut_key():
    assert "my__env: ill" in Panel().show(view(entry("my_env", problem(title="ill"))))


def test_a_click_on_a_row_that_has_just_gone_does_not_reach_the_row_in_its_place():
    panel, label = Panel(), "Fix: Swap in cuDNN 8.9.7 (700 MB download)"
    stale = panel.show(view(entry("A", problem())))[label]
    fresh = panel.show(view(entry("A", problem(replace(SWAP, change=OfferedFix("another"))))))[label]
    panel.click(stale)
    panel.click(fresh)
    assert panel.performed == [ApplyChange("A", OfferedFix("another"))]


def test_progress_changes_one_label_and_leaves_an_open_menu_alone():
    panel = Panel()
    before = panel.show(view(entry(), activity=Activity("fix", "Downloading", fraction=0.1)))
    after = panel.show(view(entry(), activity=Activity("fix", "Downloading", fraction=0.5)))
    assert (before["Downloading 10%"], before["Cancel"]) == (after["Downloading 50%"], after["Cancel"])
    assert [call.args[1] for call in panel.bus.emit.call_args_list] == ["ItemsPropertiesUpdated"]
