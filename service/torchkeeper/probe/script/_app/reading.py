"""Goes through the statements that are certain to run when a module loads, and tries the imports among them."""

from __future__ import annotations

import ast
import builtins
import os
from typing import Any, Iterable, Iterator

from . import modules
from .fence import Fence
from .importing import Importer, is_real
from .modules import Module
from .outlines import Outlines, has_import
from .packages import UNKNOWN, Packages, Stop
from .values import Evaluator, Function, Listed, Scope, set_variable

_DEFINITIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)
_IMPORTS = (ast.Import, ast.ImportFrom)
_MOST_TURNS = 20_000  # of all the loops in one node together


class _LeaveLoop(Exception):
    """The rest of the loop may not run."""


class _Leave(Exception):
    """The rest of the function or module may not run."""


def _inside(nodes: Iterable[ast.AST]) -> Iterator[ast.AST]:
    """All that belongs to the same scope."""
    pending = list(nodes)
    while pending:
        node = pending.pop()
        yield node
        if not isinstance(node, (*_DEFINITIONS, ast.Lambda)):
            pending += ast.iter_child_nodes(node)


def _bound_by(node: ast.AST) -> str | None:
    if isinstance(node, ast.alias):
        return node.asname or node.name.partition(".")[0]
    if isinstance(node, ast.Name):
        return node.id if isinstance(node.ctx, ast.Store) else None
    return node.name if isinstance(node, _DEFINITIONS) else None


def _forget(nodes: Iterable[ast.AST], scope: Scope, only_new: bool = False) -> None:
    """Makes the names that these may bind exist, with no known value."""
    for name in filter(None, map(_bound_by, _inside(nodes))):
        scope.module.is_open |= name == "*"
        if not (only_new and name in scope.names):
            scope.set(name, UNKNOWN)


def _pass_over(nodes: list[Any], scope: Scope) -> None:
    """For statements that may or may not run."""
    _forget(nodes, scope)
    kinds = set(map(type, _inside(nodes)))
    if ast.Return in kinds:
        raise _Leave
    if kinds & {ast.Break, ast.Continue} and not isinstance(nodes[0], (ast.For, ast.While)):
        raise _LeaveLoop


def _catches(handler: ast.ExceptHandler, stop: Stop) -> bool:
    named = handler.type.elts if isinstance(handler.type, ast.Tuple) else [handler.type]
    names = [item.id if isinstance(item, ast.Name) else "" for item in named]
    return bool(stop.types) and any(name in stop.types or not hasattr(builtins, name) for name in names)


def _cannot_fail_unseen(node: ast.stmt) -> bool:
    is_flag = isinstance(node, ast.Assign) and isinstance(node.value, ast.Constant)
    return is_flag or isinstance(node, (*_IMPORTS, ast.Pass))


class Reader:
    def __init__(self, packages: Packages, fence: Fence, absent: list[str], outlines: Outlines) -> None:
        self._outlines = outlines
        self.importer = Importer(packages, fence, self._module, absent)
        self._values = Evaluator(self.importer, self._follow, self._exit)
        self._handling: list[Stop] = []
        self._functions: list[Function] = []
        self._turns = 0

    def next_node(self) -> None:
        """Lets go of the syntax trees, so that memory does not grow with the number of nodes."""
        for function in self._functions:
            function.node = None
        self._functions, self._turns = [], 0

    def _module(self, module: Module, source: bytes) -> None:
        handling, self._handling = self._handling, []
        try:
            self._block(modules.parse(module, source, self._outlines), Scope(module))
        except Stop as stop:
            stop.where = stop.where or f"{module.file}"
            raise
        except (_Leave, _LeaveLoop, RecursionError, MemoryError):
            module.is_open = True
        finally:
            self._handling = handling

    def _follow(self, function: Function) -> None:
        node, function.node = function.node, None
        if node is None or any(isinstance(item, (ast.Yield, ast.YieldFrom)) for item in _inside(node.body)):
            return
        scope = Scope(function.module, is_inner=True)
        scope.names.update((item.arg, UNKNOWN) for item in ast.walk(node.args) if isinstance(item, ast.arg))
        try:
            self._block(node.body, scope)
        except (_Leave, _LeaveLoop):
            return

    def _exit(self) -> None:
        if not self._handling:
            raise _Leave
        cause = self._handling[-1]
        stop = Stop(cause.kind, cause.message, ("SystemExit", "BaseException"), cause.modules)
        stop.files, stop.where = cause.files, cause.where
        raise stop

    def _block(self, body: list[ast.stmt], scope: Scope) -> None:
        for node in body:
            reader = getattr(self, f"_on_{type(node).__name__.lower()}", None)
            try:
                reader(node, scope) if reader else _pass_over([node], scope)
            except Stop as stop:
                stop.where = stop.where or f"{scope.module.file}, line {node.lineno}"
                raise

    def _on_import(self, node: ast.Import, scope: Scope) -> None:
        for alias in node.names:
            module, top = self.importer.module(alias.name), alias.name.partition(".")[0]
            is_top = alias.asname or module is UNKNOWN or top == alias.name
            scope.set(alias.asname or top, module if is_top else self.importer.module(top))

    def _on_importfrom(self, node: ast.ImportFrom, scope: Scope) -> None:
        if node.level:
            folder = os.path.normpath(os.path.join(str(scope.module.file), *[os.pardir] * node.level))
            module = self.importer.below(
                self.importer.package_at(folder), node.module.split(".") if node.module else ()
            )
        else:
            module = self.importer.module(str(node.module))
        for alias in node.names:
            if alias.name != "*":
                scope.set(alias.asname or alias.name, self._values.of_module(module, alias.name, ImportError))
            elif isinstance(module, Module):
                scope.names.update((name, UNKNOWN) for name in list(module.names) if not name.startswith("__"))
                scope.module.is_open |= module.is_open or module.is_loading or "__all__" in module.names
            else:
                scope.names.update(
                    (name, UNKNOWN) for name in (dir(module) if is_real(module) else ()) if name[0] != "_"
                )
                scope.module.is_open = True

    def _on_expr(self, node: ast.Expr, scope: Scope) -> None:
        self._values.value(node.value, scope)

    def _assign(self, target: ast.expr, value: Any, scope: Scope) -> None:
        if isinstance(target, ast.Name):
            scope.set(target.id, value)
        elif isinstance(target, ast.Subscript) and self._values.value(target.value, scope) is os.environ:
            set_variable(self._values.value(target.slice, scope), value)
        else:
            _forget([target], scope)

    def _on_assign(self, node: ast.Assign, scope: Scope) -> None:
        value = self._values.value(node.value, scope)
        for target in node.targets:
            self._assign(target, value, scope)

    def _on_annassign(self, node: ast.AnnAssign, scope: Scope) -> None:
        self._assign(node.target, self._values.value(node.value, scope), scope)

    def _on_functiondef(self, node: ast.FunctionDef, scope: Scope) -> None:
        for item in (*node.decorator_list, *node.args.defaults):
            self._values.value(item, scope)
        function = UNKNOWN
        if (
            has_import(node, scope.module.import_lines)
            and not node.decorator_list
            and scope.names is scope.module.names
        ):
            function = Function(node, scope.module)
            self._functions.append(function)
        scope.set(node.name, function)

    def _on_classdef(self, node: ast.ClassDef, scope: Scope) -> None:
        for item in (*node.decorator_list, *node.bases):
            self._values.value(item, scope)
        inner = Scope(scope.module, is_inner=True)
        inner.names.update(scope.names if scope.names is not scope.module.names else {})
        self._block(node.body, inner)
        scope.set(node.name, UNKNOWN)

    def _on_raise(self, node: ast.Raise, scope: Scope) -> None:
        """While the code handles a failed import, that import is why."""
        raised = node.exc.func if isinstance(node.exc, ast.Call) else node.exc
        if isinstance(raised, ast.Name) and raised.id == "SystemExit":
            self._exit()
        raise self._handling[-1] if self._handling else _Leave

    def _on_if(self, node: ast.If, scope: Scope) -> None:
        truth = self._values.truth(node.test, scope)
        if truth is None:
            return _pass_over([node], scope)
        _forget(node.orelse if truth else node.body, scope, only_new=True)
        return self._block(node.body if truth else node.orelse, scope)

    def _on_for(self, node: ast.For, scope: Scope) -> None:
        items = self._values.value(node.iter, scope)
        try:
            for item in list(items) if isinstance(items, (tuple, Listed)) else ():
                self._turns += 1
                if self._turns > _MOST_TURNS:
                    break
                self._assign(node.target, item, scope)
                self._block(node.body, scope)
        except _LeaveLoop:
            pass
        _pass_over([node], scope)

    def _on_with(self, node: ast.With, scope: Scope) -> None:
        _forget(node.items, scope)
        try:
            self._block(node.body, scope)
        except Stop as stop:  # it may be contextlib.suppress, or the app's own kind of that
            if not stop.types:
                raise
            _forget(node.body, scope)

    def _on_try(self, node: ast.Try, scope: Scope) -> None:
        untried = len(self.importer.part.untried)
        try:
            self._block(node.body, scope)
        except Stop as stop:
            handler = next((each for each in node.handlers if _catches(each, stop)), None)
            if handler is None:
                raise
            _forget([node], scope, only_new=True)
            self._handling.append(stop)
            try:
                self._block(handler.body, scope)
            finally:
                self._handling.pop()
        else:
            if not node.handlers or (
                all(map(_cannot_fail_unseen, node.body)) and not self.importer.part.untried[untried:]
            ):
                _forget(node.handlers, scope, only_new=True)
                self._block(node.orelse, scope)
            else:
                _forget((item for item in node.body if not isinstance(item, _IMPORTS)), scope)
                _pass_over([*node.handlers, *node.orelse], scope)
        self._block(node.finalbody, scope)
