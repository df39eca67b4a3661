"""The Windows installers under Wine, each in a fresh prefix, as a user with an & and accents in their name."""

import json
import re
import shutil
import sys
from functools import partial

import pytest

from tests.installers import upgrading
from tests.installers.clones import REAL_VARIABLES, break_the_service, copy_checkout, need, run
from tests.promises import release
from tests.repair.wheels.test_right_source import publish_rocm
from tests.support import wheels
from tests.support.environments import snapshot
from tests.support.running import wait_until

pytestmark = [pytest.mark.large, pytest.mark.timeout(1800)]

# Longer than the strings of NSIS and of setx.
LONG_PATH = r"%USERPROFILE%\tools;" + ";".join(rf"C:\a folder\é{number}" for number in range(200))
PART_OF_WINDOWS = r"api-ms-win-.*|(advapi|crypt|gdi|kernel|ole|oleaut|shell|user|ws2_)32|bcrypt|iphlpapi|pdh|powrprof"
PART_OF_WINDOWS += "|bcryptprimitives|ntdll|psapi|rpcrt4|version|winmm"
# Wine has no toasts, so this stands where the tray would, and opens its own toast's link.
CLICK = """
import os, queue, re
from torchkeeper_tray.messages import Message
from torchkeeper_tray.windows import buttons
assert buttons.is_registered()
clicks = queue.SimpleQueue()
xml = buttons.Buttons(clicks.put).toast(Message("a", "b", buttons=(("Logs", "logs"),)))[1]
os.startfile(re.search('arguments="(.*?)"', xml)[1])
print(clicks.get(timeout=120))
"""
BUILD = """
import pathlib, sys, tempfile
from packaging.requirements import Requirement
from torchkeeper.observe.environments.locate import locate
from torchkeeper.repair.wheels.sources import Index
from torchkeeper.progress import Progress
index = Index(locate(sys.prefix), pathlib.Path(tempfile.mkdtemp()), Progress())
print(index.alone(sys.argv[1]).build(Requirement("rocm")).name)
"""


@pytest.fixture
def wine(tmp_path):
    need("wine", "wineserver", "Xvfb", "import", "micromamba", "objdump")
    from tests.installers.wine import Wine

    wine = Wine(tmp_path)
    try:
        wine.log_in()
        wine.call("reg", "add", r"HKCU\Environment", "/v", "Path", "/t", "REG_EXPAND_SZ", "/d", LONG_PATH, "/f")
        yield wine
    finally:
        wine.close()


def torchkeeper(wine, *arguments, expect=0, **variables):
    return wine.run(wine.program / "bin/torchkeeper.exe", *arguments, expect=expect, **variables)


def install_from(wine, clone, expect=0):
    """Through a file, because under Wine the service would inherit a pipe and keep it open."""
    status = wine.call("cmd", "/c", clone / "installers/install.cmd", ">", r"C:\said.txt", "2>&1")
    said = (wine.drive / "said.txt").read_text(encoding="cp1252")
    assert status == expect, said
    return said


def checks(wine, app):
    return json.loads(torchkeeper(wine, "history", app, "--json"))["checks"]


def rules(check):
    return [finding["rule"] for finding in check["findings"]]


def wait_for_check(wine, app, condition):
    return wait_until(lambda: [check for check in checks(wine, app)[-1:] if condition(check)], "a check", 400)[0]


def assert_installed(wine):
    wait_until(wine.shows_tray_icon, "the tray icon")
    lasting = [line for line in wine.ours().values() if "service-child" not in line]
    assert all("pythonw.exe" in line for line in lasting), lasting  # so there is no console window
    assert wine.user_path() == ("REG_EXPAND_SZ", f"{LONG_PATH};{wine.path(wine.program / 'bin')}")
    assert [path.name for path in (wine.program / "bin").iterdir()] == ["torchkeeper.exe"]
    assert list(wine.drive.glob("users/*/AppData/**/Start Menu/Programs/torchkeeper.lnk"))
    assert r"CurrentVersion\Uninstall\torchkeeper]" in wine.registry()
    assert r"Classes\torchkeeper\shell\open\command]" in wine.registry()


def assert_uninstalled(wine):
    wait_until(lambda: not wine.program.exists() and not wine.ours(), "the uninstaller to finish")
    assert "torchkeeper" not in wine.registry()
    assert wine.user_path() == ("REG_EXPAND_SZ", LONG_PATH)
    assert not list(wine.drive.glob("users/**/torchkeeper.lnk"))
    assert not wine.shows_tray_icon()


def assert_self_contained(wine):
    runtime = wine.program / "runtime"
    binaries = [*runtime.glob("*.exe"), *runtime.rglob("*.dll"), *runtime.rglob("*.pyd")]
    needed = set(re.findall(r"dll name: (\S+)\.dll", run("objdump", "-p", *binaries).lower()))
    lacking = needed - {path.stem.lower() for path in binaries}
    assert [name for name in lacking if not re.fullmatch(PART_OF_WINDOWS, name)] == []

    for folder in (wine.drive / "trap", wine.local.parent / "Roaming/Python/Python311/site-packages"):
        folder.mkdir(parents=True)
        (folder / "click.py").write_text("raise SystemExit('the wrong click')")
    wine.run(runtime / "python.exe", "-m", "torchkeeper", "--version", PYTHONPATH=r"C:\trap", PYTHONHOME=r"C:\trap")

    notices = (wine.program / "THIRD-PARTY-NOTICES.txt").read_text(encoding="utf-8")
    for words in ("PYTHON SOFTWARE FOUNDATION LICENSE", "GNU LESSER GENERAL PUBLIC LICENSE", "NVIDIA Corporation"):
        assert words in notices


def test_the_start_menu_opens_the_window_and_an_uninstall_closes_it(wine, setup_exe, tab):
    assert wine.call(shutil.copy(setup_exe, wine.drive / "setup.exe"), "/S", "/NOSTART") == 0
    # Wine cannot follow a shortcut to a path with an Ł, so its command is run instead.
    (shortcut,) = wine.drive.glob("users/*/AppData/**/Start Menu/Programs/torchkeeper.lnk")
    arguments = "-I -m torchkeeper open"
    assert arguments.encode("utf-16-le") in shortcut.read_bytes()
    assert wine.call(wine.program / "runtime/pythonw.exe", *arguments.split()) == 0
    tab.open(wine.page_for_the_browser().as_uri()).sees("Welcome")
    wait_until(wine.shows_tray_icon, "the tray icon")
    tab.click("Settings", "Do not start at login")
    tab.sees("does not start")
    tab.inspect("from-setup-exe")
    wine.call(wine.program / "uninstall.exe", "/S", "/PURGE")
    assert_uninstalled(wine)
    assert not wine.data.exists(), list(wine.data.rglob("*"))


def test_setup_exe_from_a_silent_install_to_the_uninstall(wine, setup_exe, index, tmp_path):
    setup = wine.drive / "setup.exe"
    shutil.copy(setup_exe, setup)
    assert wine.call(setup, "/S") == 0
    assert_installed(wine)
    assert_self_contained(wine)
    assert "torchkeeper starts at login" in torchkeeper(wine, "autostart")

    app = wine.drive / "R&D %OS% Łódź"
    python = wine.add_python(app / "python_embeded", "torch==2.13.0", "numpy")
    site = python.parent / "Lib/site-packages"
    torchkeeper(wine, "watch", app)
    first = wait_for_check(wine, app, lambda check: check["benchmark"])
    assert first["prefix"] == wine.path(python.parent)
    assert (first["torch"]["version"], rules(first)) == ("2.13.0+cpu", [])

    wine.uv_install(site, "--no-deps", wheels.torchvision(tmp_path, "0.20.0", "2.5.0", works=False))
    wait_for_check(wine, app, lambda check: "companion-mismatch" in rules(check))
    broken = snapshot(site / "torchvision")

    wheels.torchvision(index.folder, "0.28.0", "2.13.0")
    (wine.data / "settings.toml").write_text(settings := f'torch_index = "{index.url}"\n')
    (python.parent / "pip.ini").write_text(f"[global]\nindex-url = {index.url}\n")
    torchkeeper(wine, "fix", app, "companion-mismatch", "--choice", "2", "--yes")
    assert any(request.endswith(".whl") for request in index.requests)  # fetched by the bundled pip
    wine.run(python, "-B", "-c", "import torchvision.ops")
    torchkeeper(wine, "undo", app, "--yes")
    assert snapshot(site / "torchvision") == broken

    torchkeeper(wine, "autostart", "off")
    before = wine.ours()
    assert wine.call(setup, "/S") == 0
    assert_installed(wine)
    assert not before.keys() & wine.ours().keys()
    assert first in checks(wine, app)
    assert (wine.data / "settings.toml").read_text() == settings
    assert "does not start at login" in torchkeeper(wine, "autostart")

    torchkeeper(wine, "autostart", "on")
    wine.call("reg", "add", r"HKCU\Software\Classes\AppUserModelId\torchkeeper", "/f")  # as a toast would
    wine.call(wine.program / "uninstall.exe", "/S", "/PURGE")
    assert_uninstalled(wine)
    assert not list(app.rglob("*torchkeeper*"))
    assert wine.run(python, "-c", "import torch; print(int(torch.ones(3).sum()))") == "3\n"
    assert not wine.data.exists(), list(wine.data.rglob("*"))


def assert_a_link_reaches_the_tray(wine):
    """Through ShellExecute, as from a toast. Wine knows only the machine's schemes, so ours is copied there."""
    wine.run("reg", "copy", r"HKCU\Software\Classes\torchkeeper", r"HKLM\Software\Classes\torchkeeper", "/s", "/f")
    (wine.drive / "click.py").write_text(CLICK)
    assert wine.run(wine.program / "runtime/python.exe", wine.drive / "click.py") == "logs\n"


def assert_it_builds_amds_source_package(wine, index):
    """Its Python ignores PYTHONPATH, on which pip's isolated builds rely."""
    publish_rocm(index.folder / "whl-next")
    (wine.drive / "build.py").write_text(BUILD)
    arguments = wine.program / "runtime/python.exe", wine.drive / "build.py", f"{index.url}/whl-next/"
    assert wine.run(*arguments, BUILT=r"C:\built") == "rocm-10.0.0-py3-none-any.whl\n"


def test_setup_exe_upgrades_the_release_and_keeps_all_that_was_stored(wine, setup_exe, index, tmp_path):
    builder = release.export(tmp_path / "release") / "installers/build_setup_exe.py"
    run(sys.executable, builder, "--output", wine.drive / "old", env=REAL_VARIABLES)
    assert wine.call(next((wine.drive / "old").glob("*setup.exe")), "/S") == 0
    python = wine.add_python(wine.drive / "ComfyUI é/python_embeded")
    app, site = python.parent.parent, python.parent / "Lib/site-packages"
    command = partial(torchkeeper, wine)

    def update_torch(version, **knobs):
        wine.uv_install(site, "--no-deps", wheels.torch(tmp_path, version, script=False, **knobs))

    update_torch("2.13.0+cpu")
    history = upgrading.use_the_release(command, app)
    assert wine.call(shutil.copy(setup_exe, wine.drive / "setup.exe"), "/S") == 0
    assert_installed(wine)
    upgrading.assert_nothing_is_lost(
        command, app, history, lambda code: wine.run(python, "-c", code).strip(), update_torch
    )
    assert_a_link_reaches_the_tray(wine)
    assert_it_builds_amds_source_package(wine, index)


def test_setup_exe_obeys_its_flags_and_uninstalls_even_when_damaged(wine, setup_exe):
    setup = wine.drive / "setup.exe"
    shutil.copy(setup_exe, setup)
    assert wine.call(setup, "/S", r"/D=C:\users") == 1
    (reason,) = wine.drive.glob("users/**/torchkeeper-setup-error.txt")
    assert "history and settings are kept in" in reason.read_text(encoding="utf-16")

    wine.program = wine.drive / "elsewhere"
    assert wine.call(setup, "/S", "/NOSTART", "/NOAUTOSTART", "/NOPATH", r"/D=C:\elsewhere") == 0
    assert not wine.ours()
    assert "does not start at login" in torchkeeper(wine, "autostart")
    assert wine.user_path() == ("REG_EXPAND_SZ", LONG_PATH)

    (wine.program / "runtime/python.exe").unlink()  # as a virus scanner might
    wine.call(wine.program / "uninstall.exe", "/S")
    assert_uninstalled(wine)
    assert wine.data.exists()


def test_install_cmd_from_a_clone(wine):
    clone = copy_checkout(wine.drive / "my clone")
    assert "winget install" in install_from(wine, clone, expect=2)

    python = wine.add_python(wine.drive / "Python311")
    wine.download_wheels(wine.drive / "wheels", clone / "pyproject.toml")
    wine.variables |= {"PYTHON": wine.path(python), "PIP_NO_INDEX": "1", "PIP_FIND_LINKS": r"C:\wheels"}
    wine.variables["PIP_COMPILE"] = "0"
    assert "Installed torchkeeper" in install_from(wine, clone)
    assert wine.page_for_the_browser().exists()
    assert_installed(wine)

    bad = break_the_service(copy_checkout(wine.drive / "bad", "98.0"))
    assert "still in place" in install_from(wine, bad, expect=1)
    assert "98.0" not in torchkeeper(wine, "--version")
    assert_installed(wine)

    (quiet,) = re.findall(r'"QuietUninstallString"="(.*)"', wine.registry())
    words = re.findall(r'"([^"]*)"|(\S+)', re.sub(r"\\(.)", r"\1", quiet))
    wine.run(*("".join(word) for word in words))
    assert_uninstalled(wine)
    assert (wine.data / "history.sqlite").exists()
