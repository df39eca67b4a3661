import os
import secrets
import shutil
import subprocess
import sys
import time

import pytest

from torchkeeper.errors import TorchkeeperError
from torchkeeper.system import autostart, paths, registry

linux = pytest.mark.skipif(sys.platform == "win32", reason="XDG autostart and systemd are Linux's")
windows = pytest.mark.skipif(sys.platform != "win32", reason="the Run key is Windows'")
AWKWARD_FOLDERS = ["my apps 100% Zoë %h", 'it\'s "$HOME" `a\\b`']


def write_script(path, body):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"#!/bin/sh\n{body}\n")
    path.chmod(0o755)
    return path


@pytest.fixture(autouse=True)
def scratch_login(tmp_path, monkeypatch):
    """Scratch places for the entries, and on Linux a systemctl that finds no user systemd."""
    if sys.platform != "win32":
        monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path / "config"))
        monkeypatch.setenv("PATH", f"{write_script(tmp_path / 'bin/systemctl', 'exit 1').parent}:{os.environ['PATH']}")
        yield
        return
    import winreg

    keys = {name: rf"Software\torchkeeper-test-{secrets.token_hex(8)}" for name in ("RUN_KEY", "APPROVAL_KEY")}
    for name, key in keys.items():
        winreg.CreateKey(winreg.HKEY_CURRENT_USER, key).Close()
        monkeypatch.setattr(autostart, name, key)
    yield
    for key in keys.values():
        winreg.DeleteKey(winreg.HKEY_CURRENT_USER, key)


def test_turning_it_on_and_off_can_be_repeated():
    assert not autostart.is_enabled()
    for switch, expected in [(autostart.enable, True)] * 2 + [(autostart.disable, False)] * 2:
        switch()
        assert autostart.is_enabled() is expected


@windows
def test_the_run_key_starts_the_tray_without_a_console():
    autostart.enable()
    command = registry.values("HKEY_CURRENT_USER", autostart.RUN_KEY)["torchkeeper"]
    assert command.startswith('"') and command.endswith('\\pythonw.exe" -m torchkeeper_tray')


@windows
def test_an_entry_turned_off_in_task_manager_is_off_until_enabled_again():
    import winreg

    autostart.enable()
    with winreg.CreateKey(winreg.HKEY_CURRENT_USER, autostart.APPROVAL_KEY) as key:
        winreg.SetValueEx(key, "torchkeeper", 0, winreg.REG_BINARY, b"\x03" + bytes(11))
    assert not autostart.is_enabled()
    autostart.enable()
    assert autostart.is_enabled()


@linux
def test_an_entry_turned_off_in_the_desktops_settings_is_off():
    autostart.enable()
    autostart.entry_file().write_text(autostart.entry_text() + "Hidden=true\n")
    assert not autostart.is_enabled()


@linux
def test_without_systemd_there_is_only_the_desktop_entry(tmp_path):
    autostart.enable()
    assert [path for path in (tmp_path / "config").rglob("*") if path.is_file()] == [autostart.entry_file()]


@linux
def test_with_systemd_the_unit_is_enabled_and_later_removed(tmp_path):
    write_script(tmp_path / "bin/systemctl", "exit 0")
    autostart.enable()
    link = tmp_path / "config/systemd/user/default.target.wants/torchkeeper.service"
    assert link.read_text() == autostart.unit_text()
    autostart.disable()
    assert not list((tmp_path / "config").rglob("torchkeeper*"))


@linux
def test_a_folder_that_cannot_be_written_is_explained(tmp_path):
    (tmp_path / "config").write_text("a file where the folder should be")
    with pytest.raises(TorchkeeperError, match="Cannot change what starts at login"):
        autostart.enable()


@pytest.mark.skipif(not shutil.which("systemd-analyze"), reason="needs systemd-analyze")
@pytest.mark.parametrize("folder", AWKWARD_FOLDERS)
def test_systemd_accepts_the_unit(folder, tmp_path, monkeypatch):
    monkeypatch.setattr(paths, "own_python", lambda: str(write_script(tmp_path / folder / "python", "")))
    monkeypatch.setenv("TORCHKEEPER_HOME", str(tmp_path / folder / "home"))
    monkeypatch.setenv("XDG_RUNTIME_DIR", str(tmp_path))
    unit = tmp_path / "torchkeeper.service"
    unit.write_text(autostart.unit_text(), encoding="utf-8")
    verdict = subprocess.run(["systemd-analyze", "--user", "verify", unit], capture_output=True, text=True)
    assert (verdict.returncode, verdict.stdout + verdict.stderr) == (0, "")


@pytest.mark.skipif(not shutil.which("gio"), reason="needs gio, from libglib2.0-bin")
@pytest.mark.parametrize("folder", AWKWARD_FOLDERS)
def test_the_desktop_entry_starts_the_tray_with_the_same_home(folder, tmp_path, monkeypatch):
    seen, home = tmp_path / "seen", tmp_path / folder / "home"
    script = f'printf "%s\\n" "$TORCHKEEPER_HOME" "$@" > {seen}.part && mv {seen}.part {seen}'
    monkeypatch.setattr(paths, "own_python", lambda: str(write_script(tmp_path / folder / "python", script)))
    monkeypatch.setenv("TORCHKEEPER_HOME", str(home))
    autostart.enable()
    subprocess.run(["gio", "launch", autostart.entry_file()], env={"PATH": os.environ["PATH"]}, check=True)
    deadline = time.monotonic() + 30
    while not seen.exists() and time.monotonic() < deadline:
        time.sleep(0.02)
    assert seen.read_text(encoding="utf-8").splitlines() == [str(home), "-m", "torchkeeper_tray"]
