"""These tests install from a scratch copy of the checkout, and need a package index for the dependencies."""

import os
import subprocess
import sys

import pytest

from tests.installers.clones import CHECKOUT, REAL_VARIABLES, copy_checkout, need, run
from torchkeeper.knowledge.tables import tomllib

# setup.exe is built on Linux and run under Wine; the workflow runs it on Windows.
collect_ignore_glob = ["test_linux*", "test_setup_exe*"] if sys.platform == "win32" else []


@pytest.fixture(scope="session")
def clone(tmp_path_factory):
    return copy_checkout(tmp_path_factory.mktemp("clone") / "my clöne")


@pytest.fixture(scope="session")
def wheelhouse(tmp_path_factory):
    """Downloaded once, so that each install is quick."""
    folder = tmp_path_factory.mktemp("wheelhouse")
    project = tomllib.loads((CHECKOUT / "pyproject.toml").read_text(encoding="utf-8"))
    wanted = [*project["project"]["dependencies"], *project["build-system"]["requires"]]
    command = [sys.executable, "-m", "pip", "wheel", "--quiet", "--retries=1", "--wheel-dir", folder, *wanted]
    done = subprocess.run(command, env=REAL_VARIABLES, capture_output=True, text=True, errors="replace")
    if done.returncode and "Retrying" in done.stderr:
        pytest.skip("needs a package index")
    assert done.returncode == 0, done.stderr
    return folder


@pytest.fixture
def offline_pip(wheelhouse, monkeypatch):
    for name in [name for name in os.environ if name.startswith("PIP_") or name == "PYTHONPATH"]:
        monkeypatch.delenv(name)
    settings = {"CONFIG_FILE": os.devnull, "NO_INDEX": "1", "FIND_LINKS": wheelhouse.as_uri(), "COMPILE": "0"}
    for name, value in settings.items():
        monkeypatch.setenv(f"PIP_{name}", value)


@pytest.fixture(scope="session")
def setup_exe(clone, tmp_path_factory):
    need("makensis", "micromamba")
    folder = tmp_path_factory.mktemp("dist")
    run(sys.executable, clone / "installers/build_setup_exe.py", "--output", folder, env=REAL_VARIABLES)
    (built,) = folder.glob("torchkeeper-*-setup.exe")
    return built
