"""install.sh and its uninstaller, in a scratch home whose name has a space and accents."""

import contextlib
import json
import os
import pty
import shutil
import subprocess
import sys

import psutil
import pytest

from tests.installers import upgrading
from tests.installers.clones import CHECKOUT, REAL_VARIABLES, break_the_service, copy_checkout, need, run
from tests.promises import release
from tests.support import wheels
from tests.support.environments import Venv
from tests.support.running import cli, wait_until
from torchkeeper.protocol import client, transport
from torchkeeper.system import autostart, paths

pytestmark = pytest.mark.xdist_group("wheelhouse")  # each worker would download its own
BASHRC = "# mine\nalias ll='ls -l'\n"


def write_program(path, script):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"#!/bin/sh\n{script}\n")
    path.chmod(0o755)
    return path


class Account:
    def __init__(self, home):
        self.move_to(home)

    def move_to(self, home):
        self.home, self.program = home, home / ".local/lib/torchkeeper"
        home.mkdir(exist_ok=True)
        (home / ".bashrc").write_text(BASHRC)

    def install(self, clone, *flags, expect=0):
        return run(clone / "installers/install.sh", *flags, expect=expect)

    def torchkeeper(self, *arguments):
        """As typed into a new terminal."""
        return run("bash", "-c", '. ~/.bashrc; torchkeeper "$@"', "bash", *arguments)

    def uninstall_at_a_terminal(self, answer):
        keyboard, terminal = pty.openpty()
        os.write(keyboard, f"{answer}\n".encode())
        try:
            subprocess.run(
                [self.program / "uninstall.sh"], stdin=terminal, stdout=terminal, stderr=terminal, check=True
            )
            return os.read(keyboard, 65536).decode()
        finally:
            os.close(keyboard)
            os.close(terminal)

    def processes(self):
        everyone = psutil.process_iter(["cmdline"])
        return [each for each in everyone if (each.info["cmdline"] or [""])[0].startswith(str(self.program))]

    def traces(self):
        return sorted(str(path.relative_to(self.home)) for path in self.home.rglob("*torchkeeper*"))


@pytest.fixture
def account(home, tmp_path, monkeypatch):
    """Its systemctl is a stand-in that always succeeds."""
    need("bash")
    write_program(tmp_path / "stand-ins/systemctl", "exit 0")
    monkeypatch.setenv("PATH", f"{tmp_path / 'stand-ins'}:/usr/bin:/bin")
    monkeypatch.setenv("PYTHON", sys.executable)
    monkeypatch.setenv("SHELL", "/bin/bash")
    for name in ("DISPLAY", "WAYLAND_DISPLAY", "DBUS_SESSION_BUS_ADDRESS", "SUDO_USER", "ZDOTDIR"):
        monkeypatch.delenv(name, raising=False)
    account = Account(home)
    yield account
    for process in account.processes():
        with contextlib.suppress(psutil.Error):
            process.kill()


def service_pid():
    return transport.request("ping")["pid"]


def forget_all_but(app):
    """The installer's scan also finds this machine's real environments, which a purge must not reach."""
    for path in (*paths.home().glob("history.sqlite*"), paths.home() / "environments.json"):
        path.unlink()
    cli("watch", app, expect=0)


def test_install_upgrade_and_uninstall(account, clone, offline_pip, home, tmp_path):
    app = Venv(home / "ComfyUI/venv").install(wheels.torch(tmp_path / "wheels"))
    untouched = app.snapshot()

    said = account.install(clone)
    assert str(app.prefix) in said
    assert account.processes()[0].pid == service_pid()
    assert autostart.is_enabled()
    assert str(account.program / "runtime/bin/python") in autostart.unit_file().read_text()
    _, *lines = (home / ".local/share/applications/torchkeeper.desktop").read_text().splitlines()
    entry = dict(line.split("=", 1) for line in lines)
    assert run("sh", "-c", f"{entry['Exec']} --help").startswith("Usage: torchkeeper open")
    assert run("head", "-c4", entry["Icon"]).endswith("PNG")

    account.torchkeeper("check", app)
    account.torchkeeper("defaults", app, "OMP_NUM_THREADS=1", "--yes")
    account.torchkeeper("autostart", "off")
    history, settings = account.torchkeeper("history", app, "--json"), paths.settings_file().read_text()

    said = account.install(break_the_service(copy_checkout(tmp_path / "bad", "98.0")), expect=1)
    assert "The version you had is still in place" in said
    assert "98.0" not in account.torchkeeper("--version")
    assert json.loads(history)["checks"][0] in json.loads(account.torchkeeper("history", app, "--json"))["checks"]
    old_service = service_pid()

    assert "Upgraded to torchkeeper 99.0" in account.install(copy_checkout(tmp_path / "newer", "99.0"))
    assert account.torchkeeper("--version") == "torchkeeper 99.0\n"
    assert service_pid() != old_service
    assert not autostart.is_enabled()
    assert json.loads(history)["checks"][0] in json.loads(account.torchkeeper("history", app, "--json"))["checks"]
    assert paths.settings_file().read_text() == settings
    assert (home / ".bashrc").read_text().count("torchkeeper") == 1
    assert [path.name for path in account.program.glob("runtime*")] == ["runtime"]

    account.torchkeeper("autostart", "on")
    shutil.copytree(account.program, tmp_path / "kept", symlinks=True)
    assert "History and settings stay" in run(account.program / "uninstall.sh")
    assert not account.processes()
    assert not [trace for trace in account.traces() if not trace.startswith(("torchkeeper", "ComfyUI"))]
    assert (home / ".bashrc").read_text() == BASHRC
    assert app.run("import os, torch; print(os.environ['OMP_NUM_THREADS'])") == "1"

    (tmp_path / "kept").rename(account.program)  # quicker than installing again
    forget_all_but(app)
    assert "Also remove restore points" in account.uninstall_at_a_terminal("y")
    assert account.traces() == []
    assert app.snapshot() == untouched


@pytest.mark.large
def test_it_upgrades_the_release_and_keeps_all_that_was_stored(
    account, clone, offline_pip, home, tmp_path, monkeypatch
):
    app = Venv(home / "ComfyUI/venv").install(wheels.torch(tmp_path / "wheels"))
    old = release.export(tmp_path / "release")
    run(sys.executable, "-m", "pip", "wheel", "--wheel-dir", tmp_path / "its wheels", old, env=REAL_VARIABLES)
    monkeypatch.setenv("PIP_FIND_LINKS", f"{os.environ['PIP_FIND_LINKS']} {(tmp_path / 'its wheels').as_uri()}")
    account.install(old)
    history = upgrading.use_the_release(account.torchkeeper, app)
    account.install(clone)

    def update_torch(version, **knobs):
        app.reinstall(wheels.torch(tmp_path / "wheels", version, **knobs))

    upgrading.assert_nothing_is_lost(account.torchkeeper, app, history, app.run, update_torch)


def test_a_first_install_that_fails_leaves_nothing(account, tmp_path, offline_pip):
    broken = copy_checkout(tmp_path / "broken")
    (broken / "pyproject.toml").write_text("not TOML")

    said = account.install(broken, expect=1)

    assert "pip could not install torchkeeper" in said
    assert said.endswith("Nothing was installed.\n")
    assert account.traces() == ["torchkeeper"]  # the test's own settings


@pytest.fixture
def desktop(account, tmp_path, monkeypatch):
    from tests.desktop.xfce import LACKING, Xfce

    need("gio", *LACKING)
    desktop = Xfce(tmp_path / "desktop")
    try:
        desktop.log_in()
        desktop.start_panel()
        desktop.start_notifications()
        for name in ("DISPLAY", "DBUS_SESSION_BUS_ADDRESS"):
            monkeypatch.setenv(name, desktop.variables[name])
        yield desktop
    finally:
        desktop.close()


@pytest.mark.large
def test_the_tray_and_the_window_come_and_go_with_the_install(
    account, desktop, clone, offline_pip, monkeypatch, opened
):
    account.move_to(account.home / "it's 100% $mine")
    monkeypatch.setenv("HOME", str(account.home))
    account.install(clone)
    opened().sees("Welcome")
    desktop.menu_with("Quit")

    at_work = [account.home / ".local/bin/torchkeeper", "explain", "-"]
    with subprocess.Popen(at_work, stdin=subprocess.PIPE, stderr=subprocess.DEVNULL) as command:
        assert f"still at work (process {command.pid})" in account.install(clone, expect=1)
        assert command.poll() is None
    desktop.menu_with("Quit")

    account.torchkeeper("stop")
    wait_until(lambda: not account.processes(), "the tray to end")
    account.torchkeeper("start", "--no-tray")
    subprocess.run(["gio", "launch", account.home / ".local/share/applications/torchkeeper.desktop"], check=True)
    opened().sees("Welcome")
    desktop.menu_with("Quit")

    run(account.program / "uninstall.sh", "--keep-data")
    assert not account.processes()
    assert account.traces() == []


@pytest.mark.large
def test_uninstall_works_when_the_python_it_was_made_from_is_gone(account, clone, offline_pip, monkeypatch):
    account.install(clone, "--no-start", "--no-modify-path")
    assert not client.is_running()
    assert (account.home / ".bashrc").read_text() == BASHRC
    (account.program / "runtime/bin/python").unlink()
    monkeypatch.setenv("PATH", f"{os.path.dirname(sys.executable)}:{os.environ['PATH']}")

    assert "still installed" in run(account.program / "uninstall.sh", "--purge", expect=1)
    run(account.program / "uninstall.sh", "--keep-data")

    assert account.traces() == ["torchkeeper"]


@pytest.mark.parametrize(
    ("place", "complaint"),
    [(".local/bin/torchkeeper", "perhaps pipx or pip"), (".local/lib/torchkeeper/runtime/x", "it holds other files")],
)
def test_it_replaces_nothing_that_is_not_its_own(account, clone, place, complaint):
    foreign = write_program(account.home / place, "echo mine")

    assert complaint in account.install(clone, expect=1)
    assert run(foreign) == "mine\n"


def test_it_keeps_the_program_apart_from_the_data(account, clone, monkeypatch):
    monkeypatch.setenv("TORCHKEEPER_HOME", str(account.program))

    assert "history and settings are kept in" in account.install(clone, expect=1)


@pytest.mark.parametrize(
    ("manager", "python", "command"),
    [
        ("apt-get", 'case "$*" in *ensurepip*) exit 1 ;; -V) echo Python 3.12.3 ;; esac', "install python3.12-venv"),
        ("apt-get", "exit 1", "install python3 python3-venv"),
        ("dnf", "exit 1", "install python3.12"),
        ("pacman", "exit 1", "-S python"),
        ("zypper", "exit 1", "install python312"),
    ],
)
def test_a_missing_prerequisite_is_named_with_its_command(manager, python, command, home, tmp_path):
    folder = write_program(tmp_path / "programs" / manager, "exit 1").parent
    for name in ("dirname", "readlink"):
        (folder / name).symlink_to(shutil.which(name))
    variables = {"HOME": str(home), "PATH": str(folder), "PYTHON": str(write_program(folder / "python3", python))}

    said = run(CHECKOUT / "installers/install.sh", env=variables, expect=2)

    assert said.endswith(f"  sudo {manager} {command}\n")
    assert not (home / ".local").exists()
