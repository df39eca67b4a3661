"""Real clicks on the Windows tray under Wine, with the real service behind them."""

import json
import os
import subprocess
import time
from pathlib import Path

import pytest

from tests.desktop.screen import MenuUser, Screen, Widget, eventually, missing
from torchkeeper.system import paths

CHECKOUT = Path(__file__).parents[2]
# Read before a test moves the home folder and the package index, both of which .ci/wine needs for its build.
BUILD_VARIABLES = dict(os.environ)
CACHE_VARIABLES = {name: os.environ[name] for name in ("HOME", "XDG_CACHE_HOME") if name in os.environ}
SIZE, ICON, BACKGROUND = "1024x600", Widget("icon", "", 1013, 590), Widget("background", "", 20, 20)
# Longer than a balloon's title. Windows allows no < or > in a folder's name.
NAME = "R&D my_env " + "very_long_😀" * 6

pytestmark = pytest.mark.skipif(
    missing("wine", "micromamba", "Xvfb", "xdotool"), reason="needs wine, micromamba, Xvfb and xdotool"
)


def on_windows(path):
    return "Z:" + str(path).replace("/", "\\")


class WineDesktop(Screen, MenuUser):
    def windows(self):
        try:
            seen = json.loads((self.folder.parent / "seen.json").read_text())
        except FileNotFoundError:
            return []
        return [[Widget(**part) for part in window] for window in seen if window]

    def choose(self, start):
        """Clicks until the tray has had the click: on a busy machine, Wine can close the menu just before it."""
        clicked = self.folder.parent / "clicked"
        clicked.unlink(missing_ok=True)

        def click():
            MenuUser.choose(self, start)
            deadline = time.monotonic() + 10
            while not clicked.exists() and time.monotonic() < deadline:
                time.sleep(0.1)
            return clicked.exists()

        eventually(click, lambda: f"a click on {start} to arrive")

    def _menus(self):
        """The newest first."""
        return [window for window in self.windows() if window[0].role == "menu item"]

    def _menu_when_there_are(self, count):
        for _ in range(30):
            if len(menus := self._menus()) == count:
                return menus[0] if menus else []
            time.sleep(0.1)
        return []

    def open_menu(self):
        self.close_menu()
        self.click(ICON, button=3)
        return self._menu_when_there_are(1)

    def read_menu(self):
        return [row for menu in self._menus() for row in menu]

    def close_menu(self):
        if self._menus():
            self.click(BACKGROUND)
            self._menu_when_there_are(0)


@pytest.fixture
def windows(tmp_path, index):
    desktop = WineDesktop(tmp_path / "desktop", SIZE)
    variables = {**os.environ, **CACHE_VARIABLES, "DISPLAY": desktop.variables["DISPLAY"], "ENVIRONMENT_NAME": NAME}
    variables |= {"TORCHKEEPER_HOME": on_windows(paths.home()), "PIP_CONFIG_FILE": "nul"}
    tray = ("-m", "tests.desktop.observed_tray", on_windows(tmp_path))
    wine = None
    try:
        subprocess.run([CHECKOUT / ".ci/wine", "-V"], env=BUILD_VARIABLES, check=True)
        wine = desktop.start(str(CHECKOUT / ".ci/wine"), "--desktop", SIZE, *tray, variables=variables, cwd=CHECKOUT)
        eventually(lambda: desktop.windows() or wine.poll() is not None, lambda: "the tray to start", seconds=300)
        assert wine.poll() is None, (tmp_path / "tray.output").read_text(encoding="utf-8")
        yield desktop
    finally:
        (tmp_path / "end").touch()
        try:
            if wine:
                wine.wait(90)
        finally:
            desktop.close()


@pytest.mark.long
def test_a_fix_from_the_menu_is_undone_in_the_window_that_a_left_click_opens(windows, tmp_path, tab):
    library = tmp_path / NAME / "venv/Lib/site-packages/torch/lib/cudnn64_9.dll"
    before, shown_name = library.read_bytes(), "R&&D my_env very_long_😀"  # Windows draws && as &

    assert any(label.startswith(shown_name) for label in windows.menu_with("Fix: "))
    windows.menu_with("1 problem found")
    windows.choose("Fix: ")
    windows.menu_with("All is well")
    assert library.read_bytes() != before

    door = tmp_path / "opened.html"

    def click_the_icon():
        windows.click(ICON)
        time.sleep(5)
        return door.exists()

    eventually(click_the_icon, lambda: "a browser to be started")
    tab.open(door.as_uri()).click("Details", "Undo")
    tab.sees("was taken back")
    windows.menu_with("1 problem found")
    assert library.read_bytes() == before

    tab.click("Installs", "Add a folder")
    tab.page.get_by_label("Paste the path").fill(f'"{on_windows(tmp_path / "studio")}"')
    tab.click("Watch this folder")
    tab.sees("Now watching studio")
    tab.click("Explain an error")
    tab.page.get_by_label("Paste all").fill("ModuleNotFoundError: No module named 'cv2'")
    tab.click(tab.exactly("Explain"))
    tab.sees("opencv-python is not installed")

    windows.choose("Quit")
    eventually((tmp_path / "exited").exists, lambda: "the tray to exit")
    eventually(lambda: not (paths.home() / "service.json").exists(), lambda: "the service to stop")
    logs = [*paths.log_folder().iterdir(), tmp_path / "tray.output"]
    assert not [log for log in logs if "Traceback" in log.read_text(encoding="utf-8")]
