"""A toast's buttons, from its XML through the command that the installer registers to the tray's action."""

import queue
import secrets
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import pytest

from torchkeeper.protocol.changes import OfferedFix
from torchkeeper.protocol.requests import ApplyChange
from torchkeeper.system import registry
from torchkeeper_tray.actions import OpenWindow
from torchkeeper_tray.messages import UNTIL_ANSWERED, Message

FIX, DETAILS = ApplyChange("a1", OfferedFix("f1")), OpenWindow("install/a1/")
OFFER = Message("R&D <b>", "a\x1b\ud800", "problem", (("Fix", FIX), ("Details", DETAILS)), UNTIL_ANSWERED, DETAILS)


@pytest.fixture
def done():
    return queue.SimpleQueue()


@pytest.fixture
def buttons(done):
    from torchkeeper_tray.windows.buttons import Buttons

    made = Buttons(done.put)
    yield made
    made.close()


def links(buttons, message=OFFER):
    """The toast's tag, and its links by their labels."""
    tag, xml = buttons.toast(message)
    toast = ElementTree.fromstring(xml.encode())
    assert {part.get("activationType") for part in (toast, *toast.iter("action"))} == {"protocol"}
    return tag, {
        "": toast.get("launch"),
        **{each.get("content"): each.get("arguments") for each in toast.iter("action")},
    }


def follow(*arguments):
    from torchkeeper_tray import _link

    return _link.follow(arguments)


def test_a_link_works_once_and_ends_the_others_of_its_toast(buttons, done):
    (_, first), (_, second) = links(buttons), links(buttons)
    assert [follow(link) for link in (first["Fix"], first["Fix"], first["Details"])] == [True, False, False]
    assert follow(second[""])
    assert (done.get(), done.get(), done.empty()) == (FIX, DETAILS, True)


def test_anything_but_a_live_token_is_ignored(buttons, done):
    (tag, withdrawn), (_, live) = links(buttons), links(buttons)
    buttons.revoke(tag)
    made_up = ["torchkeeper:", "torchkeeper:fix", f"torchkeeper:{'0' * 32}", f"{live['Fix']}?x", f"{live['Fix']}\n"]
    assert not any(map(follow, [withdrawn["Fix"], links(buttons, Message("a", "b"))[1][""], *made_up]))
    assert not (follow() or follow(live["Fix"], "--more"))
    buttons.close()
    assert not follow(live["Fix"])
    assert done.empty()


def test_the_users_text_stays_text(buttons):
    assert [text.text for text in ElementTree.fromstring(buttons.toast(OFFER)[1]).iter("text")] == [
        "R&D <b>",
        "a\ufffd\ufffd",
    ]


@pytest.mark.skipif(sys.platform != "win32", reason="Windows' registry")
def test_the_registered_command_brings_a_click_to_the_tray(buttons, done, monkeypatch):
    from installers.torchkeeper_setup.windows import integration
    from torchkeeper_tray.windows import buttons as module

    def open_link(link):
        """Windows puts the link in place of %1, and starts that line with no shell."""
        command = registry.values("HKEY_CURRENT_USER", module.COMMAND_KEY)[""]
        return subprocess.run(command.replace("%1", link)).returncode

    key = rf"Software\torchkeeper-test-{secrets.token_hex(4)}"
    monkeypatch.setattr(module, "COMMAND_KEY", rf"{key}\shell\open\command")
    assert not module.is_registered()
    integration.register_scheme(Path(sys.executable).with_name("pythonw.exe"), key)
    try:
        assert module.is_registered()
        assert registry.values("HKEY_CURRENT_USER", key)["URL Protocol"] == ""
        link = links(buttons)[1]["Fix"]
        assert [open_link(each) for each in (f'{link}" "-c" "pass', link)] == [1, 0]
        assert (done.get(), done.empty()) == (FIX, True)
    finally:
        integration.unregister_scheme(key)
    assert key.rpartition("\\")[2] not in registry.subkeys("HKEY_CURRENT_USER", "Software")
