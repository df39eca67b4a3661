"""An old and the current pip and uv, each started as `python -m` by the environment that it installs into."""

import compileall
import os
import subprocess
import sys
import zipfile
from pathlib import Path

import pip
import pytest
import uv

from tests.run import OLD_INSTALLERS
from tests.support import libraries, wheels
from tests.support.environments import link_or_copy
from tests.support.running import Ran
from torchkeeper.model import Plan
from torchkeeper.repair.fixes import guard
from torchkeeper.repair.transaction import executor

NAMES = ("old-pip", "pip", "uv")


def old_wheel(name):
    return next(OLD_INSTALLERS.glob(f"{name}-*.whl"), None) or pytest.skip("run tests/run.py first")


def unpack(name, folder):
    """Makes `folder` one from which that installer can be imported."""
    if name == "old-pip":
        if sys.version_info >= (3, 12):
            pytest.skip("pip 22.3.1 does not run on this Python")
        with zipfile.ZipFile(old_wheel("pip")) as wheel:
            wheel.extractall(folder)
        return compileall.compile_dir(folder, quiet=2)
    package = Path((pip if name == "pip" else uv).__file__).parent
    for file in package.rglob("*.*"):
        if file.suffix != ".pyc" or name == "pip":
            link_or_copy(file, folder / file.relative_to(package.parent))
    if name == "uv":
        link_or_copy(uv.find_uv_bin(), folder / "bin" / Path(uv.find_uv_bin()).name)
    if name == "uv" and wheels.WINE:
        (folder / "bin/bcryptprimitives.dll").write_bytes(libraries.bcryptprimitives())
    return None


def guard_on(venv):
    """Without the checks around it, which take longer than an install."""
    with executor.transaction(venv.environment) as transaction:
        transaction.apply(Plan("Turn the guard on", (), guard.plan(True, transaction)))
        transaction.commit()
    return venv


class Installer:
    """It sees only the wheels in `offer`."""

    def __init__(self, name, folder, venv, offer):
        self.name = name
        self.folder = folder
        self.venv = venv
        self.offer = offer
        self.module = ["-m", "uv", "pip"] if name == "uv" else ["-m", "pip"]
        (venv.site / "installer.pth").write_text(f"import sys; sys.path.append({str(folder)!a})\n")
        (venv.prefix / ".lock").touch()  # uv leaves one, whatever becomes of the install

    def variables(self):
        own = {name: value for name, value in os.environ.items() if not name.startswith(("PIP_", "UV_"))}
        quiet = {"PIP_CONFIG_FILE": os.devnull, "PIP_DISABLE_PIP_VERSION_CHECK": "1", "PYTHONIOENCODING": "utf-8"}
        # Without a PATH, pip does not run rustc and lsb_release to name them in its user agent.
        return own | quiet | {"UV_NO_CONFIG": "1", "UV_OFFLINE": "1"} | ({} if wheels.WINDOWS else {"PATH": os.devnull})

    def arguments(self, *words):
        return ["install", *map(os.fspath, words), "--no-index", "--find-links", self.offer.as_uri()]

    def run(self, *command, cwd=None, **variables):
        done = subprocess.run(
            list(map(os.fspath, command)),
            capture_output=True,
            stdin=subprocess.DEVNULL,
            cwd=cwd or self.venv.prefix.parent,
            env=self.variables() | variables,
        )
        ran = Ran(done.returncode, done.stdout.decode(errors="replace"), done.stderr.decode(errors="replace"))
        assert "Traceback" not in ran.err, ran.text
        return ran

    def install(self, *words, flags=(), **how):
        return self.run(self.venv.python, *flags, *self.module, *self.arguments(*words), **how)

    def script(self, path, *command):
        """Writes a script that runs a command in its working folder, as launchers and nodes do. Returns its path."""
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(f"import subprocess, sys\nsys.exit(subprocess.call({list(map(os.fspath, command))!a}))\n")
        return path

    def install_command(self, *words):
        return [self.venv.python, *self.module, *self.arguments(*words)]

    def version(self, name):
        found = [path.name for path in self.venv.site.glob(f"{name}-*.dist-info")]
        return found[0].removesuffix(".dist-info").partition("-")[2] if found else None
