"""Real clicks for the findings about the app."""

import time

from tests.support.running import wait_until, write_settings
from tests.support.updates import NEXT_VIDEO, needs_git
from torchkeeper.protocol import client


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
        wait_until(lambda: client.view().watched[0].waiting_task, "the fix to wait")
        assert app.version("huggingface-hub") == "0.25.2"
        running.communicate("\n")
    assert "ComfyUI will start. 2 nodes load." in desktop.wait_for_text("ComfyUI: fixed")
    assert app.truth() == (True, set())


@needs_git
def test_a_pull_that_breaks_a_node_is_told_once_and_mended_by_a_click(service, desktop, cloned_app):
    app = cloned_app
    service.start()
    desktop.start_tray()
    desktop.menu_with("All is well")
    app.video.pull(NEXT_VIDEO)
    said = desktop.wait_for_text("The node Video no longer loads")
    assert said.count("Details") == 1 and "Go back to Video 1.1" in said
    desktop.press("Go back")
    assert "no longer loads" not in desktop.wait_for_text("ComfyUI: fixed")
    assert app.truth() == (True, set()) and app.video.is_at(app.video.first)
