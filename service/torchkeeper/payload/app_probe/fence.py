"""Keeps the packages that are tried from running the app's code, going online or installing anything."""

from __future__ import annotations

import os
import re
import sys
import traceback
from typing import Any, Iterable

_ONLINE = frozenset(
    ("socket.connect", "socket.getaddrinfo", "socket.gethostbyname", "socket.sendto", "webbrowser.open")
)
_STARTING = frozenset(("subprocess.Popen", "os.system"))
_STANDARD = getattr(sys, "stdlib_module_names", ())
_WATCHED = _ONLINE | _STARTING | {"exec"}
_INSTALLER = re.compile(r"\b(pip3?|uv|conda|git)\b.*\b(install|clone|pull)\b")


def _as_starts(folders: Iterable[str]) -> tuple[str, ...]:
    forms = {form(folder) for folder in folders for form in (os.path.abspath, os.path.realpath)}
    return tuple(os.path.join(os.path.normcase(folder), "") for folder in forms)


def _packages_of(frames: Iterable[tuple[Any, int]]) -> set[str]:
    return {str(frame.f_globals.get("__name__")).partition(".")[0] for frame, _ in frames}


class Fence:
    def __init__(self, own: Iterable[str], installed: Iterable[str]) -> None:
        """`own` are the app's and the nodes' folders. The `installed` ones often lie inside them."""
        self._own, self._installed = _as_starts(own), _as_starts(installed)
        self.refusals: list[tuple[str, set[str]]] = []  # the event, and the packages that were at work

    def is_own(self, path: str) -> bool:
        place = os.path.join(os.path.normcase(os.path.abspath(path)), "")
        return not place.startswith(self._installed) and place.startswith(self._own)

    def _is_refused(self, event: str, arguments: tuple[Any, ...]) -> bool:
        if event == "exec":
            return self.is_own(getattr(arguments[0], "co_filename", ""))
        if event in _STARTING:
            return bool(_INSTALLER.search(str(arguments[:2])))
        # Windows makes a socket pair, as for asyncio, by connecting to itself.
        return "'127.0.0.1'" not in repr(arguments[1:]) or event != "socket.connect"

    def _audit(self, event: str, arguments: tuple[Any, ...]) -> None:
        if event in _WATCHED and self._is_refused(event, arguments):
            self.refusals.append((event, _packages_of(traceback.walk_stack(sys._getframe()))))
            raise OSError(f"{event} is not allowed during a check")

    def may_explain(self, error: BaseException, since: int) -> bool:
        """Many packages look for the network as they load, and go on without it.

        That excuses no name or module that is missing, and no error in a package that had no part in it.
        """
        refused = self.refusals[since:]
        if not refused or any(event not in _ONLINE for event, _ in refused):
            return bool(refused)
        if isinstance(error, OSError) or isinstance(error.__context__, OSError):
            return True
        if isinstance(error, ImportError) or (isinstance(error, AttributeError) and str(error).startswith("module ")):
            return False
        raised_in = _packages_of(list(traceback.walk_tb(error.__traceback__))[-1:])
        return any(raised_in <= packages for _, packages in refused) or raised_in <= set(_STANDARD)

    def put_up(self) -> None:
        sys.addaudithook(self._audit)
