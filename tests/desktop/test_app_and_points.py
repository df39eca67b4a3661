"""Real clicks for the findings about the app, and for restore points."""

import shutil
import time

import pytest

from tests.desktop.screen import missing
from tests.support import wheels
from tests.support.running import wait_until, write_settings
from tests.support.updates import NEXT_APP, NEXT_VIDEO, needs_git
from torchkeeper.protocol import client
from torchkeeper.wording import local_time


def test_a_breaking_install_beside_the_open_app_is_told_once_and_mended_when_it_closes(service, desktop, healthy_app):
    app = healthy_app
    write_settings(installs_over_s=5)  # the default
    service.start()
    desktop.start_tray()
    with app.open() as running:
        assert running.stdout.readline() == "ready\n"
        desktop.menu_with("All is well")
        app.install("huggingface-hub==0.25.2")
        began, said = time.monotonic(), desktop.wait_for_text("ComfyUI will not start next time")
        print(f"told after {time.monotonic() - began:.1f} s")
        assert said.count("Details") == 1 and "Put back huggingface-hub 1.3" in said
        desktop.press("Fix")
        desktop.wait_for_text("ComfyUI is in use")
        desktop.press("Fix when it closes")
        desktop.wait_for_text("Close the app when you are ready")
        wait_until(lambda: client.view().watched[0].fix_waits, "the fix to wait")
        assert app.version("huggingface-hub") == "0.25.2"
        running.communicate("\n")
    assert "ComfyUI will start. 2 nodes load." in desktop.wait_for_text("ComfyUI: fixed")
    assert app.truth() == (True, set())


@pytest.mark.skipif(missing("zenity"), reason="needs zenity")
def test_a_point_is_saved_a_second_fix_taken_and_the_point_chosen_from_the_menu(service, desktop, index, healthy_app):
    app = healthy_app
    wheels.wheel(index.folder, "av", "16.0")
    service.start()
    desktop.start_tray()
    desktop.choose("ComfyUI", "Save a restore point")
    desktop.wait_for_text("ComfyUI: point saved")
    app.uninstall("av")
    desktop.wait_for_text("av was removed")
    desktop.choose("ComfyUI (", "Or: Install what is missing")
    desktop.wait_for_text("Download and install av", "zenity")
    desktop.press("Fix", "zenity")
    desktop.wait_for_text("ComfyUI: fixed")
    assert app.version("av") == "16.0"

    (point,) = client.view().watched[0].points
    desktop.choose("ComfyUI", "Go back to a point", f"{local_time(point.saved_at)}, kept: av 15.0")
    desktop.wait_for_text("Replace av 16.0 with 15.0", "zenity")
    assert app.version("av") == "16.0"
    desktop.press("Go back", "zenity")
    desktop.wait_for_text("Go back to all packages")
    assert app.version("av") == "15.0"


@needs_git
def test_a_pull_that_breaks_a_node_is_told_once_and_mended_by_a_click(service, desktop, cloned_app):
    app = cloned_app
    service.start()
    desktop.start_tray()
    desktop.menu_with("All is well")
    app.video.pull(NEXT_VIDEO)
    said = desktop.wait_for_text("The node Video no longer loads")
    assert said.count("Details") == 1 and "Go back to Video 1.1" in said and "Switch it off…" in said
    desktop.press("Go back")
    assert "no longer loads" not in desktop.wait_for_text("ComfyUI: fixed")
    assert app.truth() == (True, set()) and app.video.is_at(app.video.first)

    desktop.choose("ComfyUI", "Switch nodes off or on", "Quant (1.0.0)")
    desktop.wait_for_text("ComfyUI: switched off")
    assert (app.folder / "custom_nodes/Quant.disabled").is_dir()


@needs_git
@pytest.mark.skipif(missing("zenity"), reason="needs zenity")
def test_an_update_is_previewed_and_made_without_the_node_in_its_way(service, desktop, index, cloned_app):
    app = cloned_app
    shutil.copy(app.wheel("frontend==2.0"), index.folder)
    newest = app.clone.release(NEXT_APP)
    service.start()
    desktop.start_tray()
    desktop.choose("ComfyUI", "Update safely…")
    assert "Video would stop loading" in desktop.wait_for_text("better not update yet")
    desktop.press("Update, and switch it off")
    desktop.wait_for_text("an update is ready")
    desktop.press("Update…")
    desktop.wait_for_text("Switch Video off", "zenity")
    assert app.clone.is_at(app.clone.first)
    desktop.press("Update", "zenity")
    desktop.wait_for_text("ComfyUI: updated")
    assert app.clone.is_at(newest)
