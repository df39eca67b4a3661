"""Uninstalling. Watched environments keep working, whether or not their restore points and hooks go too."""

import os
import sys
from contextlib import suppress
from pathlib import Path

from .host import host, processes
from .program import WINDOWS, Program, SetupError
from .stopping import stop_everything

_QUESTION = """Also remove restore points, backups, guards, default variables, history and settings?
Your PyTorch installs keep working either way, but a fix that set a variable stops applying. [y/N] """


def _ask_about_purge() -> bool:
    if not (sys.stdin and sys.stdin.isatty() and sys.stdout.isatty()):
        return False
    try:
        return input(_QUESTION).strip().lower() in ("y", "yes")
    except EOFError:
        return False


def uninstall(program: Program, purge: bool | None) -> None:
    """With `purge` None, asks where there is a terminal, and otherwise keeps the data."""
    if not program.marker.exists():
        raise SetupError(f"torchkeeper is not installed in {program.folder}.")
    processes.be_the_only_setup()
    if purge is None:
        purge = _ask_about_purge()
    stop_everything(program)
    if purge:
        try:
            print(program.runtime.torchkeeper("purge", "--yes"))  # it names the defaults that went or stay
        except SetupError as error:
            raise SetupError(f"{error}\ntorchkeeper is still installed. Try again, or keep the data.") from error
    with suppress(SetupError):  # `unregister` does without a runtime that no longer runs
        program.runtime.torchkeeper("autostart", "off")
    host.unregister(program)
    os.chdir(program.folder.parent)
    program.staged.remove()
    program.previous.remove()
    if not (WINDOWS and Path(sys.executable).is_relative_to(program.folder)):  # then uninstall.exe deletes it
        program.runtime.remove()
        program.release()
    print("torchkeeper is uninstalled.")
    if not purge and host.data_folder().exists():
        print(f"History and settings stay in {host.data_folder()}, and restore points in their environments.")
