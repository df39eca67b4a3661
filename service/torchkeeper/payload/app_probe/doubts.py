"""Keeps track of what the reader cannot be sure of, so that it neither accuses a node nor vouches for it wrongly."""

from __future__ import annotations

import ast
import builtins
import contextlib
import sys
from typing import Any, Iterator

from .packages import UNKNOWN, Stop

_IMPORT_ERRORS = ("ModuleNotFoundError", "ImportError", "Exception", "BaseException")
_EXITS = ("exit", "quit", "_exit")


def catches(handler: ast.ExceptHandler, stop: Stop) -> bool:
    named = handler.type.elts if isinstance(handler.type, ast.Tuple) else [handler.type]
    names = [item.id if isinstance(item, ast.Name) else "" for item in named]
    return bool(stop.types) and any(name in stop.types or not hasattr(builtins, name) for name in names)


def _gives_up(handler: ast.ExceptHandler) -> bool:
    return any(
        isinstance(node, ast.Raise) or getattr(node, "id", getattr(node, "attr", None)) in _EXITS
        for node in ast.walk(handler)
    )


class Doubts:
    """Of the part that is being read."""

    def __init__(self) -> None:
        self.found: list[Stop] = []  # each may or may not keep the part from loading
        self.unseen = 0  # how many doubts there were, with those that a `try` would catch
        self.where = ""  # the statement that is being read
        self._guards: list[list[ast.ExceptHandler]] = []
        self._depth = 0

    @property
    def is_sure(self) -> bool:
        """Whether the statement that is being read is certain to run."""
        return not self._depth

    @contextlib.contextmanager
    def guarded(self, handlers: list[ast.ExceptHandler]) -> Iterator[None]:
        self._guards.append(handlers)
        try:
            yield
        finally:
            self._guards.pop()

    @contextlib.contextmanager
    def maybe(self) -> Iterator[None]:
        """For code that may or may not run. A failure in it is only a doubt, and reading goes on after it."""
        self._depth += 1
        try:
            yield
        except Stop as stop:
            # Under a test that cannot be worked out, a `raise` checks an input and Python's own module is for
            # another system or version.
            top = stop.modules[0].partition(".")[0] if stop.modules else ""
            if stop.kind == "raises" or top in getattr(sys, "stdlib_module_names", ()):
                self.unseen += 1
            else:
                self.note(stop)
        finally:
            self._depth -= 1

    def note(self, stop: Stop) -> None:
        self.unseen += 1
        stop.where = stop.where or self.where
        for handlers in reversed(self._guards):
            handler = next((each for each in handlers if catches(each, stop)), None)
            if handler and not _gives_up(handler):
                return
        self.found.append(stop)

    def lose_track(self) -> Any:
        """For code that is loaded in a way that cannot be followed."""
        self.note(Stop("unfollowed", "", _IMPORT_ERRORS))
        return UNKNOWN

    def leave_untried(self, module: str) -> None:
        self.note(Stop("untried", "", _IMPORT_ERRORS, [module]))
