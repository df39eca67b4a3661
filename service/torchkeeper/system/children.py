"""Child processes that show no window or error dialog, and that never outlive their parent."""

import contextlib
import ctypes
import os
import signal
import subprocess
import sys
import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

Output = int | IO[Any]
ENDED_FROM_OUTSIDE = (1, 15) if sys.platform == "win32" else (-9, -15)  # exit statuses

if sys.platform == "win32":
    _kernel32 = ctypes.WinDLL("kernel32", use_last_error=True)
    _kernel32.CreateJobObjectW.restype = ctypes.c_void_p
    _NO_ERROR_DIALOGS = 0x0001 | 0x0002 | 0x8000
    _EXTENDED_LIMITS, _KILL_ON_JOB_CLOSE = 9, 0x2000

    @contextmanager
    def _tied(command: Sequence[str], may_linger: bool, **options: Any) -> Iterator[subprocess.Popen[bytes]]:
        _kernel32.SetErrorMode(_NO_ERROR_DIALOGS)  # children inherit it
        job = ctypes.c_void_p(_kernel32.CreateJobObjectW(None, None))
        limits = (ctypes.c_uint32 * 36)()  # JOBOBJECT_EXTENDED_LIMIT_INFORMATION; LimitFlags is at byte 16
        limits[4] = _KILL_ON_JOB_CLOSE
        _kernel32.SetInformationJobObject(job, _EXTENDED_LIMITS, limits, ctypes.sizeof(limits))
        try:
            process = subprocess.Popen(command, creationflags=subprocess.CREATE_NO_WINDOW, **options)
            _kernel32.AssignProcessToJobObject(job, ctypes.c_void_p(int(vars(process)["_handle"])))
            try:
                yield process
            finally:
                process.kill()
                process.wait()
        finally:
            _kernel32.CloseHandle(job)

    _DETACHED: dict[str, Any] = {"creationflags": subprocess.DETACHED_PROCESS | subprocess.CREATE_NEW_PROCESS_GROUP}

else:
    # However this process ends, its end of the pipe closes, and the shell then ends the child's whole group.
    _WATCHDOG = ("/bin/sh", "-c", 'read -r nothing; kill -s KILL -- "-$0"')

    @contextmanager
    def _tied(command: Sequence[str], may_linger: bool, **options: Any) -> Iterator[subprocess.Popen[bytes]]:
        process = subprocess.Popen(command, start_new_session=True, **options)
        quiet = subprocess.DEVNULL
        try:
            watching = [*_WATCHDOG, str(process.pid)]
            with subprocess.Popen(
                watching, stdin=subprocess.PIPE, stdout=quiet, stderr=quiet, cwd="/", env={}, start_new_session=True
            ) as watchdog:
                try:
                    yield process
                finally:
                    watchdog.kill()
        finally:
            with contextlib.suppress(ProcessLookupError, PermissionError):
                os.killpg(process.pid, signal.SIGKILL)
            reaper = threading.Thread(target=process.wait, daemon=True)
            reaper.start()
            reaper.join(0 if may_linger else 10)  # a process stuck in a driver cannot be killed

    _DETACHED: dict[str, Any] = {"start_new_session": True}


@contextmanager
def child(
    command: Sequence[str],
    *,
    output: Output,
    env: Mapping[str, str] | None = None,
    cwd: Path | None = None,
    may_linger: bool = False,
) -> Iterator[subprocess.Popen[bytes]]:
    """Starts a process; it and all it started end with the block. Both its streams go to `output`.

    `may_linger` spares the wait for a driver to let go of it, except on Windows, where it holds its files until then.
    """
    streams = {"stdin": subprocess.DEVNULL, "stdout": output, "stderr": subprocess.STDOUT}
    with _tied(command, may_linger, env=env, cwd=cwd, **streams) as process:
        yield process


def start_detached(command: Sequence[str], cwd: Path) -> subprocess.Popen[bytes]:
    """Starts a process that outlives this one and its terminal."""
    quiet = subprocess.DEVNULL
    return subprocess.Popen(command, stdin=quiet, stdout=quiet, stderr=quiet, cwd=cwd, **_DETACHED)


def describe_exit(status: int) -> str:
    if status < 0:
        return (signal.strsignal(-status) or f"signal {-status}").lower()
    if status == 0xC0000005:
        return "access violation"
    return f"exit code {status:#x}" if status > 255 else f"exit code {status}"
