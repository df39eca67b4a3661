"""Real clicks on a real panel and notification server, with the real service behind them."""

import os
import subprocess
import sys
import threading
import time
from pathlib import Path

import pytest

from tests.desktop.screen import missing
from tests.desktop.xfce import ICON
from tests.support import wheels
from tests.support.environments import Venv
from tests.support.running import cli, command, wait_until, write_settings
from torchkeeper.protocol import client, transport
from torchkeeper.system import volumes

MARKUP_NAME = "<img src=x onerror=alert(1)> & my_env"
# The search for installs also looks at running Pythons, and must not find those of other tests.
ALONE = ["unshare", "--map-root-user", "--pid", "--fork", "--mount-proc", "--kill-child"]


@pytest.fixture
def rtx_4090(machine, index):
    """With a cuDNN that suits it on the index."""
    wheels.cudnn(index.folder, "8.7.0.84")
    return machine.nvidia()


def start_first_run(desktop):
    if missing("unshare") or subprocess.run([*ALONE, "true"], capture_output=True).returncode:
        pytest.skip("needs unshare and process namespaces")
    write_settings(scan=True)
    service = desktop.start(*ALONE, *command("service"), variables=dict(os.environ))
    wait_until(client.is_running, "the service")
    wait_until(lambda: client.view().notices, "the search")
    prefixes = [Path(found.prefix) for found in client.view().found]
    if any(prefix.is_relative_to(drive) for prefix in prefixes for drive in volumes.data_drives()):
        pytest.skip("this machine has PyTorch installs on its data drives")
    return service, desktop.start_tray()


def test_first_run_watches_all_with_one_click_and_quit_stops_everything(desktop, home, wheel_folder):
    for name in ("ComfyUI", "forge", "kohya"):
        Venv(home / name / "venv").install(wheels.torch(wheel_folder))
    service, tray = start_first_run(desktop)
    desktop.wait_for_text("Found 3 PyTorch installs")
    assert not client.view().watched
    desktop.press("Watch them all")
    desktop.menu_with("All is well in 3 environments")

    desktop.choose("Quit")
    assert (tray.wait(60), service.wait(60)) == (0, 0)


def test_choosing_among_the_installs_in_the_window_answers_the_notification(opened, desktop, home, wheel_folder):
    for name in ("ComfyUI", "forge"):
        Venv(home / name / "venv").install(wheels.torch(wheel_folder))
    start_first_run(desktop)
    desktop.wait_for_text("Found 2 PyTorch installs")
    desktop.menu_with("Open torchkeeper")
    desktop.click(ICON)
    opened().click("Watch ComfyUI")
    desktop.wait_until_gone("Found 2 PyTorch installs")
    assert [entry.name for entry in client.view().found] == ["forge"]


def test_first_run_with_nothing_found_leads_to_adding_a_folder(opened, desktop):
    start_first_run(desktop)
    desktop.wait_for_text("found no PyTorch install")
    desktop.press("Add a folder…")
    opened().sees("Watch this folder")


def test_a_package_change_is_fixed_from_its_notification_and_undone_in_the_window(
    service, desktop, rtx_4090, make_venv, wheel_folder, opened
):
    torch, old_cudnn = wheels.old_cuda_torch(wheel_folder)
    venv = make_venv("webui/venv", torch, wheels.cudnn(wheel_folder, "8.9.7.29"))
    cli("watch", venv, expect=0)
    service.start()
    desktop.start_tray()
    desktop.menu_with("All is well")
    assert desktop.texts() == ""

    venv.reinstall(old_cudnn)
    said = desktop.wait_for_text("cuDNN 8.5")
    assert "RTX 4090" in said and "Fix: Go back" in said
    before = venv.snapshot()
    desktop.press("Fix")
    assert "faster" in desktop.wait_for_text("webui: fixed")
    assert venv.cudnn_version() == "8.9.7"

    desktop.choose("Open torchkeeper")
    tab = opened()
    tab.click("Details", "Undo")
    tab.sees("was taken back", "cuDNN 8.5")
    assert venv.snapshot() == before
    desktop.wait_until_gone("webui: fixed")  # its Undo button has nothing left to do
    assert "undone" not in desktop.texts()


def test_a_fix_from_the_menu_shows_progress_can_be_cancelled_and_is_undone_from_its_notification(
    service, desktop, rtx_4090, index, make_venv, wheel_folder, opened, tab
):
    venv = make_venv(f"{MARKUP_NAME}/venv", *wheels.old_cuda_torch(wheel_folder))
    may_download = threading.Event()
    index.on_download = lambda name: may_download.wait(120)
    cli("watch", venv, expect=0)
    service.start()
    desktop.start_tray()
    assert "720 MB" in desktop.wait_for_text(MARKUP_NAME)
    desktop.press("Details")
    opened().sees(MARKUP_NAME, "cuDNN 8.5")
    tab.page.goto("about:blank")  # or the window would tell the rest
    time.sleep(3)
    desktop.menu_with(MARKUP_NAME.replace("_", ""))  # the panel draws the underscore, but does not speak it

    desktop.choose("Fix: ")
    desktop.wait_for_text(f"Fixing {MARKUP_NAME}")
    desktop.choose("Cancel")
    desktop.wait_for_text("Cancelled. Nothing was changed.")
    assert venv.cudnn_version() == "8.5.0"

    may_download.set()
    desktop.choose("Fix: ")
    desktop.wait_for_text("done.")
    assert venv.cudnn_version() == "8.7.0"
    desktop.press("Undo")
    desktop.wait_for_text("Now: cuDNN 8.5")
    assert venv.cudnn_version() == "8.5.0"


def test_a_shared_cause_is_one_notification_and_a_manual_fix_shows_its_steps(
    service, desktop, machine, make_venv, wheel_folder, opened
):
    machine.nvidia(nvml_error=18)
    torch = wheels.torch(wheel_folder, "2.13.0+cu130", "9.20.0", bundled=True)
    cli("watch", *(make_venv(f"{name}/venv", torch) for name in (MARKUP_NAME, "forge")), expect=0)
    service.start()
    desktop.start_tray()
    said = desktop.wait_for_text("2 installs")
    assert MARKUP_NAME in said and said.count("half updated") == 1  # this time in the body, which takes markup
    desktop.choose("Show the steps")
    opened().sees("install the NVIDIA driver again")


def test_the_other_rows_of_the_menu(service, desktop, opened):
    service.start()
    desktop.start_tray()
    desktop.choose("Pause")
    desktop.menu_with("Paused")
    desktop.choose("Explain an error")
    opened().sees("Paste all that your app printed")


def test_the_tray_outlasts_a_late_desktop_a_restarted_panel_and_a_killed_service(
    service, bare_desktop, rtx_4090, old_cudnn_venv
):
    desktop = bare_desktop
    cli("watch", old_cudnn_venv, expect=0)
    service.start()
    tray = desktop.start_tray()
    wait_until(lambda: client.view().notices, "the notice")

    desktop.start_notifications()  # and still no panel, as on stock GNOME
    desktop.wait_for_text("cuDNN 8.5")
    wait_until(lambda: not client.view().notices, "the acknowledgement")
    panel = desktop.start_panel()
    desktop.menu_with("1 problem found")
    desktop.stop(panel)
    desktop.start_panel()
    desktop.menu_with("1 problem found")

    service.kill()
    wait_until(client.is_running, "the tray to start the service again")
    desktop.menu_with("1 problem found")
    assert desktop.texts().count("Details") == 1
    assert desktop.start_tray().wait(60) == 0  # a second tray bows out
    assert tray.poll() is None

    cli("stop", expect=0)
    assert tray.wait(60) == 0
    assert not client.is_running()


@pytest.fixture
def gtk_bindings(tmp_path, monkeypatch):
    """The distribution's own, lent to this Python."""
    (tmp_path / "bindings").mkdir()
    (tmp_path / "bindings/gi").symlink_to("/usr/lib/python3/dist-packages/gi")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path / "bindings"))
    loading = "import gi; gi.require_version('Gtk', '3.0'); gi.require_version('AyatanaAppIndicator3', '0.1')"
    if subprocess.run([sys.executable, "-c", loading], capture_output=True).returncode:
        pytest.skip("needs python3-gi for this Python, and gir1.2-ayatanaappindicator3-0.1")


@pytest.mark.parametrize("panel_first", [True, False])
def test_gtk_is_loaded_only_when_no_panel_takes_the_light_icon(
    gtk_bindings, service, bare_desktop, rtx_4090, old_cudnn_venv, panel_first
):
    desktop = bare_desktop
    cli("watch", old_cudnn_venv, expect=0)
    service.start()
    desktop.start_notifications()
    if panel_first:
        desktop.start_panel()
    tray = desktop.start_tray()
    desktop.wait_for_text("cuDNN 8.5")
    if not panel_first:
        desktop.start_panel()
    desktop.menu_with("1 problem found")
    assert ("libgtk-3" in Path(f"/proc/{tray.pid}/maps").read_text()) != panel_first


def test_a_stale_button_does_no_harm(service, desktop, rtx_4090, old_cudnn_venv):
    cli("watch", old_cudnn_venv, expect=0)
    service.start()
    tray = desktop.start_tray()
    desktop.wait_for_text("cuDNN 8.5")
    with desktop.frozen(tray):  # or it would take the notification away
        desktop.press("Fix")
        cli("fix", old_cudnn_venv, "--yes", expect=0)
        wait_until(lambda: not client.view().watched[0].problems, "the service to notice")
        fixed = old_cudnn_venv.snapshot()
    desktop.wait_for_text("out of date")
    assert old_cudnn_venv.snapshot() == fixed


def test_with_no_display_the_tray_says_so_and_the_service_runs(service):
    variables = {name: value for name, value in os.environ.items() if "DISPLAY" not in name}
    ran = subprocess.run([sys.executable, "-m", "torchkeeper_tray"], env=variables, capture_output=True, text=True)
    assert (ran.returncode, ran.stderr, len(ran.stdout.splitlines())) == (0, "", 1)
    assert "there is no display" in ran.stdout
    assert transport.request("ping")["pid"]
