"""Ending the service, the tray and the window, so that their files can be moved."""

import os
import signal
import time
from contextlib import suppress

from .host import processes
from .program import WINDOWS, Process, Program, SetupError

_ROUNDS = 3
_PATIENCE_S = 4


def _lingering(program: Program) -> list[Process]:
    deadline = time.monotonic() + _PATIENCE_S
    while (found := processes.running_from(program.runtime)) and time.monotonic() < deadline:
        time.sleep(0.1)
    return found


def _ask_to_stop(program: Program) -> bool:
    # The installed runtime may be broken, as a venv is when its Python has been removed.
    for runtime in (program.runtime, program.staged):
        with suppress(SetupError):
            runtime.torchkeeper("stop")
            return True
    return False


def stop_everything(program: Program) -> None:
    """Never cuts a fix short: a command is left to run, and so is a service that says it is busy."""
    for _ in range(_ROUNDS):  # a tray that was just starting brings the service back
        has_stopped = _ask_to_stop(program)
        lingering = _lingering(program)
        if not lingering:
            return
        for process in lingering:
            if process.is_background and (has_stopped or not WINDOWS):  # on Windows, SIGTERM kills outright
                with suppress(OSError):
                    os.kill(process.pid, signal.SIGTERM)
    numbers = ", ".join(str(process.pid) for process in lingering)
    raise SetupError(f"torchkeeper is still at work (process {numbers}). Let that finish, then try again.")
