"""Who is running."""

import ctypes
import os
import sys
from ctypes import wintypes
from pathlib import Path

from ..program import Process, Runtime, SetupError

assert sys.platform == "win32"

_QUERY_LIMITED_INFORMATION = 0x1000
_ALREADY_EXISTS = 183
_kernel32 = ctypes.WinDLL("kernel32", use_last_error=True)
_kernel32.OpenProcess.restype = wintypes.HANDLE


def _pids() -> list[int]:
    pids = (wintypes.DWORD * 65536)()
    size = wintypes.DWORD()
    _kernel32.K32EnumProcesses(pids, ctypes.sizeof(pids), ctypes.byref(size))
    return list(pids[: size.value // ctypes.sizeof(wintypes.DWORD)])


def _executable(pid: int) -> Path | None:
    handle = wintypes.HANDLE(_kernel32.OpenProcess(_QUERY_LIMITED_INFORMATION, False, pid))
    if not handle:
        return None
    name = ctypes.create_unicode_buffer(32768)
    size = wintypes.DWORD(32768)
    is_known = _kernel32.QueryFullProcessImageNameW(handle, 0, name, ctypes.byref(size))
    _kernel32.CloseHandle(handle)
    return Path(name.value) if is_known else None


def running_from(runtime: Runtime) -> list[Process]:
    folders = (runtime.python.parent, Path(os.path.realpath(runtime.python.parent)))
    found = []
    for pid in _pids():
        path = _executable(pid)
        if pid != os.getpid() and path and path.parent in folders:
            found.append(Process(pid, is_background=path.name.lower() == "pythonw.exe"))
    return found


def be_the_only_setup() -> None:
    """Until this process ends."""
    _kernel32.CreateMutexW(None, False, "torchkeeper-setup")
    if ctypes.get_last_error() == _ALREADY_EXISTS:
        raise SetupError("Another torchkeeper installer is running.")
