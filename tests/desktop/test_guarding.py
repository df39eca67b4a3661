"""Real clicks for the guard and the upgrade."""

from tests.support import installers, wheels
from tests.support.running import cli
from torchkeeper import api


def test_the_guard_is_offered_stops_an_install_and_leads_to_the_upgrade(
    service, desktop, index, cpu_venv, tmp_path, opened
):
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
    tab = opened()
    tab.click("Look for a newer torch")
    tab.sees("Update torch from 2.12.0+cpu to 2.14.1+cpu", "dated")
    tab.click(tab.exactly("Update"))
    tab.sees("Torch is updated")
    assert pip.install("needy").status == 0
    tab.click("Turn the guard off")
    tab.sees("The guard is off")
    assert not api.guard(cpu_venv).is_on
