"""Scratch copies of the checkout, and running what is in them."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest

CHECKOUT = Path(__file__).parents[2]
REAL_VARIABLES = dict(os.environ)  # read before a test moves the home folder, where index settings and caches are
BREAKS_THE_SERVICE = """
def serve() -> None:
    from torchkeeper.store import database, migrations

    migrations.STEPS += (lambda connection: None,)
    database.FORMAT += 1
    database.run()
    raise SystemExit(1)
"""


def need(*programs):
    if lacking := [program for program in programs if not shutil.which(program)]:
        pytest.skip(f"needs {', '.join(lacking)}")


def run(*command, expect=0, **options):
    """Returns both streams as one text. There is no terminal."""
    streams = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    done = subprocess.run(list(map(os.fspath, command)), **{**streams, **options})
    output = done.stdout.decode(errors="replace").replace("\r\n", "\n")
    assert expect in (None, done.returncode), f"exit status {done.returncode}\n{output}"
    assert "Traceback (most recent" not in output, output
    return output


def copy_checkout(folder, version=None):
    for name in ("service", "tray", "installers"):
        shutil.copytree(CHECKOUT / name, folder / name, ignore=shutil.ignore_patterns("__pycache__"))
    for path in (CHECKOUT / "pyproject.toml", CHECKOUT / "README.md", *CHECKOUT.glob("LICEN[SC]E*")):
        shutil.copy(path, folder)
    if version:
        (folder / "service/torchkeeper/__init__.py").write_text(f'__version__ = "{version}"\n')
    return folder


def break_the_service(clone):
    """It still imports, so an installer finds out only when it starts it, and by then the history has a new format."""
    with (clone / "service/torchkeeper/daemon/service.py").open("a") as source:
        source.write(BREAKS_THE_SERVICE)
    return clone
