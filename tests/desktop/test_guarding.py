"""Real clicks for the guard and the upgrade."""

import pytest

from tests.desktop.screen import missing
from tests.support import installers, wheels
from tests.support.running import cli
from torchkeeper import api


@pytest.mark.skipif(missing("zenity"), reason="needs zenity")
def test_the_guard_is_offered_stops_an_install_and_leads_to_the_upgrade(service, desktop, index, cpu_venv, tmp_path):
    installers.unpack("pip", tmp_path / "pip")
    pip = installers.Installer("pip", tmp_path / "pip", cpu_venv, index.folder)
    wheels.wheel(index.folder, "needy", "1.0", requires=["torch>=2.14"])
    wheels.wheel(index.folder, "dated", "1.0", requires=["torch<2.13"])
    wheels.torch(index.folder, "2.12.0+cpu")
    for folder in (index.folder, index.folder / "cpu"):
        wheels.torch(folder, "2.14.1+cpu")
    cli("watch", cpu_venv, expect=0)
    service.start().wait_for_checks(cpu_venv, 1)
    desktop.start_tray()
    assert pip.install("dated").status == 0
    desktop.wait_for_text("torch changed from 2.13.0+cpu to 2.12.0+cpu")
    desktop.press("Guard torch")
    desktop.wait_for_text("studio: the guard is on")

    assert pip.install("needy").status == 1
    assert "needy wants torch>=2.14." in desktop.wait_for_text("studio: install stopped")
    desktop.press("Update torch…")
    desktop.wait_for_text("Update torch from 2.12.0+cpu to 2.14.1+cpu", "zenity")
    desktop.wait_for_text("dated", "zenity")
    desktop.press("Update", "zenity")
    desktop.wait_for_text("studio: torch is updated")
    count = len(service.checks(cpu_venv))
    assert pip.install("needy").status == 0
    service.wait_for_checks(cpu_venv, count + 1)  # a check redraws the menu, and the panel then drops a click

    desktop.choose("studio", "Guard torch from other installs")
    desktop.wait_for_text("studio: the guard is off")
    assert not api.guard(cpu_venv).is_on
