"""Message boxes and the pickers of Windows, through ctypes. Each blocks until it is answered."""

import ctypes
import sys
import uuid
from pathlib import Path
from typing import Any

assert sys.platform == "win32"

OK_CANCEL = 0x1
QUESTION_ICON = 0x20
INFORMATION_ICON = 0x40
IN_FRONT = 0x10000 | 0x40000
ANSWER_OK = 1

FILE_OPEN_DIALOG = uuid.UUID("dc1c5a9c-e88a-4dde-a5a1-60f82a20aef7")
I_FILE_OPEN_DIALOG = uuid.UUID("d57c7288-d4ad-4768-be02-9d969532d960")
# Places in the method tables of IUnknown, IFileOpenDialog and IShellItem.
RELEASE = 2
SHOW = 3
SET_OPTIONS = 9
SET_TITLE = 17
GET_RESULT = 20
GET_DISPLAY_NAME = 5
IN_PROCESS = 1
ONE_THREAD = 2
PICK_FOLDERS = 0x20
MUST_EXIST = 0x1000
ON_FILE_SYSTEM = 0x40
KEEP_WORKING_FOLDER = 0x8
AS_FILE_SYSTEM_PATH = 0x80058000
CANCELLED = 0x800704C7


def confirm(title: str, text: str) -> bool:
    return bool(ctypes.windll.user32.MessageBoxW(None, text, title, OK_CANCEL | QUESTION_ICON | IN_FRONT) == ANSWER_OK)


def inform(title: str, text: str) -> None:
    ctypes.windll.user32.MessageBoxW(None, f"{text}\n\nCtrl+C copies this text.", title, INFORMATION_ICON | IN_FRONT)


def _call(instance: ctypes.c_void_p, method: int, *arguments: Any) -> None:
    """Calls a COM method. Raises OSError if it fails."""
    table = ctypes.cast(instance, ctypes.POINTER(ctypes.POINTER(ctypes.c_void_p)))[0]
    ctypes.WINFUNCTYPE(ctypes.HRESULT, ctypes.c_void_p, *map(type, arguments))(table[method])(instance, *arguments)


def pick_folder(title: str) -> Path | None:
    return _pick(title, PICK_FOLDERS)


def pick_file(title: str) -> Path | None:
    return _pick(title, MUST_EXIST)


def _pick(title: str, kind: int) -> Path | None:
    com = ctypes.oledll.ole32
    dialog = ctypes.c_void_p()
    item = ctypes.c_void_p()
    name = ctypes.c_wchar_p()
    com.CoInitializeEx(None, ONE_THREAD)
    try:
        com.CoCreateInstance(
            FILE_OPEN_DIALOG.bytes_le, None, IN_PROCESS, I_FILE_OPEN_DIALOG.bytes_le, ctypes.byref(dialog)
        )
        _call(dialog, SET_OPTIONS, ctypes.c_uint32(kind | ON_FILE_SYSTEM | KEEP_WORKING_FOLDER))
        _call(dialog, SET_TITLE, ctypes.c_wchar_p(title))
        _call(dialog, SHOW, ctypes.c_void_p())
        _call(dialog, GET_RESULT, ctypes.pointer(item))
        _call(item, GET_DISPLAY_NAME, ctypes.c_uint32(AS_FILE_SYSTEM_PATH), ctypes.pointer(name))
        return Path(name.value) if name.value else None
    except OSError as error:
        if error.winerror & 0xFFFFFFFF == CANCELLED:
            return None
        raise
    finally:
        ctypes.windll.ole32.CoTaskMemFree(name)
        for instance in filter(None, (item, dialog)):
            _call(instance, RELEASE)
        ctypes.windll.ole32.CoUninitialize()
