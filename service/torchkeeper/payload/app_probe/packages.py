"""Imports third-party packages for real. Each import is announced first, so that a crash or a hang has a name."""

from __future__ import annotations

import importlib
import re
import sys
import traceback
from functools import partial
from typing import Any, Callable, Iterable

from .fence import Fence

UNKNOWN: Any = object()  # a value that only running the app would tell
# The card is hidden from this process, so these say nothing about the app.
_NO_CARD = re.compile(
    r"no (CUDA|HIP|XPU)[ -](GPUs|capable|devices?)|no NVIDIA driver|0 active drivers|Invalid device id|ErrorNoDevice"
    r"|(CUDA|GPU) (is )?(not available|unavailable|required)|requires? (a )?(CUDA|GPU)|No GPU (found|detected)",
    re.IGNORECASE,
)


class Stop(Exception):
    """What the app would raise. `types` names the classes that catch it: none for a crash or a hang."""

    def __init__(self, kind: str, message: str, types: Iterable[str], modules: Iterable[str] = ()) -> None:
        self.kind = kind
        self.message = message
        self.types = set(types)
        self.modules = list(modules)  # the one that is missing or lacks a name first, then outwards
        self.files: list[str] = []
        self.where = ""
        self.statement: Any = None  # the outermost that it has ended so far
        self.has_ended_own_file = False  # one of the node's failed to load by it

    @classmethod
    def like(cls, kind: str, error: BaseException, modules: Iterable[str] = ()) -> Stop:
        types = (each.__name__ for each in type(error).__mro__)
        return cls(kind, f"{type(error).__name__}: {error}"[:2000], types, modules)


class Untried(Exception):
    """The import needs what a check does not allow: the card, the network or the app's own code."""


def _causes(error: BaseException) -> list[BaseException]:
    """The first cause first. Lazy importers wrap it in an error of their own."""
    chain = [error]
    while chain[0].__cause__ and len(chain) < 10:
        chain.insert(0, chain[0].__cause__)
    return chain


def _stop_for(error: BaseException, module: str) -> Stop:
    chain = _causes(error)
    frames = [frame for each in chain for frame, _ in reversed(list(traceback.walk_tb(each.__traceback__)))]
    named = chain[0].name if isinstance(chain[0], ImportError) else None
    modules = [named, *(frame.f_globals.get("__name__") for frame in frames), module]
    kind = "missing" if isinstance(chain[0], ModuleNotFoundError) and named else "error"
    stop = Stop.like(kind, chain[0], dict.fromkeys(name for name in modules if isinstance(name, str)))
    stop.types = Stop.like(kind, error).types
    stop.files = [frame.f_code.co_filename for frame in frames]
    return stop


class Packages:
    def __init__(self, fence: Fence, say: Callable[..., None], fatal: dict[str, list[str]]) -> None:
        """`fatal` has the kind and the message for each step that ended an earlier process."""
        self._fence = fence
        self._say = say
        self._fatal = fatal
        self._failed: dict[str, Exception] = {}  # a second try meets half-loaded modules, and fails in another way

    def _again(self, step: str) -> Exception:
        failed = self._failed[step]
        if not isinstance(failed, Stop):
            return Untried(*failed.args)
        stop = Stop(failed.kind, failed.message, failed.types, failed.modules)  # each importer notes its own place
        stop.files = failed.files
        return stop

    def _attempt(self, step: str, module: str, work: Callable[[], Any]) -> Any:
        if step in self._fatal:
            raise Stop(self._fatal[step][0], f"{step}: {self._fatal[step][1]}", (), [module])
        if step in self._failed:
            raise self._again(step)
        refusals = len(self._fence.refusals)
        self._say(begin=step)
        try:
            return work()
        except BaseException as error:
            is_our_doing = self._fence.may_explain(_causes(error)[0], refusals) or isinstance(error, MemoryError)
            stop = _stop_for(error, module)
            self._failed[step] = Untried(module) if is_our_doing or _NO_CARD.search(stop.message) else stop
            raise self._again(step) from None
        finally:
            self._say(done=step)

    def module(self, name: str) -> Any:
        if sys.modules.get(name) is None:
            if "." in name:
                self.module(name.rpartition(".")[0])
            return self._attempt(f"import {name}", name, partial(importlib.import_module, name))
        return sys.modules[name]

    def member(self, module: Any, name: str) -> Any:
        """As `from module import name` gives it. A lazy package loads the code only now."""
        if name in getattr(module, "__dict__", ()):
            return vars(module)[name]

        def work() -> Any:
            imported = __import__(module.__name__, fromlist=[name]) if module.__name__ in sys.modules else module
            return getattr(module if hasattr(module, name) else imported, name)

        return self._attempt(f"from {module.__name__} import {name}", module.__name__, work)

    def has(self, module: Any, name: str) -> bool:
        return bool(self._attempt(f"{module.__name__}.{name}", module.__name__, partial(hasattr, module, name)))
