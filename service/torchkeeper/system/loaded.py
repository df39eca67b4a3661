"""The libraries that another process has loaded. None are listed for one that is gone or not ours."""

import os
import sys
from pathlib import Path

if sys.platform == "win32":
    import ctypes
    from ctypes import wintypes

    _QUERY_AND_READ, _EVERY_KIND = 0x0400 | 0x0010, 3
    _kernel32 = ctypes.WinDLL("kernel32")
    _kernel32.OpenProcess.restype = wintypes.HANDLE

    def libraries(pid: int) -> list[str]:
        """From the loader's list. psutil would walk the whole address space, and stop all our threads meanwhile."""
        process = wintypes.HANDLE(_kernel32.OpenProcess(_QUERY_AND_READ, False, pid))
        if not process:
            return []
        modules = (wintypes.HMODULE * 4096)()
        used = wintypes.DWORD()
        name = ctypes.create_unicode_buffer(32768)
        try:
            _kernel32.K32EnumProcessModulesEx(process, modules, ctypes.sizeof(modules), ctypes.byref(used), _EVERY_KIND)
            return [
                name.value
                for module in modules[: used.value // ctypes.sizeof(wintypes.HMODULE)]
                if _kernel32.K32GetModuleFileNameExW(process, wintypes.HMODULE(module), name, len(name))
            ]
        finally:
            _kernel32.CloseHandle(process)

else:

    def libraries(pid: int) -> list[str]:
        """psutil would read smaps, which makes the kernel walk every page of a 20 GB process."""
        try:
            lines = os.fsdecode(Path(f"/proc/{pid}/maps").read_bytes()).splitlines()
        except OSError:
            return []
        return list({line[line.index("/") :] for line in lines if "/" in line})
