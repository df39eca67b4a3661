"""What statements may do to the names around them and to the way out, told from their syntax alone."""

from __future__ import annotations

import ast
import contextlib
import enum
from typing import Any, Iterable, Iterator

from .packages import UNKNOWN
from .values import Foreign, Scope

_DEFINITIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)
_LOOPS = (ast.For, ast.AsyncFor, ast.While)


class Jump(enum.IntEnum):
    """By how far it goes."""

    NONE = 0
    CONTINUE = 1
    BREAK = 2
    RETURN = 3


class Leave(Exception):
    """The code jumps, or if it is not sure, may."""

    def __init__(self, jump: Jump, is_sure: bool = True, value: Any = UNKNOWN) -> None:
        self.jump = jump
        self.is_sure = is_sure
        self.value = value


def inside(nodes: Iterable[ast.AST]) -> Iterator[ast.AST]:
    """All that belongs to the same scope."""
    pending = list(nodes)
    while pending:
        node = pending.pop()
        yield node
        if not isinstance(node, (*_DEFINITIONS, ast.Lambda)):
            pending += ast.iter_child_nodes(node)


def furthest_jump(nodes: Iterable[ast.AST]) -> Jump:
    found = Jump.NONE
    for node in nodes:
        jump = {ast.Return: Jump.RETURN, ast.Break: Jump.BREAK, ast.Continue: Jump.CONTINUE}.get(type(node))
        if jump is None and not isinstance(node, (*_DEFINITIONS, ast.expr)):
            jump = furthest_jump(ast.iter_child_nodes(node))
        if jump is Jump.RETURN or not isinstance(node, _LOOPS):
            found = max(found, jump or Jump.NONE)
    return found


def leave_if_they_may(nodes: Iterable[ast.AST]) -> None:
    """After statements that may or may not have run."""
    jump = furthest_jump(nodes)
    if jump:
        raise Leave(jump, is_sure=False)


def _bound_by(node: ast.AST) -> str | None:
    if isinstance(node, ast.alias):
        return node.asname or node.name.partition(".")[0]
    if isinstance(node, ast.Name):
        return node.id if isinstance(node.ctx, ast.Store) else None
    return node.name if isinstance(node, (*_DEFINITIONS, ast.ExceptHandler)) else None


def bound_in(nodes: Iterable[ast.AST]) -> set[str]:
    return set(filter(None, map(_bound_by, inside(nodes))))


def _set_unknown(name: str, scope: Scope) -> None:
    if name == "*":  # from ... import *
        scope.module.is_open = True
    scope.set(name, UNKNOWN)


def forget(nodes: Iterable[ast.AST], scope: Scope) -> None:
    """Makes the names that these may bind exist, with no known value."""
    for name in bound_in(nodes):
        _set_unknown(name, scope)


def allow(nodes: Iterable[ast.AST], scope: Scope) -> None:
    """For statements that did not run. Nobody is blamed for using their names, in case they do run in the app."""
    for name in bound_in(nodes) - scope.names.keys():
        _set_unknown(name, scope)
        if scope.outer is None:
            scope.module.unbound.add(name)


def _is_same(old: Any, new: Any) -> bool:
    return old is new or (isinstance(old, Foreign) and isinstance(new, Foreign) and old.value is new.value)


@contextlib.contextmanager
def blurring(nodes: Iterable[ast.AST], scope: Scope) -> Iterator[None]:
    """Around statements that may not run to their end: a name that had a value may have the old one or the new.

    A name that only they bind keeps its value, since the code cannot use it otherwise.
    """
    names = bound_in(nodes)
    before = {name: scope.names[name] for name in names if name in scope.names}
    try:
        yield
    finally:
        for name in names:
            if name not in scope.names or (name in before and not _is_same(before[name], scope.names[name])):
                _set_unknown(name, scope)
