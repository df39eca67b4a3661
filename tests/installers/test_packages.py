"""pip and pipx, from a wheel and from a git URL."""

import importlib.util
import json
import sys
import venv
from pathlib import Path

import psutil
import pytest

from tests.installers.clones import need, run
from torchkeeper.protocol import transport

pytestmark = pytest.mark.xdist_group("wheelhouse")  # each worker would download its own
SCRIPTS = "Scripts" if sys.platform == "win32" else "bin"
PIP = (sys.executable, "-m", "pip")


def wheel(clone, folder):
    run(*PIP, "wheel", "--no-deps", "--wheel-dir", folder, clone)
    return next(folder.glob("torchkeeper-*-py3-none-any.whl"))


def git_url(clone, folder):
    need("git")
    git = ("git", "-c", "user.name=test", "-c", "user.email=test@example.invalid", "--git-dir", folder)
    run("git", "init", "--bare", folder)
    run(*git, "--work-tree", clone, "add", ".", cwd=clone)
    run(*git, "--work-tree", clone, "commit", "-m", "Everything", cwd=clone)
    return f"git+{folder.as_uri()}"


def with_pip(source, folder, monkeypatch):
    """Returns the venv and the folder of the commands."""
    venv.create(folder)
    run(*PIP, "--python", folder, "install", source)
    return folder, folder / SCRIPTS


def with_pipx(source, folder, monkeypatch):
    has_module = importlib.util.find_spec("pipx")
    if not has_module:
        need("pipx")
    for name in ("HOME", "BIN_DIR", "MAN_DIR"):
        monkeypatch.setenv(f"PIPX_{name}", str(folder / name.lower()))
    monkeypatch.setenv("PIPX_DEFAULT_BACKEND", "pip")
    pipx = [sys.executable, "-m", "pipx"] if has_module else ["pipx"]
    run(*pipx, "install", "--python", sys.executable, source)
    return folder / "home/venvs/torchkeeper", folder / "bin_dir"


def files_under(folder):
    return {path.relative_to(folder) for path in folder.rglob("*") if path.is_file() and path.suffix != ".pyc"}


@pytest.mark.parametrize(
    ("install", "source"),
    [
        (with_pip, wheel),
        pytest.param(with_pipx, git_url, marks=pytest.mark.large),
        pytest.param(with_pip, git_url, marks=pytest.mark.large),
        pytest.param(with_pipx, wheel, marks=pytest.mark.large),
    ],
)
def test_it_works_outside_the_checkout_and_brings_no_torch(
    install, source, clone, offline_pip, cpu_venv, tmp_path, monkeypatch, tab
):
    monkeypatch.chdir(tmp_path)
    prefix, commands = install(source(clone, tmp_path / "source"), tmp_path / "installed", monkeypatch)

    site = next(prefix.rglob("site-packages"))
    for package in (Path("service/torchkeeper"), Path("tray/torchkeeper_tray"), Path("tray/torchkeeper_window")):
        assert files_under(site / package.name) == files_under(clone / package)
    assert not [path.name for path in site.glob("torch*") if not path.name.startswith("torchkeeper")]

    torchkeeper = commands / "torchkeeper"
    (checked,) = json.loads(run(torchkeeper, "check", cpu_venv, "--json"))["environments"]
    assert checked["torch"]["version"] == "2.13.0+cpu"
    run(torchkeeper, "report", cpu_venv, "--html", "page.html")
    assert "2.13.0+cpu" in Path("page.html").read_text(encoding="utf-8")
    run(commands / "torchkeeper-tray", "--help")
    run(torchkeeper, "watch", cpu_venv)
    tab.open(run(torchkeeper, "open", "--no-browser").strip()).click("Details", "Speed")
    tab.sees("The speed test on")
    tab.inspect("from-the-wheel")
    assert str(prefix) in psutil.Process(transport.contact_of("window")["pid"]).cmdline()[0]
