"""Ending the service and the tray, so that their files can be moved."""

import os
import signal
import time
from contextlib import suppress

from .host import processes
from .program import Process, Program, SetupError

_ROUNDS, _PATIENCE_S = 3, 4


def _lingering(program: Program) -> list[Process]:
    deadline = time.monotonic() + _PATIENCE_S
    while (found := processes.running_from(program.runtime)) and time.monotonic() < deadline:
        time.sleep(0.1)
    return found


def _ask_to_stop(program: Program) -> None:
    # The installed runtime may be broken, as a venv is when its Python has been removed.
    for runtime in (program.runtime, program.staged):
        with suppress(SetupError):
            runtime.torchkeeper("stop")
            return


def stop_everything(program: Program) -> None:
    """A tray that stays is ended. A command is not, because it may be in the middle of a fix."""
    for _ in range(_ROUNDS):  # a tray that was just starting brings the service back
        _ask_to_stop(program)
        lingering = _lingering(program)
        if not lingering:
            return
        for process in lingering:
            if process.is_tray:
                with suppress(OSError):
                    os.kill(process.pid, signal.SIGTERM)
    numbers = ", ".join(str(process.pid) for process in lingering)
    raise SetupError(f"torchkeeper is still at work (process {numbers}). Let that finish, then try again.")
