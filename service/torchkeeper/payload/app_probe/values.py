"""What the reader knows of a value. It is UNKNOWN, plain (text, a number, a path), a module, or one of these."""

from __future__ import annotations

import builtins
import pathlib
from typing import Any, Callable, Iterable, NamedTuple

from .modules import Module
from .packages import UNKNOWN

_PLAIN = (str, int, type(None), pathlib.PurePath, type(pathlib.PurePath().parents), slice)
_LONGEST = 4000


def is_plain(value: Any) -> bool:
    return all(map(is_plain, value)) if issubclass(type(value), tuple) else issubclass(type(value), _PLAIN)


def applied(function: Callable[..., Any], *arguments: Any) -> Any:
    """The result of one of Python's own functions, if all that goes in is plain."""
    try:
        result = function(*arguments) if all(map(is_plain, arguments)) else UNKNOWN
    except Exception:
        return UNKNOWN
    if isinstance(result, (str, tuple, list)) and len(result) > _LONGEST:
        return UNKNOWN
    return Listed(result) if isinstance(result, list) else result


class Listed:
    """A list, a set or an iterator."""

    def __init__(self, items: Iterable[Any] = (), is_sure: bool = True, steers: Listed | None = None) -> None:
        """`steers`: changing this list changes that one, as with the folders that os.walk gives."""
        self.items = list(items)
        self.is_sure = is_sure
        self._steers = steers

    def doubt(self) -> None:
        """From now on it may lack some of the items."""
        self.is_sure = False
        if self._steers:
            self._steers.doubt()


class Table:
    """A dict, as far as its keys are known."""

    def __init__(self) -> None:
        self.entries: dict[Any, Any] = {}
        self.is_sure = True

    def put(self, key: Any, value: Any) -> None:
        self.entries[key if isinstance(key, (str, int)) else UNKNOWN] = value


def as_listed(value: Any) -> Listed:
    """What a loop over it meets."""
    if isinstance(value, Listed):
        return value
    if isinstance(value, Table):
        return Listed(value.entries, value.is_sure and UNKNOWN not in value.entries)
    return Listed(value) if isinstance(value, tuple) else Listed([UNKNOWN], is_sure=False)


class Foreign:
    """A real object of Python's or of a package. It is only told apart, and handed back to packages."""

    def __init__(self, value: Any) -> None:
        self.value = value


class Made:
    """What a call returned, of which only the function is known."""

    def __init__(self, by: Foreign | Function) -> None:
        self.by = by


class FileSpec:
    """What importlib makes to load a file by its path, and that spec's loader."""

    def __init__(self, path: Any) -> None:
        self.path = path


class Scope:
    def __init__(self, module: Module, outer: Scope | None = None, is_class: bool = False) -> None:
        self.module = module
        self.outer = outer
        self.is_class = is_class
        self.names: dict[str, Any] = {} if outer else module.names

    def get(self, name: str) -> Any:
        if name in self.names:
            return self.names[name]
        if self.outer:
            return self.outer.get(name)
        return Foreign(getattr(builtins, name)) if hasattr(builtins, name) else UNKNOWN

    def set(self, name: str, value: Any) -> None:
        if self.outer is None:
            self.module.unbound.discard(name)
        if name in self.module.changing and self.outer is None:
            self.module.first_values[name] = value
        self.names[name] = UNKNOWN if name in self.module.changing else value


class Function:
    """One of the app's or a node's. It holds no syntax tree, so that memory does not grow with the nodes."""

    def __init__(self, scope: Scope, lines: tuple[int, int], defaults: dict[str, Any], decorators: set[str]) -> None:
        self.scope = scope
        self.lines = lines
        self.defaults = defaults
        self.decorators = decorators
        self.is_async = self.was_followed = self.is_running = False


class Class:
    def __init__(self, names: dict[str, Any], bases: list[Any]) -> None:
        self.names = names
        self.bases = [base for base in bases if isinstance(base, Class)]

    def find(self, name: str) -> Any:
        """None if neither it nor a base that is known has the name."""
        if name in self.names:
            return self.names[name]
        return next((found for found in (base.find(name) for base in self.bases) if found is not None), None)


class Instance:
    def __init__(self, of: Class) -> None:
        self.of = of
        self.names: dict[str, Any] = {}


class Method:
    def __init__(self, function: Function, owner: Class | Instance) -> None:
        self.function, self.owner = function, owner


class Arguments(NamedTuple):
    positional: list[Any]
    named: dict[str, Any]
    are_known: bool = True  # not with *these or **those

    def get(self, place: int, name: str, default: Any = None) -> Any:
        if place < len(self.positional):
            return self.positional[place]
        return self.named.get(name, default if self.are_known else UNKNOWN)


def member_of(owner: Class | Instance, name: str) -> Any:
    if isinstance(owner, Instance) and name in owner.names:
        return owner.names[name]
    its_class = owner.of if isinstance(owner, Instance) else owner
    found = its_class.find(name)
    if not isinstance(found, Function):
        return found if isinstance(found, (Class, Listed, Table)) else UNKNOWN  # an Enum's numbers are not numbers
    if found.decorators & {"property", "cached_property"}:
        return UNKNOWN
    if "classmethod" in found.decorators:
        return Method(found, its_class)
    return Method(found, owner) if isinstance(owner, Instance) and "staticmethod" not in found.decorators else found
