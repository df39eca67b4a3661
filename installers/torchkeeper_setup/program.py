"""The folder that torchkeeper is installed in, and the Python runtimes inside it."""

import os
import shutil
import subprocess
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

NAME = "torchkeeper"
SUMMARY = "Watches your PyTorch installs"
WINDOWS = sys.platform == "win32"


class SetupError(Exception):
    """Its text is for the user."""


@dataclass(frozen=True)
class Process:
    pid: int
    is_background: bool  # the service, the tray or the window, rather than a command


def run(command: Sequence[str | Path], failure: str) -> str:
    """Returns the output. A failure is told with its last lines."""
    try:
        done = subprocess.run(command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
    except OSError as error:
        raise SetupError(f"{failure}: {error.strerror}.") from error
    output = done.stdout.decode(errors="replace").replace("\r\n", "\n").strip()
    if done.returncode:
        raise SetupError("\n  ".join([f"{failure}:", *output.splitlines()[-15:]]))
    return output


@dataclass(frozen=True)
class Runtime:
    """A venv, or the Python that setup.exe carries. It is only ever run through its interpreter, so it can be moved."""

    folder: Path

    @property
    def python(self) -> Path:
        if not WINDOWS:
            return self.folder / "bin" / "python"
        return self.folder / ("Scripts/python.exe" if (self.folder / "pyvenv.cfg").exists() else "python.exe")

    @property
    def icon(self) -> Path:
        return self.folder / f"{NAME}.{'ico' if WINDOWS else 'png'}"

    @property
    def setup(self) -> Path:
        return self.folder / Path(__file__).parent.name

    def run(self, *arguments: str | Path, failure: str) -> str:
        return run([self.python, "-I", "-X", "utf8", *arguments], failure)

    def torchkeeper(self, *arguments: str) -> str:
        return self.run("-m", NAME, *arguments, failure=f"`{NAME} {' '.join(arguments)}` failed")

    def version(self) -> str:
        """Raises SetupError unless the command line, the service, the tray and the window all import."""
        service = "torchkeeper.daemon.service, torchkeeper.daemon.child.main"
        clients = "torchkeeper.cli.console, torchkeeper_tray.menu, torchkeeper_window.main"
        code = f"import {service}, {clients}; print(torchkeeper.__version__)"
        return self.run("-c", code, failure=f"{NAME} does not run in {self.folder}").split()[-1]

    def starts_at_login(self) -> bool:
        code = "from torchkeeper.system import autostart; print(autostart.is_enabled())"
        return self.run("-c", code, failure="Cannot read what starts at login").endswith("True")

    def renew_guards(self) -> None:
        """The guards stand down unless they learn where this version's files are."""
        code = "from torchkeeper.workflows import guarding; guarding.renew_program_note()"
        self.run("-c", code, failure="Cannot tell the guards where torchkeeper is")

    def remove(self) -> None:
        shutil.rmtree(self.folder, ignore_errors=True)


class Program:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.marker = folder / ".torchkeeper-program"
        self.runtime = Runtime(folder / "runtime")
        self.staged = Runtime(folder / "runtime.new")
        self.previous = Runtime(folder / "runtime.old")

    def claim(self, data_folder: Path) -> None:
        """Makes the folder ours, unless uninstalling or purging could then delete the wrong thing."""
        mine, data = (Path(os.path.realpath(path)) for path in (self.folder, data_folder))
        if mine.is_relative_to(data) or data.is_relative_to(mine):
            raise SetupError(f"Cannot install into {self.folder}: history and settings are kept in {data_folder}.")
        if self.folder.exists() and any(self.folder.iterdir()) and not self.marker.exists():
            raise SetupError(f"Cannot install into {self.folder}: it holds other files.")
        self.folder.mkdir(parents=True, exist_ok=True)
        self.marker.touch()

    def release(self) -> None:
        """Leaves any file that the user has put there."""
        if any(runtime.folder.exists() for runtime in (self.runtime, self.staged, self.previous)):
            return
        self.marker.unlink(missing_ok=True)
        if not any(self.folder.iterdir()):
            self.folder.rmdir()
