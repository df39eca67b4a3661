"""Sets up .venv and runs the tests: python3 tests/run.py [pytest's arguments]

With --setup-only it stops after installing. Any torch that .venv has already is kept, CPU or CUDA.
"""

import os
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
PYTHON = ROOT / ".venv" / ("Scripts/python.exe" if os.name == "nt" else "bin/python")
OLD_INSTALLERS = ROOT / ".venv" / "old-installers"  # for tests/payload/guard
INSTALLED_FOR = ROOT / ".venv" / "installed-for"  # pip runs again only when the project has moved or changed
TORCH = "torch==2.13.0" if sys.version_info < (3, 15) else "torch"  # 2.13 has no wheels for later Pythons


def run(*command):
    if status := subprocess.run(command, cwd=ROOT).returncode:
        sys.exit(status)


def install():
    if not PYTHON.exists():
        run(sys.executable, "-m", "venv", ROOT / ".venv")
    finding = "import importlib.util, sys; sys.exit(importlib.util.find_spec('torch') is None)"
    wanted = ["--editable", ".[test,lint]", "numpy"]
    if subprocess.run([PYTHON, "-c", finding]).returncode:
        wanted.append(TORCH)
    run(PYTHON, "-m", "pip", "install", "--quiet", *wanted)
    if not any(OLD_INSTALLERS.glob("uv-*.whl")):
        run(PYTHON, "-m", "pip", "download", "--quiet", "--dest", OLD_INSTALLERS, "pip==22.3.1", "uv==0.5.11")


def main(arguments):
    if sys.version_info < (3, 10):  # noqa: UP036
        sys.exit("torchkeeper needs Python 3.10 or later.")
    project = os.fsencode(ROOT) + (ROOT / "pyproject.toml").read_bytes()
    if not INSTALLED_FOR.exists() or INSTALLED_FOR.read_bytes() != project:
        install()
        INSTALLED_FOR.write_bytes(project)
    # pip does this for users. A probe writes no bytecode, so without it each one would compile itself.
    run(PYTHON, "-m", "compileall", "-q", "service", "tray")
    if arguments != ["--setup-only"]:
        run(PYTHON, "-m", "pytest", "-n", "5", "--dist", "loadgroup", *arguments)


if __name__ == "__main__":
    main(sys.argv[1:])
