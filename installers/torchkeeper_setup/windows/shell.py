"""The Start menu's folder, and shortcuts, through the shell's own interfaces."""

import ctypes
import sys
import uuid
from pathlib import Path

assert sys.platform == "win32"

_SHELL_LINK = "00021401-0000-0000-c000-000000000046"
_I_SHELL_LINK = "000214f9-0000-0000-c000-000000000046"
_I_PERSIST_FILE = "0000010b-0000-0000-c000-000000000046"
# Places in the interfaces' method tables.
_QUERY_INTERFACE = 0
_RELEASE = 2
_SAVE = 6
_SET_DESCRIPTION = 7
_SET_WORKING_DIRECTORY = 9
_SET_ARGUMENTS = 11
_SET_ICON_LOCATION = 17
_SET_PATH = 20
_IN_PROCESS = 1
_PROGRAMS_FOLDER = 2
_CREATE_FOLDER = 0x8000


def start_menu() -> Path:
    path = ctypes.create_unicode_buffer(260)
    ctypes.oledll.shell32.SHGetFolderPathW(None, _PROGRAMS_FOLDER | _CREATE_FOLDER, None, 0, path)
    return Path(path.value)


def _guid(text: str) -> bytes:
    return uuid.UUID(text).bytes_le


def _call(interface: ctypes.c_void_p, method: int, *arguments: object) -> None:
    table = ctypes.cast(interface, ctypes.POINTER(ctypes.POINTER(ctypes.c_void_p)))[0]
    kinds = [ctypes.c_wchar_p if isinstance(argument, str) else ctypes.c_void_p for argument in arguments]
    ctypes.WINFUNCTYPE(ctypes.HRESULT, ctypes.c_void_p, *kinds)(table[method])(interface, *arguments)


def write_shortcut(path: Path, target: Path, arguments: str, icon: Path, description: str) -> None:
    link = ctypes.c_void_p()
    file = ctypes.c_void_p()
    ctypes.oledll.ole32.CoInitialize(None)
    ctypes.oledll.ole32.CoCreateInstance(
        _guid(_SHELL_LINK), None, _IN_PROCESS, _guid(_I_SHELL_LINK), ctypes.byref(link)
    )
    _call(link, _SET_PATH, str(target))
    _call(link, _SET_ARGUMENTS, arguments)
    _call(link, _SET_WORKING_DIRECTORY, str(path.parent))  # not the program's folder, which could then not be deleted
    _call(link, _SET_ICON_LOCATION, str(icon), 0)
    _call(link, _SET_DESCRIPTION, description)
    _call(link, _QUERY_INTERFACE, _guid(_I_PERSIST_FILE), ctypes.byref(file))
    _call(file, _SAVE, str(path), 1)
    _call(file, _RELEASE)
    _call(link, _RELEASE)
