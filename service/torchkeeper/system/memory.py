"""Keeps a long-running process small. Only glibc needs telling."""

import contextlib
import ctypes
import sys

_ARENA_MAX = -8


def _call(function: str, *arguments: int) -> None:
    if sys.platform != "win32":
        with contextlib.suppress(AttributeError):
            getattr(ctypes.CDLL(None), function)(*arguments)


def use_one_heap() -> None:
    """Makes all threads share one heap, where glibc would give each its own."""
    _call("mallopt", _ARENA_MAX, 1)


def give_back_free_memory() -> None:
    _call("malloc_trim", 0)
