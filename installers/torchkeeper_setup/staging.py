"""Putting a new runtime beside the installed one, which keeps running meanwhile."""

import os
import shutil
import sys
from pathlib import Path

from .program import Runtime, run


def from_clone(clone: Path, runtime: Runtime) -> None:
    print(f"Making a private venv with Python {sys.version.split()[0]}...")
    run([sys.executable, "-I", "-m", "venv", runtime.folder], "Could not make a venv")
    print("Installing torchkeeper and the packages it needs...")
    for name in ("PIP_TARGET", "PIP_PREFIX", "PIP_ROOT"):  # each would send the packages elsewhere
        os.environ.pop(name, None)
    options = ("--quiet", "--no-user", "--no-input", "--disable-pip-version-check")
    runtime.run("-m", "pip", "install", *options, clone, failure="pip could not install torchkeeper")
    copy_setup_into(runtime)
    runtime.run(runtime.setup / "draw_icon.py", runtime.icon, failure="Could not draw the icon")


def from_bundle(runtime: Runtime) -> None:
    """setup.exe unpacks its Python into a temporary folder and runs this there: Windows cannot move a running one."""
    print("Copying files...")
    shutil.copytree(Path(sys.executable).parent, runtime.folder, copy_function=shutil.copyfile)


def copy_setup_into(runtime: Runtime) -> None:
    """File by file, so that a read-only clone does not make a read-only copy."""
    package = Path(__file__).parent
    for source in package.rglob("*.py"):
        target = runtime.setup / source.relative_to(package)
        target.parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(source, target)
