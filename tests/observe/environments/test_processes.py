"""Real processes: which environment they belong to, and which of them are the app's work."""

import os
import shutil
import subprocess
import sys
import threading
from pathlib import Path

import psutil
import pytest

from tests.support import wheels
from tests.support.layouts import touch
from tests.support.running import idle_python, wait_until
from torchkeeper.model import Launch
from torchkeeper.observe.environments import activity, layout, locate, scan
from torchkeeper.system import processes

on_windows = pytest.mark.skipif(not wheels.WINDOWS, reason="Windows' own ways")


@on_windows
def test_the_python_behind_a_venvs_launcher_belongs_to_that_venv(make_venv, tmp_path):
    venv = make_venv()
    with idle_python(
        venv.python, first=f"import os; open({str(tmp_path / 'pid')!r}, 'w').write(str(os.getpid()))"
    ) as launcher:
        pid = int((tmp_path / "pid").read_text())
        assert pid != launcher.pid
        assert scan.of_running(processes.python_processes({pid})) == [venv.environment]


@on_windows
def test_another_python_that_a_venvs_python_starts_does_not(make_venv):
    venv, base = make_venv(), Path(sys.base_prefix, "python.exe")
    start = f"import subprocess; subprocess.Popen([{str(base)!r}, '-c', 'input()  # other'], stdin=subprocess.PIPE)"
    with idle_python(venv.python, first=start.replace("subprocess.Popen", "kept = subprocess.Popen")) as launcher:
        below = {child.pid for child in psutil.Process(launcher.pid).children(recursive=True)}
        (other,) = [each for each in processes.python_processes(below) if each.command[-1] == "input()  # other"]
        assert activity.interpreter_of(other) == base


@on_windows
def test_the_microsoft_stores_python_keeps_its_packages_elsewhere(home):
    package = "PythonSoftwareFoundation.Python.3.12_qbz5n2kfra8p0"
    site = home / "AppData/Local/Packages" / package / "LocalCache/local-packages/Python312/site-packages"
    for folder in (site, layout.user_site("3.12")):
        touch(folder, "torch/version.py")
    (found,) = [each for each in locate.user_environments() if "Store" in each.name]
    assert (found.site_packages, found.python.parts[-3:]) == (site, ("WindowsApps", package, "python.exe"))
    assert locate.locate(site) == found
    assert layout.search_path(found, Launch())[0] == [], "the other Python's torch does not shadow it"


@pytest.mark.skipif(wheels.WINDOWS, reason="under Wine, uv.exe needs a stand-in DLL")
def test_python_m_uv_outside_a_venv_is_seen_to_install_there(index, make_venv, tmp_path):
    import uv

    prefix, version = tmp_path / "portable", f"python3.{sys.version_info.minor}"
    library = Path(os.__file__).parent
    (prefix / "lib" / version / "site-packages").mkdir(parents=True)
    for entry in (entry for entry in library.iterdir() if entry.name not in ("site-packages", "EXTERNALLY-MANAGED")):
        (prefix / "lib" / version / entry.name).symlink_to(entry)
    (prefix / "bin").mkdir()
    shutil.copy(os.path.realpath(sys.executable), prefix / "bin/python")
    (prefix / "bin/uv").symlink_to(uv.find_uv_bin())
    environment, other = locate.locate(prefix), make_venv().environment
    shutil.copytree(Path(uv.__file__).parent, environment.site_packages / "uv")
    wheels.wheel(index.folder, "slow", "1.0")
    downloading, over = threading.Event(), threading.Event()
    index.on_download = lambda name: (downloading.set(), over.wait(60))
    command = [environment.python, "-m", "uv", "pip", "install", "-q", "--no-config", "--index-url", index.url, "slow"]
    with subprocess.Popen(command):
        try:
            assert downloading.wait(60)
            running = processes.python_processes()
            assert (len(activity.installers(environment, running)), activity.installers(other, running)) == (1, [])
        finally:
            over.set()
    assert (environment.site_packages / "slow").is_dir()


@pytest.mark.skipif(wheels.WINDOWS, reason="Wine does not tell another process's name")
def test_the_browser_that_an_app_opens_is_not_its_work(tmp_path):
    for name in ("firefox", "ffmpeg"):
        (tmp_path / name).write_text("#!/bin/sh\ncat\nexit\n")
        (tmp_path / name).chmod(0o755)
    start = (
        f"import subprocess as s; kept = [s.Popen({str(tmp_path)!r} + n, stdin=-1) for n in ('/firefox', '/ffmpeg')]"
    )
    with idle_python(sys.executable, first=start) as app:
        wait_until(lambda: len(psutil.Process(app.pid).children(recursive=True)) == 4)
        work = processes.with_children({app.pid}) - {app.pid}
        assert "firefox" not in [psutil.Process(pid).name() for pid in work]
        assert len(work) == 2
