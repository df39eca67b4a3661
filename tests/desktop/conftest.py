"""These tests drive desktops from Linux, the Windows one included."""

import os
import sys
from pathlib import Path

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
def opened(tmp_path, monkeypatch):
    """What xdg-open was last given."""
    script, record = tmp_path / "bin/xdg-open", tmp_path / "opened"
    script.parent.mkdir()
    script.write_text(f'#!/bin/sh\nprintf %s "$1" > {record}.part && mv {record}.part {record}\n')
    script.chmod(0o755)
    monkeypatch.setenv("PATH", f"{script.parent}:{os.environ['PATH']}")

    def take():
        wait_until(record.exists, "something to be opened")
        path = Path(record.read_text(encoding="utf-8"))
        record.unlink()
        return path

    return take
