"""The user's PATH. Edited here rather than in NSIS, whose strings would cut a long one short."""

import ctypes
import sys
import winreg
from contextlib import suppress
from pathlib import Path

assert sys.platform == "win32"

_EVERY_WINDOW = 0xFFFF
_SETTING_CHANGED = 0x1A
_ABORT_IF_HUNG = 2


def _read() -> tuple[str, int]:
    with suppress(FileNotFoundError), winreg.OpenKey(winreg.HKEY_CURRENT_USER, "Environment") as key:
        return winreg.QueryValueEx(key, "Path")
    return "", winreg.REG_EXPAND_SZ


def _write(value: str, kind: int) -> None:
    with winreg.CreateKey(winreg.HKEY_CURRENT_USER, "Environment") as key:
        if value:
            winreg.SetValueEx(key, "Path", 0, kind, value)
        else:
            winreg.DeleteValue(key, "Path")
    # Explorer then passes the new value to terminals opened from now on.
    window = ctypes.c_void_p(_EVERY_WINDOW)
    ctypes.windll.user32.SendMessageTimeoutW(window, _SETTING_CHANGED, None, "Environment", _ABORT_IF_HUNG, 1000, None)


def _names(entry: str, folder: Path) -> bool:
    return Path(winreg.ExpandEnvironmentStrings(entry).strip('"')) == folder


def add(folder: Path) -> bool:
    """False if it was there already."""
    value, kind = _read()
    if any(_names(entry, folder) for entry in value.split(";")):
        return False
    _write(f"{value};{folder}" if value else str(folder), kind)
    return True


def remove(folder: Path) -> None:
    value, kind = _read()
    rest = ";".join(entry for entry in value.split(";") if not _names(entry, folder))
    if rest != value:
        _write(rest, kind)
