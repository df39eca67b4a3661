"""Run by a Windows Python: sets up the environments of test_windows.py, then runs the real tray.

A thread keeps writing what the tray has on screen to a file, because Wine lets only a menu's own process read it.
A click that reaches the tray leaves a file too.
"""

import contextlib
import ctypes
import json
import os
import shutil
import sys
import threading
import time
from ctypes import wintypes
from functools import partial
from pathlib import Path

import pystray

from tests.support import wheels
from tests.support.environments import Venv
from tests.support.running import cli
from torchkeeper.protocol import client
from torchkeeper.protocol.window import close as close_window
from torchkeeper_tray.main import main

user32 = ctypes.WinDLL("user32")
MENU_CLASS, GET_MENU, BY_POSITION = "#32768", 0x01E1, 0x400


def windows(enumerate_them, *parent):
    found = []
    collect = ctypes.WINFUNCTYPE(wintypes.BOOL, wintypes.HWND, wintypes.LPARAM)(lambda each, _: found.append(each) or 1)
    enumerate_them(*parent, collect, 0)
    return [window for window in found if user32.IsWindowVisible(window)]


def text_of(read, *handle, flags=()):
    text = ctypes.create_unicode_buffer(2000)
    read(*handle, text, len(text), *flags)
    return text.value


def widget(role, text, locate, *handle):
    box = wintypes.RECT()
    locate(*handle, ctypes.byref(box))
    return {"role": role, "text": text, "x": (box.left + box.right) // 2, "y": (box.top + box.bottom) // 2}


def class_of(window):
    return text_of(user32.GetClassNameW, window)


def read(window):
    if class_of(window) == MENU_CLASS:
        menu = user32.SendMessageW(window, GET_MENU, 0, 0)
        labels = [
            text_of(user32.GetMenuStringW, menu, row, flags=[BY_POSITION])
            for row in range(user32.GetMenuItemCount(menu))
        ]
        return [widget("menu item", label, user32.GetMenuItemRect, None, menu, row) for row, label in enumerate(labels)]
    return [
        widget(class_of(part), text_of(user32.GetWindowTextW, part), user32.GetWindowRect, part)
        for part in (window, *windows(user32.EnumChildWindows, window))
    ]


def observe(folder):
    while not (folder / "end").exists():
        with contextlib.suppress(OSError):
            (folder / "seen.part").write_text(json.dumps([read(window) for window in windows(user32.EnumWindows)]))
            os.replace(folder / "seen.part", folder / "seen.json")
        time.sleep(0.1)
    close_window()
    client.stop()
    os._exit(1)


def note_clicks(folder):
    act = pystray.MenuItem.__call__

    def note_and_act(item, icon):
        (folder / "clicked").touch()
        return act(item, icon)

    pystray.MenuItem.__call__ = note_and_act


def hand_over(folder, page):
    """Wine has no browser, so the test's own is given the page."""
    shutil.copy(page, folder / "opened.part")
    os.replace(folder / "opened.part", folder / "opened.html")


def set_up(folder):
    """One environment whose cuDNN is too old for its torch, and a healthy one that is not watched yet."""
    wheels.cudnn(folder / "index", "9.20.0.48", cuda=13)
    broken = wheels.torch(folder / "wheels", "2.13.0+cu130", "9.1.0", compiled=[9, 20, 0])
    cli("watch", Venv(folder / os.environ["ENVIRONMENT_NAME"] / "venv").install(broken), expect=0)
    Venv(folder / "studio/venv").install(wheels.torch(folder / "wheels"))


if __name__ == "__main__":
    scratch = Path(sys.argv.pop())
    sys.stdout = sys.stderr = (scratch / "tray.output").open("w", buffering=1, encoding="utf-8")  # pythonw has none
    set_up(scratch)
    os.startfile = partial(hand_over, scratch)
    note_clicks(scratch)
    threading.Thread(target=observe, args=(scratch,), daemon=True).start()
    main()
    close_window()
    (scratch / "exited").touch()
