"""Every test gets a home folder of its own, so none can touch the real one."""

import ctypes
import os
from pathlib import Path

import pytest
from hypothesis import settings

from tests.support import browser, no_real_cards, running, updates, wheels
from tests.support.environments import Venv
from tests.support.forking import ForkServer
from tests.support.in_process import InProcess
from tests.support.index import Index
from tests.support.machine import Machine
from tests.support.running import Service, isolate, write_settings
from tests.support.small_app import SmallApp
from torchkeeper import api
from torchkeeper.api import watch_list
from torchkeeper.observe.hardware.monitor import read_hardware
from torchkeeper.protocol import window
from torchkeeper.system import files, paths

TESTS = Path(__file__).parent
# Everything is slow under Wine, and most code is the same there. Without --large it runs only these folders and files,
# and the tests that are marked `wine`.
DIFFERENT_ON_WINDOWS = (
    "observe/environments",
    "observe/hardware",
    "observe/launch",
    "observe/packages",
    "protocol",
    "system",
    "tray",
)
MOSTLY_WAITING = ("daemon", "desktop", "window")
MOSTLY_WORKING = ("api", "installers", "payload", "promises", "repair", "workflows")

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


def pytest_addoption(parser):
    parser.addoption("--large", action="store_true", help="also run the tests that download gigabytes or take minutes")
    parser.addoption("--forge", metavar="CHECKOUT", help="also break clones of this real Forge Neo")
    parser.addoption("--comfyui", metavar="CHECKOUT", help="also break clones of this real ComfyUI")
    parser.addoption("--screenshots", metavar="FOLDER", help="save each screen of the window there, light and dark")
    parser.addoption("--histories", metavar="FOLDER", help="with --comfyui, also update it from these git repositories")


def pytest_configure(config):
    config.addinivalue_line("markers", "large: runs only with --large")
    config.addinivalue_line("markers", "wine: runs under Wine even without --large")
    config.addinivalue_line("markers", "long: starts first, so that no run ends waiting for it")
    if gone := [name for name in DIFFERENT_ON_WINDOWS if not (TESTS / name).exists()]:
        raise pytest.UsageError(f"DIFFERENT_ON_WINDOWS names what is not there: {gone}")
    if wheels.WINDOWS:
        # Wine starts its desktop from the first process that needs it, and it would hold a test's pipes open.
        ctypes.windll.user32.GetDesktopWindow()


def top_folder(item):
    return item.path.relative_to(TESTS).parts[0]


def keep_the_cores_busy(items):
    """Long tests go first and quick ones last. In between, those that wait are spread among those that work."""
    places = {}
    for folders in (MOSTLY_WAITING, MOSTLY_WORKING):
        chosen = [item for item in items if top_folder(item) in folders]
        places |= {item: number / len(chosen) for number, item in enumerate(chosen)}
    items.sort(key=lambda item: -1 if item.get_closest_marker("long") else places.get(item, 1))


def differs_on_windows(path):
    return any(path.is_relative_to(TESTS / name) for name in DIFFERENT_ON_WINDOWS)


def pytest_ignore_collect(collection_path, config):
    """Under Wine, even importing a file of tests takes a while."""
    if not wheels.WINE or config.getoption("--large") or not collection_path.match("test_*.py"):
        return None
    if differs_on_windows(collection_path) or b"mark.wine" in collection_path.read_bytes():
        return None
    return True


def runs_by_default(item):
    if item.get_closest_marker("large"):
        return False
    return not wheels.WINE or differs_on_windows(item.path) or bool(item.get_closest_marker("wine"))


def pytest_collection_modifyitems(config, items):
    if not config.getoption("--large"):
        config.hook.pytest_deselected(items=[item for item in items if not runs_by_default(item)])
        items[:] = [item for item in items if runs_by_default(item)]
    if hasattr(config, "workerinput"):
        keep_the_cores_busy(items)


@pytest.fixture
def is_large(request):
    """For a sweep that takes a fixed sample, and everything with --large."""
    return request.config.getoption("--large")


@pytest.fixture(scope="session", autouse=True)
def quick_commands(request):
    if not wheels.WINDOWS:
        running.shortcut = ForkServer()
        request.addfinalizer(running.shortcut.close)
    elif wheels.WINE and not request.config.getoption("--large"):
        running.shortcut = InProcess()


@pytest.fixture(autouse=True)
def home(tmp_path_factory, monkeypatch):
    return isolate(tmp_path_factory.mktemp("home") / "José Müller", monkeypatch)


@pytest.fixture(scope="session")
def has_real_cards(tmp_path_factory):
    with pytest.MonkeyPatch.context() as monkeypatch:
        monkeypatch.setenv("TORCHKEEPER_HOME", str(tmp_path_factory.mktemp("hardware")))
        return bool(read_hardware().gpus or os.environ.get(no_real_cards.SWITCH))


@pytest.fixture(autouse=True)
def only_simulated_cards(has_real_cards, request, monkeypatch):
    if request.path.parent.name == "gpu":
        return
    # Even on a machine with no card, as looking for the driver is a fifth of a small check.
    monkeypatch.setenv(no_real_cards.READER, no_real_cards.PRODUCTS_READER)
    if has_real_cards:
        monkeypatch.setenv(no_real_cards.SWITCH, "1")
    no_real_cards.hide(monkeypatch.setattr)


@pytest.fixture
def make_venv(tmp_path):
    """make_venv("ComfyUI/venv", wheel, ...) makes a real venv, below a folder with a space and an accent."""
    return lambda name="app/venv", *built: Venv(tmp_path / "mes é" / name).install(*built)


@pytest.fixture
def wheel_folder(tmp_path):
    return tmp_path / "wheels"


@pytest.fixture
def cpu_venv(make_venv, wheel_folder):
    """A healthy environment with the stand-in torch."""
    return make_venv("studio/venv", wheels.torch(wheel_folder))


@pytest.fixture
def updated(cpu_venv, wheel_folder):
    """It has a kept restore point of torch 2.13.0, and was then updated to 2.14.1."""
    api.keep(cpu_venv)
    cpu_venv.replace(wheels.torch(wheel_folder, "2.14.1+cpu"))
    return cpu_venv


@pytest.fixture
def small_app(tmp_path, wheel_folder, monkeypatch):
    """Not yet watched. The test fails if any line of the app or a node runs, outside its own real starts."""
    app = SmallApp(tmp_path / "mes é" / "ComfyUI", wheel_folder)
    monkeypatch.setenv("WITNESS", str(app.witness))
    yield app
    assert not app.witness.exists(), app.witness.read_text(encoding="utf-8")


@pytest.fixture
def healthy_app(small_app):
    """Watched and checked, so it has a restore point."""
    watch_list.watch([small_app.venv.environment])
    result = api.check(small_app)
    assert (result.findings, result.app.starts, result.app.loading) == ((), True, 2)
    return small_app


@pytest.fixture
def cloned_app(small_app):
    """Like `healthy_app`, with its code in `clone` and `video`, which are git's, and Quant from the registry."""
    watch_list.watch([updates.as_installed(small_app).venv.environment])
    assert api.check(small_app).findings == ()
    return small_app


@pytest.fixture
def old_cudnn_venv(make_venv, wheel_folder):
    """The stand-in for torch 1.13.1 with cuDNN 8.5; with machine.nvidia() it has cudnn-outdated."""
    return make_venv("webui/venv", *wheels.old_cuda_torch(wheel_folder))


@pytest.fixture
def machine(tmp_path, monkeypatch):
    return Machine(tmp_path / "machine", monkeypatch)


@pytest.fixture
def index(tmp_path, monkeypatch):
    """pip sees only this index. Put wheels in `index.folder`."""
    served = Index(tmp_path / "index")
    for name in [name for name in os.environ if name.startswith("PIP_")]:
        monkeypatch.delenv(name)
    variables = {
        "PIP_CONFIG_FILE": os.devnull,
        "PIP_INDEX_URL": served.url,
        "PIP_NO_CACHE_DIR": "1",
        "NO_PROXY": "127.0.0.1",
    }
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    write_settings(torch_index=served.url)
    yield served
    served.close()


@pytest.fixture
def tab(service, request):
    """A tab in a real browser. Call `tab.open()` once the service is started. No page may log an error."""
    if not browser.CHROMIUM:
        pytest.skip("needs chromium")
    with browser.new_tab(request.config.getoption("--screenshots")) as tab:
        yield tab
        assert not tab.complaints
    assert not files.read_text(paths.log_folder() / "window.log")


@pytest.fixture
def opened(tmp_path, monkeypatch, tab):
    """Waits until torchkeeper has started a browser, and returns a real tab that was given the same."""
    script, record = tmp_path / "browser", tmp_path / "opened"
    script.write_text(f'#!/bin/sh\nprintf %s "$1" > {record}.part && mv {record}.part {record}\n')
    script.chmod(0o755)
    monkeypatch.setenv("BROWSER", str(script))

    def take():
        running.wait_until(record.exists, "a browser to be started")
        tab.open(Path(record.read_text(encoding="utf-8")).as_uri())
        record.unlink()
        return tab

    return take


@pytest.fixture
def service():
    """Not started yet: call `service.start()` once the machine and the index are set up."""
    service = Service()
    yield service
    window.close()
    service.stop()
    if service.process:
        assert "Traceback" not in service.log(), service.log()
