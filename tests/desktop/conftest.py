"""These tests drive desktops from Linux, the Windows one included."""

import sys

import pytest

from tests.support.running import wait_until
from torchkeeper.system import paths

collect_ignore_glob = ["*"] if sys.platform == "win32" else []


@pytest.fixture
def bare_desktop(tmp_path):
    """With no panel and no notification server yet. Each test has its own display and bus."""
    from tests.desktop.xfce import LACKING, Xfce

    if LACKING:
        pytest.skip(f"needs {', '.join(LACKING)}")
    desktop = Xfce(tmp_path / "desktop")
    try:
        desktop.log_in()
        yield desktop
    finally:
        desktop.close()
    for log in paths.log_folder().glob("tray.log"):
        assert "Traceback" not in log.read_text(encoding="utf-8")


@pytest.fixture
def desktop(bare_desktop):
    bare_desktop.start_panel()
    bare_desktop.start_notifications()
    return bare_desktop


@pytest.fixture
def opened(tmp_path, monkeypatch, tab):
    """Waits until the tray has started a browser, and returns a real tab that was given the same."""
    script, record = tmp_path / "browser", tmp_path / "opened"
    script.write_text(f'#!/bin/sh\nprintf %s "$1" > {record}.part && mv {record}.part {record}\n')
    script.chmod(0o755)
    monkeypatch.setenv("BROWSER", str(script))

    def take():
        wait_until(record.exists, "a browser to be started")
        tab.open(record.read_text(encoding="utf-8"))
        record.unlink()
        return tab

    return take
