"""Works out the expressions that steer imports: platform tests, flags, paths and lists of names. The rest is UNKNOWN.

Nothing of the app or a node is run. Their functions are read when loading calls them.
"""

from __future__ import annotations

import ast
import operator
import os
import sys
import typing
from typing import TYPE_CHECKING, Any, Callable

from . import library
from .importing import is_real
from .library import Library, is_same
from .modules import Module
from .packages import UNKNOWN
from .values import (
    Arguments,
    Class,
    FileSpec,
    Foreign,
    Function,
    Instance,
    Listed,
    Made,
    Method,
    Scope,
    Table,
    applied,
    as_listed,
    is_plain,
    member_of,
)

if TYPE_CHECKING:
    from .reading import Reader

_CONSTANTS = {(sys, "platform"), (sys, "version_info"), (os, "name"), (os, "sep"), (typing, "TYPE_CHECKING")}
_OPERATORS: dict[type, Callable[..., Any]] = {
    ast.Eq: operator.eq, ast.NotEq: operator.ne, ast.Lt: operator.lt, ast.LtE: operator.le, ast.Gt: operator.gt,
    ast.GtE: operator.ge, ast.Is: operator.is_, ast.IsNot: operator.is_not, ast.Add: operator.add,
    ast.Div: operator.truediv, ast.Mod: operator.mod, ast.In: lambda item, group: item in group,
    ast.NotIn: lambda item, group: item not in group,
}  # fmt: skip


def _is_object(value: Any) -> bool:
    """Whether it is known to be something, and so neither None nor false."""
    return is_real(value) or isinstance(value, (Module, FileSpec))


def _truth_of(value: Any, scope: Scope) -> bool | None:
    if isinstance(value, (bool, type(None))):
        return bool(value)
    if not scope.module.is_of_node:
        return None  # most of the app's functions are not read, and may have changed it
    if isinstance(value, Listed):
        return True if value.is_sure and value.items else None
    if is_plain(value):
        return bool(value)
    return True if _is_object(value) else None


def _real(value: Any) -> Any:
    """What a package gets when the code hands it this. A class can be called and inherited from."""
    if isinstance(value, Foreign):
        return value.value
    return value if is_real(value) or is_plain(value) else type("PatchedIn", (), {"__init__": lambda *_, **__: None})


class Evaluator:
    def __init__(self, reader: Reader) -> None:
        self._reader = reader
        self._importer = reader.importer
        self._doubts = reader.importer.doubts
        self._library = Library(reader.importer)

    def value(self, node: Any, scope: Scope) -> Any:
        reader = getattr(self, f"_{type(node).__name__.lower()}", None)
        if reader:
            return reader(node, scope)
        if isinstance(node, ast.expr):
            for child in ast.iter_child_nodes(node):
                self.value(child, scope)
        return UNKNOWN

    def truth(self, node: ast.expr, scope: Scope) -> bool | None:
        return _truth_of(self.value(node, scope), scope)

    def _maybe(self, nodes: list[ast.expr], scope: Scope) -> Any:
        if scope.module.is_of_node:
            for node in nodes:
                with self._doubts.maybe():
                    self.value(node, scope)
        return UNKNOWN

    def assign(self, target: ast.expr, value: Any, scope: Scope) -> None:
        if isinstance(target, ast.Name):
            scope.set(target.id, value)
        elif isinstance(target, ast.Starred):
            self.assign(target.value, UNKNOWN, scope)
        elif isinstance(target, (ast.Tuple, ast.List)):
            listed = as_listed(value)
            fits = listed.is_sure and len(listed.items) == len(target.elts)
            for place, each in enumerate(target.elts):
                self.assign(each, listed.items[place] if fits else UNKNOWN, scope)
        elif isinstance(target, ast.Attribute):
            self._set_member(self.value(target.value, scope), target.attr, value)
        elif isinstance(target, ast.Subscript):
            self._set_item(self.value(target.value, scope), self.value(target.slice, scope), value)

    def _set_member(self, owner: Any, name: str, value: Any) -> None:
        if is_real(owner):
            self._importer.patch(owner, name, _real(value))
        elif isinstance(owner, Module):
            owner.names[name] = UNKNOWN
        elif isinstance(owner, (Instance, Class)):
            owner.names[name] = value if self._doubts.is_sure else UNKNOWN

    def _set_item(self, owner: Any, key: Any, value: Any) -> None:
        if is_same(owner, os.environ):
            self._library.set_variable(key, value)
        elif is_same(owner, sys.modules):
            self._importer.plant(key, value)
        elif isinstance(owner, Table):
            owner.put(key, value)
            owner.is_sure &= self._doubts.is_sure
        elif isinstance(owner, Listed):
            owner.doubt()

    def _constant(self, node: ast.Constant, scope: Scope) -> Any:
        return node.value if is_plain(node.value) else UNKNOWN

    def _name(self, node: ast.Name, scope: Scope) -> Any:
        return scope.get(node.id)

    def _lambda(self, node: ast.Lambda, scope: Scope) -> Any:
        return UNKNOWN

    def _namedexpr(self, node: ast.NamedExpr, scope: Scope) -> Any:
        value = self.value(node.value, scope)
        self.assign(node.target, value, scope)
        return value

    def _list(self, node: ast.List | ast.Set | ast.Tuple, scope: Scope) -> Listed:
        found = Listed()
        for item in node.elts:
            if isinstance(item, ast.Starred):
                self._library.method(found, "extend", Arguments([self.value(item.value, scope)], {}))
            else:
                found.items.append(self.value(item, scope))
        return found

    _set = _list

    def _tuple(self, node: ast.Tuple, scope: Scope) -> Any:
        found = self._list(node, scope)
        return tuple(found.items) if found.is_sure else found

    def _dict(self, node: ast.Dict, scope: Scope) -> Any:
        table = Table()
        for key, item in zip(node.keys, node.values):
            table.put(self.value(key, scope), self.value(item, scope))
        table.is_sure = None not in node.keys
        return table

    def _comprehend(self, loops: list[ast.comprehension], element: ast.expr, scope: Scope, found: Listed) -> None:
        if not loops:
            found.items.append(self.value(element, scope))
            return
        listed = self._reader.turns_over(self.value(loops[0].iter, scope))
        for item in listed.items:
            self.assign(loops[0].target, item, scope)
            truths = [self.truth(test, scope) for test in loops[0].ifs[:1]]
            if truths == [True]:  # the other tests run only if the first one holds
                truths.append(self.truth(ast.BoolOp(ast.And(), loops[0].ifs[1:]), scope))
            if listed.is_sure and all(truths):
                self._comprehend(loops[1:], element, scope, found)
            elif False not in truths:
                found.doubt()
                with self._doubts.maybe():
                    self._comprehend(loops[1:], element, scope, found)

    def _listcomp(self, node: Any, scope: Scope) -> Any:
        if not scope.module.is_of_node:
            return UNKNOWN
        found = Listed()
        self._comprehend(node.generators, node.elt, Scope(scope.module, scope), found)
        return found

    _setcomp = _generatorexp = _listcomp

    def _dictcomp(self, node: ast.DictComp, scope: Scope) -> Any:
        pairs = self._listcomp(ast.ListComp(ast.Tuple([node.key, node.value], ast.Load()), node.generators), scope)
        if pairs is UNKNOWN:
            return UNKNOWN
        table = Table()
        for key, value in pairs.items:
            table.put(key, value)
        table.is_sure = pairs.is_sure
        return table

    def _formattedvalue(self, node: ast.FormattedValue, scope: Scope) -> Any:
        value = self.value(node.value, scope)
        return value if node.conversion == -1 and not node.format_spec else UNKNOWN

    def _joinedstr(self, node: ast.JoinedStr, scope: Scope) -> Any:
        return applied(lambda *known: "".join(map(str, known)), *(self.value(item, scope) for item in node.values))

    def _index(self, node: Any, scope: Scope) -> Any:  # Python 3.8 wraps a subscript in one
        return self.value(node.value, scope)

    def _slice(self, node: ast.Slice, scope: Scope) -> Any:
        ends = (node.lower, node.upper, node.step)
        return applied(slice, *(self.value(end, scope) if end else None for end in ends))

    def _subscript(self, node: ast.Subscript, scope: Scope) -> Any:
        owner, key = self.value(node.value, scope), self.value(node.slice, scope)
        if isinstance(owner, Table):
            # A dict of settings is often filled in where the reader does not look, so it decides no test.
            found = owner.entries.get(key) if owner.is_sure and isinstance(key, (str, int)) else None
            return found if isinstance(found, (str, tuple, Listed, Table)) else UNKNOWN
        if isinstance(owner, Listed):
            owner = tuple(owner.items) if owner.is_sure else UNKNOWN
        return applied(operator.getitem, owner, key)

    def combined(self, left: Any, sign: ast.operator, right: Any) -> Any:
        if isinstance(left, Listed) and isinstance(sign, ast.Add):
            return self._reader.turns_over(left, as_listed(right))
        if type(sign) not in _OPERATORS or library.has_huge_width(left):
            return UNKNOWN
        return applied(_OPERATORS[type(sign)], left, right)

    def _binop(self, node: ast.BinOp, scope: Scope) -> Any:
        return self.combined(self.value(node.left, scope), node.op, self.value(node.right, scope))

    def _unaryop(self, node: ast.UnaryOp, scope: Scope) -> Any:
        value = self.value(node.operand, scope)
        if isinstance(node.op, ast.USub):
            return applied(operator.neg, value)
        truth = _truth_of(value, scope)
        return not truth if isinstance(node.op, ast.Not) and truth is not None else UNKNOWN

    def _boolop(self, node: ast.BoolOp, scope: Scope) -> Any:
        value = goes_on = isinstance(node.op, ast.And)
        for place, item in enumerate(node.values, 1):
            value = self.value(item, scope)
            truth = _truth_of(value, scope)
            if truth is None:
                return self._maybe([ast.BoolOp(node.op, node.values[place:])], scope)
            if truth is not goes_on:
                break
        return value

    def _ifexp(self, node: ast.IfExp, scope: Scope) -> Any:
        truth = self.truth(node.test, scope)
        if truth is None:
            return self._maybe([node.body, node.orelse], scope)
        return self.value(node.body if truth else node.orelse, scope)

    def _compare(self, node: ast.Compare, scope: Scope) -> Any:
        left = self.value(node.left, scope)
        right = self.value(node.comparators[0], scope)
        sign = type(node.ops[0])
        if node.ops[1:]:
            return UNKNOWN
        if is_same(right, sys.path) and sign is ast.NotIn:
            return True
        if right is None and sign in (ast.Is, ast.IsNot) and _is_object(left):
            return sign is ast.IsNot
        if isinstance(right, Listed) and right.is_sure and sign in (ast.In, ast.NotIn) and scope.module.is_of_node:
            right = tuple(right.items)
        return applied(_OPERATORS[sign], left, right)

    def of_module(self, module: Any, name: str, lack: type[Exception]) -> Any:
        value = self._importer.member(module, name, lack)
        if not is_real(module) or is_real(value) or value is UNKNOWN or (module, name) in _CONSTANTS:
            return value
        return Foreign(value)

    def _member(self, owner: Any, name: str) -> Any:
        if isinstance(owner, (Class, Instance)):
            return member_of(owner, name)
        if isinstance(owner, FileSpec):
            return owner if name == "loader" else UNKNOWN
        return library.member(owner, name) if is_plain(owner) else self.of_module(owner, name, AttributeError)

    def _attribute(self, node: ast.Attribute, scope: Scope) -> Any:
        return self._member(self.value(node.value, scope), node.attr)

    def _arguments(self, node: ast.Call, scope: Scope) -> Arguments:
        values = [self.value(item, scope) for item in node.args]
        starred = [place for place, item in enumerate(node.args) if isinstance(item, ast.Starred)]
        named = {each.arg or "": self.value(each.value, scope) for each in node.keywords}
        return Arguments(values[: min(starred, default=len(values))], named, not starred and "" not in named)

    def _await(self, node: ast.Await, scope: Scope) -> Any:
        if isinstance(node.value, ast.Call):
            return self._call(node.value, scope, is_awaited=True)
        return UNKNOWN

    def _call(self, node: ast.Call, scope: Scope, is_awaited: bool = False) -> Any:
        if not isinstance(node.func, ast.Attribute):
            return self.call(self.value(node.func, scope), self._arguments(node, scope), scope.module, is_awaited)
        owner = self.value(node.func.value, scope)
        if not (is_real(owner) or isinstance(owner, (Module, Class, Instance))):
            return self._library.method(owner, node.func.attr, self._arguments(node, scope))
        return self.call(self._member(owner, node.func.attr), self._arguments(node, scope), scope.module, is_awaited)

    def call(self, function: Any, given: Arguments, caller: Module, is_awaited: bool = False) -> Any:
        if isinstance(function, Method):
            given = given._replace(positional=[function.owner, *given.positional])
            function = function.function
        if isinstance(function, Function):
            return self._reader.follow(function, given, is_awaited)
        if isinstance(function, Class):
            made = Instance(function)
            self.call(member_of(made, "__init__"), given, caller)
            return made
        if not isinstance(function, Foreign):
            return UNKNOWN
        if function.value is sys.exit or type(function.value).__name__ == "Quitter":  # which exit and quit are
            self._reader.exit(caller)
        if function.value is setattr and isinstance(given.get(1, ""), str):
            self._set_member(given.get(0, ""), given.get(1, ""), given.get(2, ""))
        result = self._library.call(function.value, given, caller)
        return Made(function) if result is UNKNOWN else result
