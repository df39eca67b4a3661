"""These tests drive desktops from Linux, the Windows one included."""

import sys

import pytest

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
