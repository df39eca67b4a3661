"""Works out the few expressions that steer imports: platform tests, flags and paths. Anything else is UNKNOWN.

Nothing is compiled or run. Only the functions of the standard library that are listed here are called.
"""

from __future__ import annotations

import ast
import importlib
import operator
import os
import pathlib
import platform
import sys
import typing
from typing import Any, Callable, Iterable

from .importing import Importer, is_real
from .modules import Module
from .packages import UNKNOWN

_PATHS = os.path
_PURE = (
    *(_PATHS.join, _PATHS.dirname, _PATHS.abspath, _PATHS.realpath, _PATHS.normpath, _PATHS.basename, os.fspath),
    *(pathlib.Path, platform.system, str),
)
_STEERING = (sys.path, os.environ, sys.exit, importlib.import_module)
_CONSTANTS = {(sys, "platform"), (sys, "version_info"), (os, "name"), (os, "sep"), (typing, "TYPE_CHECKING")}
_BUILTINS = {"str": str, "hasattr": hasattr, "exit": sys.exit, "quit": sys.exit}
_METHODS = ("startswith", "lower", "resolve", "absolute", "joinpath")
_MEMBERS = ("parent", "parents", "major", "minor")
_OPERATORS: dict[type, Callable[..., Any]] = {
    ast.Eq: operator.eq, ast.NotEq: operator.ne, ast.Lt: operator.lt, ast.LtE: operator.le, ast.Gt: operator.gt,
    ast.GtE: operator.ge, ast.Is: operator.is_, ast.IsNot: operator.is_not, ast.Add: operator.add,
    ast.Div: operator.truediv, ast.In: lambda item, group: item in group,
    ast.NotIn: lambda item, group: item not in group,
}  # fmt: skip
_PLAIN = (str, int, type(None), pathlib.PurePath, type(pathlib.PurePath().parents), slice)
_LONGEST = 4000


class Listed(list):  # type: ignore[type-arg]
    """A list, which may have grown since. It can be looped over, and decides nothing."""


class Scope:
    def __init__(self, module: Module, is_inner: bool = False) -> None:
        self.module, self.names = module, {} if is_inner else module.names

    def get(self, name: str) -> Any:
        return self.names.get(name, self.module.names.get(name, _BUILTINS.get(name, UNKNOWN)))

    def set(self, name: str, value: Any) -> None:
        self.names[name] = UNKNOWN if name in self.module.changing else value


class Function:
    """One of the app's functions that has an import in it."""

    def __init__(self, node: ast.FunctionDef, module: Module) -> None:
        self.node: ast.FunctionDef | None = node  # None once it has been followed
        self.module = module


def is_plain(value: Any) -> bool:
    return all(map(is_plain, value)) if issubclass(type(value), tuple) else issubclass(type(value), _PLAIN)


def _is_among(value: Any, known: Iterable[Any]) -> bool:
    return any(value is each for each in known)


def _applied(function: Callable[..., Any], *arguments: Any) -> Any:
    try:
        result = function(*arguments) if all(map(is_plain, arguments)) else UNKNOWN
    except Exception:
        return UNKNOWN
    return UNKNOWN if isinstance(result, (str, tuple)) and len(result) > _LONGEST else result


def set_variable(name: Any, value: Any) -> None:
    """Some packages load only with a variable that the app sets first. The card stays hidden."""
    if isinstance(name, str) and isinstance(value, str) and "DEVICE" not in name:
        _applied(os.environ.__setitem__, name, value)


class Evaluator:
    def __init__(self, importer: Importer, follow: Callable[[Function], None], leave: Callable[[], None]) -> None:
        self._importer, self._follow, self._exit = importer, follow, leave

    def value(self, node: Any, scope: Scope) -> Any:
        reader = getattr(self, f"_{type(node).__name__.lower()}", None)
        return reader(node, scope) if reader else UNKNOWN

    def truth(self, node: ast.expr, scope: Scope) -> bool | None:
        value = self.value(node, scope)
        return bool(value) if isinstance(value, (bool, type(None))) else None

    def _constant(self, node: ast.Constant, scope: Scope) -> Any:
        return node.value if is_plain(node.value) else UNKNOWN

    def _name(self, node: ast.Name, scope: Scope) -> Any:
        return scope.get(node.id)

    def _tuple(self, node: ast.Tuple, scope: Scope) -> Any:
        return tuple(self.value(item, scope) for item in node.elts)

    def _list(self, node: ast.List, scope: Scope) -> Any:
        return Listed(self.value(item, scope) for item in node.elts)

    def _dict(self, node: ast.Dict, scope: Scope) -> Any:
        for item in (*node.keys, *node.values):
            self.value(item, scope)
        return UNKNOWN

    def _joinedstr(self, node: ast.JoinedStr, scope: Scope) -> Any:
        pieces = (
            self.value(item.value if isinstance(item, ast.FormattedValue) else item, scope) for item in node.values
        )
        return _applied(lambda *known: "".join(map(str, known)), *pieces)

    def _index(self, node: Any, scope: Scope) -> Any:  # Python 3.8 wraps a subscript in one
        return self.value(node.value, scope)

    def _slice(self, node: ast.Slice, scope: Scope) -> Any:
        return _applied(slice, *(end and self.value(end, scope) for end in (node.lower, node.upper, node.step)))

    def _subscript(self, node: ast.Subscript, scope: Scope) -> Any:
        return _applied(operator.getitem, self.value(node.value, scope), self.value(node.slice, scope))

    def _binop(self, node: ast.BinOp, scope: Scope) -> Any:
        sides = self.value(node.left, scope), self.value(node.right, scope)
        return _applied(_OPERATORS[type(node.op)], *sides) if type(node.op) in _OPERATORS else UNKNOWN

    def _unaryop(self, node: ast.UnaryOp, scope: Scope) -> Any:
        truth = self.truth(node.operand, scope)
        return not truth if isinstance(node.op, ast.Not) and truth is not None else UNKNOWN

    def _boolop(self, node: ast.BoolOp, scope: Scope) -> Any:
        for item in node.values:
            truth = self.truth(item, scope)
            if truth is not isinstance(node.op, ast.And):
                break
        return UNKNOWN if truth is None else truth

    def _compare(self, node: ast.Compare, scope: Scope) -> Any:
        left, right, sign = self.value(node.left, scope), self.value(node.comparators[0], scope), type(node.ops[0])
        if right is sys.path and sign is ast.NotIn:
            return True
        return UNKNOWN if node.ops[1:] else _applied(_OPERATORS[sign], left, right)

    def of_module(self, module: Any, name: str, lack: type[Exception]) -> Any:
        value = self._importer.member(module, name, lack)
        if not is_real(module) or is_real(value) or _is_among(value, (*_PURE, *_STEERING)):
            return value
        return value if (module, name) in _CONSTANTS else UNKNOWN

    def _attribute(self, node: ast.Attribute, scope: Scope) -> Any:
        owner = self.value(node.value, scope)
        if node.attr in _MEMBERS and is_plain(owner):
            return getattr(owner, node.attr, UNKNOWN)
        return self.of_module(owner, node.attr, AttributeError)

    def _method(self, owner: Any, name: str, arguments: list[Any]) -> Any:
        part = self._importer.part
        if owner is sys.path and name in ("insert", "append") and arguments and isinstance(arguments[-1], str):
            if os.path.isabs(arguments[-1]):
                (part.first if name == "insert" else part.last).insert(0, os.path.normpath(arguments[-1]))
        elif owner is os.environ and name == "setdefault" and len(arguments) == 2 and is_plain(arguments[0]):
            set_variable(arguments[0], os.environ.get(str(arguments[0]), arguments[1]))
        elif isinstance(owner, Listed) and name not in ("append", "extend"):
            owner.clear()
        elif name in _METHODS and is_plain(owner):
            return _applied(lambda *known: getattr(owner, name)(*known), *arguments)
        return UNKNOWN

    def _import_by_name(self, arguments: list[Any], scope: Scope) -> Any:
        name, file = arguments[0] if arguments else None, scope.module.file
        if not (isinstance(name, str) and all(map(str.isidentifier, name.lstrip(".").split("."))) and file):
            return UNKNOWN
        if not name.startswith("."):
            return self._importer.module(name)
        if name.startswith("..") or arguments[1:] != [scope.module.name] or not scope.module.folders:
            return UNKNOWN
        return self._importer.below(scope.module, name[1:].split("."))

    def _call(self, node: ast.Call, scope: Scope) -> Any:
        owner = self.value(node.func.value, scope) if isinstance(node.func, ast.Attribute) else None
        arguments = [self.value(item, scope) for item in (*node.args, *(each.value for each in node.keywords))]
        if not isinstance(node.func, ast.Attribute):
            function = self.value(node.func, scope)
        elif is_real(owner) or isinstance(owner, Module):
            function = self.of_module(owner, node.func.attr, AttributeError)
        else:
            return self._method(owner, node.func.attr, arguments)
        if isinstance(function, Function):
            self._follow(function)
        elif function is sys.exit:
            self._exit()
        elif function is importlib.import_module:
            return self._import_by_name(arguments, scope)
        elif function is hasattr and len(arguments) == 2 and is_real(arguments[0]) and isinstance(arguments[1], str):
            return self._importer.from_package(self._importer.packages.has, *arguments)
        elif _is_among(function, _PURE) and not node.keywords:
            return _applied(function, *arguments)
        return UNKNOWN
