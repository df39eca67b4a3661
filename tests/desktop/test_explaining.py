"""Real clicks on "Explain an error", with a real clipboard."""

import pytest

from tests.desktop.screen import missing
from tests.support.running import write_settings


@pytest.mark.skipif(missing("zenity", "xclip"), reason="needs zenity and xclip")
def test_an_error_is_explained_on_a_page_and_its_watched_app_is_checked_and_fixed(
    service, desktop, healthy_app, opened, tmp_path
):
    app, log = healthy_app, tmp_path / "my log.txt"
    write_settings(installs_over_s=600)  # so that only the click leads to a check
    service.start()
    desktop.start_tray()
    desktop.menu_with("All is well")
    desktop.choose("Explain an error", "From the clipboard")
    desktop.wait_for_text("The clipboard holds no text")

    app.uninstall("av")
    with app.open() as failing:
        log.write_text(failing.communicate()[1], encoding="utf-8")
    desktop.start("xclip", "-quiet", "-selection", "clipboard", str(log))
    desktop.choose("Explain an error", "From the clipboard")
    page = opened().read_text(encoding="utf-8")
    assert "will not start: av is not installed" in page and "which torchkeeper watches" in page
    desktop.wait_for_text("av was removed")
    desktop.choose("Fix: Put back av")
    desktop.wait_for_text("ComfyUI: fixed")
    assert app.truth() == (True, set())

    log.write_text("torch.OutOfMemoryError: CUDA out of memory.", encoding="utf-16")
    desktop.choose("Explain an error", "From a file")
    desktop.type_folder(log, "Choose the file")
    page = opened().read_text(encoding="utf-8")
    assert "The card has run out of memory" in page and "which torchkeeper watches" not in page
