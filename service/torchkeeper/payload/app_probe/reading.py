"""Goes through the statements that run when a module loads, and tries the imports among them.

Where it cannot tell whether a statement runs, it passes over the app's. A node's it tries, and a failure is a doubt.
"""

from __future__ import annotations

import ast
import builtins
import contextlib
import os
import re
from typing import Any

from . import modules, outlines, scopes
from .doubts import catches
from .expressions import Evaluator
from .fence import Fence
from .importing import Importer, is_real
from .library import is_same
from .modules import Module
from .outlines import Outlines
from .packages import UNKNOWN, Packages, Stop
from .scopes import Jump, Leave, allow, blurring, forget, leave_if_they_may
from .values import Arguments, Class, Foreign, Function, Instance, Listed, Made, Scope, Table, as_listed, is_plain

_MOST_STEPS = 200_000  # for one node; after that a loop gets one turn, and a function one call
_COMPOUND = (ast.If, ast.For, ast.While, ast.Try, ast.With, ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)
_IMPORTING_CALLS = ("import_module", "__import__", "find_spec")
# With any other decorator, a call may not get to the function's body.
_PLAIN_DECORATORS = {"staticmethod", "classmethod", "override", "cache", "lru_cache", "no_grad", "inference_mode"}
_LETS_ERRORS_OUT = re.compile(r"(_?io|builtins|posix|nt|os|warnings|contextlib|tempfile|unittest|torch)\b")


def _last_name(node: ast.AST | None) -> str:
    node = node.func if isinstance(node, ast.Call) else node
    return str(getattr(node, "attr", getattr(node, "id", "")))


def _cannot_fail_unseen(node: ast.stmt) -> bool:
    if not isinstance(node, (ast.Assign, ast.Expr, ast.Return)):
        return isinstance(node, (ast.Import, ast.ImportFrom, ast.Pass))
    if isinstance(node.value, ast.Call):
        return _last_name(node.value) in _IMPORTING_CALLS
    return isinstance(node.value, (ast.Constant, ast.Name))


def _first_steps(body: list[ast.stmt]) -> list[ast.stmt]:
    """The statements of a `try` that are sure to be reached."""
    count = next((place for place, node in enumerate(body) if not _cannot_fail_unseen(node)), len(body))
    return body[: count + 1] if body[count:] and not isinstance(body[count], _COMPOUND) else body[:count]


def _parameters(node: Any, function: Function, given: Arguments) -> dict[str, Any]:
    found = dict.fromkeys((item.arg for item in ast.walk(node.args) if isinstance(item, ast.arg)), UNKNOWN)
    if function.scope.module.is_of_node:
        if given.are_known:
            found.update(function.defaults)
        found.update(zip((item.arg for item in (*node.args.posonlyargs, *node.args.args)), given.positional))
        found.update((name, value) for name, value in given.named.items() if name in found)
    return found


class Reader:
    def __init__(self, packages: Packages, fence: Fence, absent: list[str], outlines: Outlines) -> None:
        self._outlines = outlines
        self.importer = Importer(packages, fence, self._module, absent)
        self._doubts = self.importer.doubts
        self.values = Evaluator(self)
        self._handling: list[Stop] = []
        self._definitions: dict[Function, Any] = {}
        self._steps = 0

    def next_node(self) -> None:
        """Lets go of syntax trees and a node's classes, so that memory does not grow with the number of nodes."""
        self._definitions = {}
        self._steps = 0
        for module in self.importer.part.own_modules:
            heavy = [name for name, value in module.names.items() if type(value) in (Class, Instance, Table)]
            module.names.update(dict.fromkeys(heavy, UNKNOWN))

    def _module(self, module: Module, source: bytes) -> None:
        handling, where = self._handling, self._doubts.where
        self._handling = []
        try:
            self._block(modules.parse(module, source, self._outlines), Scope(module))
            if module.has_unread_imports:
                self._doubts.lose_track()
        except Stop as stop:
            stop.where = stop.where or f"{module.file}"
            raise
        except Leave:
            module.is_open = True
        except (RecursionError, MemoryError):
            module.is_open = True
            self._doubts.lose_track()
        finally:
            self._handling, self._doubts.where = handling, where

    def _definition(self, function: Function) -> Any:
        if function not in self._definitions:
            self._definitions[function] = outlines.definition(str(function.scope.module.file), *function.lines)
        return self._definitions[function]

    def follow(self, function: Function, given: Arguments, is_awaited: bool) -> Any:
        """Reads a call. Of the app's functions, only those that import something are read, and once."""
        module = function.scope.module
        is_spent = function.was_followed and (self._steps > _MOST_STEPS or not module.is_of_node)
        if function.is_running or is_spent:
            return UNKNOWN
        node = self._definition(function)
        scope = Scope(module, function.scope)
        scope.names.update(_parameters(node, function, given))
        is_generator = any(isinstance(item, (ast.Yield, ast.YieldFrom)) for item in scopes.inside(node.body))
        where = self._doubts.where
        function.is_running = True
        try:
            if is_generator or function.decorators - _PLAIN_DECORATORS or (function.is_async and not is_awaited):
                self._maybe(node.body, scope)
                return Made(function)
            if not function.was_followed:
                scope.names.update(module.values_before(node))
            self._block(node.body, scope)
        except Leave as leave:
            return leave.value if leave.is_sure and module.is_of_node else UNKNOWN
        finally:
            function.is_running = False
            function.was_followed = True
            self._doubts.where = where
        return None if module.is_of_node else UNKNOWN

    def exit(self, module: Module) -> None:
        self._raise(module, ("SystemExit", "BaseException"), "SystemExit")

    def _raise(self, module: Module, types: tuple[str, ...], message: str) -> None:
        """While the code handles a failed import, that import is why."""
        if self._handling:
            cause = self._handling[-1]
            stop = Stop(cause.kind, cause.message, types or cause.types, cause.modules)
            stop.files, stop.where = cause.files, cause.where
            raise stop
        if module.is_of_node:
            raise Stop("raises", message, types or ("Exception", "BaseException"))
        raise Leave(Jump.RETURN)

    def turns_over(self, *values: Any) -> Listed:
        """What a loop over these meets, as far as there is time for it."""
        found = [as_listed(value) for value in values]
        self._steps += sum(len(listed.items) for listed in found)
        if self._steps > _MOST_STEPS:
            return as_listed(UNKNOWN)
        if len(found) == 1:
            return found[0]
        return Listed((item for each in found for item in each.items), all(each.is_sure for each in found))

    def _block(self, body: list[ast.stmt], scope: Scope) -> None:
        module = scope.module
        for place, node in enumerate(body, 1):
            self._steps += 1
            self._doubts.where = where = f"{module.file}, line {node.lineno}"
            if not isinstance(node, _COMPOUND) and module.installs_in(node):
                self.importer.part.installs = True
            try:
                getattr(self, f"_on_{type(node).__name__.lower()}", self._on_other)(node, scope)
            except Stop as stop:
                stop.where = stop.where or where
                stop.statement = node
                raise
            except Leave as leave:
                if not leave.is_sure:
                    self._maybe(body[place:], scope)
                    leave.jump = max(leave.jump, scopes.furthest_jump(body[place:]))
                raise

    def _maybe(self, body: list[ast.stmt], scope: Scope) -> None:
        """For statements that may or may not run. The caller sees to their jumps."""
        if not scope.module.is_of_node:
            forget(body, scope)
            return
        with blurring(body, scope), self._doubts.maybe(), contextlib.suppress(Leave):
            self._block(body, scope)

    def _on_other(self, node: Any, scope: Scope) -> None:
        """Such as `while` and `match`: which of its blocks run, and how often, is not known."""
        forget([node], scope)
        for part in (node, *getattr(node, "cases", ())):
            self._maybe(getattr(part, "body", []), scope)
            self._maybe(getattr(part, "orelse", []), scope)
        forget([node], scope)
        leave_if_they_may([node])

    def _on_import(self, node: ast.Import, scope: Scope) -> None:
        for alias in node.names:
            module = self.importer.module(alias.name)
            top = alias.name.partition(".")[0]
            is_top = alias.asname or module is UNKNOWN or top == alias.name
            scope.set(alias.asname or top, module if is_top else self.importer.module(top))

    def _on_importfrom(self, node: ast.ImportFrom, scope: Scope) -> None:
        if node.level:
            folder = os.path.normpath(os.path.join(str(scope.module.file), *[os.pardir] * node.level))
            names = node.module.split(".") if node.module else ()
            module = self.importer.below(self.importer.package_at(folder), names)
        else:
            module = self.importer.module(str(node.module))
        for alias in node.names:
            if alias.name == "*":
                self._import_all(module, scope)
            else:
                scope.set(alias.asname or alias.name, self.values.of_module(module, alias.name, ImportError))

    def _import_all(self, module: Any, scope: Scope) -> None:
        if not isinstance(module, Module):
            if is_real(module):
                scope.names.update((name, UNKNOWN) for name in dir(module) if name[0] != "_")
            scope.module.is_open = True
            return
        exported = as_listed(module.names["__all__"]).items if "__all__" in module.names else None
        for name, value in list(module.names.items()):
            if not name.startswith("__"):
                is_exported = name[0] != "_" if exported is None else name in exported
                scope.set(name, value if is_exported and not is_plain(value) else UNKNOWN)
        for name in exported or ():
            if isinstance(name, str) and name not in module.names and module.folders:  # a submodule, which * loads
                scope.set(name, self.values.of_module(module, name, AttributeError))
        if module.is_open or module.is_loading or exported is not None:
            scope.module.is_open = True

    def _on_expr(self, node: ast.Expr, scope: Scope) -> None:
        self.values.value(node.value, scope)

    def _on_assign(self, node: ast.Assign, scope: Scope) -> None:
        value = self.values.value(node.value, scope)
        for target in node.targets:
            self.values.assign(target, value, scope)

    def _on_annassign(self, node: ast.AnnAssign, scope: Scope) -> None:
        self.values.assign(node.target, self.values.value(node.value, scope), scope)

    def _on_augassign(self, node: ast.AugAssign, scope: Scope) -> None:
        old, value = self.values.value(node.target, scope), self.values.value(node.value, scope)
        if isinstance(old, Table):
            old.is_sure = False
        self.values.assign(node.target, self.values.combined(old, node.op, value), scope)

    def _on_delete(self, node: ast.Delete, scope: Scope) -> None:
        for target in node.targets:
            owner = self.values.value(target.value, scope) if isinstance(target, ast.Subscript) else None
            if isinstance(owner, (Listed, Table)):
                owner.is_sure = False

    def _on_functiondef(self, node: ast.FunctionDef | ast.AsyncFunctionDef, scope: Scope) -> None:
        for item in node.decorator_list:
            self.values.value(item, scope)
        given, module = node.args, scope.module
        pairs = [*zip(reversed([*given.posonlyargs, *given.args]), reversed(given.defaults))]
        pairs += [(name, value) for name, value in zip(given.kwonlyargs, given.kw_defaults) if value]
        defaults = {name.arg: self.values.value(value, scope) for name, value in pairs}
        is_plain_function = isinstance(node, ast.FunctionDef) and not node.decorator_list and scope.outer is None
        if not (module.is_of_node or (is_plain_function and module.imports_in(node))):
            scope.set(node.name, UNKNOWN)
            return
        home = scope.outer if scope.is_class and scope.outer else scope  # a method does not see its class's names
        lines = node.lineno, node.end_lineno or node.lineno
        function = Function(home, lines, defaults, set(map(_last_name, node.decorator_list)))
        function.is_async = isinstance(node, ast.AsyncFunctionDef)
        scope.set(node.name, function)

    _on_asyncfunctiondef = _on_functiondef

    def _on_classdef(self, node: ast.ClassDef, scope: Scope) -> None:
        for item in node.decorator_list:
            self.values.value(item, scope)
        bases = [self.values.value(item, scope) for item in node.bases]
        inner = Scope(scope.module, scope, is_class=True)
        self._block(node.body, inner)
        scope.set(node.name, Class(inner.names, bases) if scope.module.is_of_node else UNKNOWN)

    def _on_return(self, node: ast.Return, scope: Scope) -> None:
        raise Leave(Jump.RETURN, value=self.values.value(node.value, scope) if node.value else None)

    def _on_break(self, node: ast.Break, scope: Scope) -> None:
        raise Leave(Jump.BREAK)

    def _on_continue(self, node: ast.Continue, scope: Scope) -> None:
        raise Leave(Jump.CONTINUE)

    def _on_raise(self, node: ast.Raise, scope: Scope) -> None:
        name = _last_name(node.exc)
        kind = getattr(builtins, name, None)
        types = tuple(each.__name__ for each in kind.__mro__) if isinstance(kind, type) else ()
        self._raise(scope.module, types, name or "an error")

    def _on_if(self, node: ast.If, scope: Scope) -> None:
        truth = self.values.truth(node.test, scope)
        if truth is not None:
            try:
                self._block(node.body if truth else node.orelse, scope)
            finally:
                allow(node.orelse if truth else node.body, scope)
            return
        doubts = self._doubts.found
        before = len(doubts)
        self._maybe(node.body, scope)
        after_body = len(doubts)
        self._maybe(node.orelse, scope)
        if len(doubts) > before:
            test = ast.dump(node.test).lower()
            is_one_branch_clean = after_body in (before, len(doubts))
            # Code that asks for a version has a branch for the one that is installed, and the other is bound to fail.
            if "version" in test and is_one_branch_clean:
                del doubts[before:]
            else:
                doubts[before:] = [stop for stop in doubts[before:] if not self._is_asked_for(stop, test)]
        leave_if_they_may([node])

    def _is_asked_for(self, stop: Stop, test: str) -> bool:
        """Whether the test is about the optional package that is missing, as `flash_enabled()` is about flash_attn."""
        if stop.kind != "missing" or stop.modules[0] in self.importer.part.required or "." in stop.modules[0]:
            return False
        return stop.modules[0].partition("_")[0].lower() in test.replace("_", "")

    def _on_for(self, node: ast.For, scope: Scope) -> None:
        listed = self.turns_over(self.values.value(node.iter, scope))
        is_sure = True
        try:
            for item in list(listed.items):
                self.values.assign(node.target, item, scope)
                if not (is_sure and listed.is_sure):
                    forget(node.body, scope)
                    self._maybe(node.body, scope)
                    continue
                try:
                    self._block(node.body, scope)
                except Leave as leave:
                    if leave.is_sure and leave.jump is Jump.RETURN:
                        raise
                    if leave.is_sure and leave.jump is Jump.BREAK:
                        return
                    is_sure = leave.jump is Jump.CONTINUE
        finally:
            if not (is_sure and listed.is_sure):
                forget([node.target, *node.body], scope)
            allow([node], scope)
        if is_sure and listed.is_sure:
            self._block(node.orelse, scope)
        else:
            self._maybe(node.orelse, scope)
            leave_if_they_may([node])

    def _lets_errors_out(self, manager: Any) -> bool:
        """Whether an error in a `with` block is known to get past this context manager."""
        if isinstance(manager, Instance):
            leaving = manager.of.find("__exit__")
            return isinstance(leaving, Function) and not any(
                isinstance(item, ast.Return) and item.value and getattr(item.value, "value", True)
                for item in scopes.inside(self._definition(leaving).body)
            )
        maker = manager.by if isinstance(manager, Made) else None
        if isinstance(maker, Function):
            return not any(isinstance(item, ast.ExceptHandler) for item in scopes.inside(self._definition(maker).body))
        if isinstance(maker, Foreign) and maker.value not in (contextlib.suppress, contextlib.ExitStack):
            return bool(_LETS_ERRORS_OUT.match(str(getattr(maker.value, "__module__", ""))))
        return isinstance(manager, Listed)  # of os.scandir

    def _on_with(self, node: ast.With, scope: Scope) -> None:
        suppressed: list[ast.expr] = []
        is_known = True
        for item in node.items:
            manager = self.values.value(item.context_expr, scope)
            if isinstance(manager, Made) and is_same(manager.by, contextlib.suppress):
                suppressed += getattr(item.context_expr, "args", [ast.Name("Exception")])
            elif not self._lets_errors_out(manager):
                is_known = False
            if item.optional_vars:
                self.values.assign(item.optional_vars, manager if isinstance(manager, Listed) else UNKNOWN, scope)
        handlers = [ast.ExceptHandler(ast.Tuple(suppressed), None, [])] if suppressed else []
        try:
            self._on_try(ast.Try(node.body, handlers, [], []), scope)
        except Stop as stop:
            if is_known or not stop.types:
                raise
            self._doubts.note(stop)
            forget(node.body, scope)

    _on_asyncwith = _on_with

    def _handle(self, node: ast.Try, stop: Stop, scope: Scope) -> None:
        handler = next((each for each in node.handlers if catches(each, stop)), None)
        if handler is None:
            # An error that reading does not see may have led to a handler before the failure was reached.
            is_reached = stop.statement in _first_steps(node.body)
            if is_reached or not (node.handlers and scope.module.is_of_node):
                raise stop
            self._doubts.note(stop)
            forget([node], scope)
            leave_if_they_may([node])
            return
        has_fallback = any(isinstance(item, (ast.Import, ast.ImportFrom)) for item in handler.body)
        if scope.module.is_of_node:
            self.importer.part.note_caught(stop, has_fallback)
        if handler.name:
            scope.set(handler.name, UNKNOWN)
        self._handling.append(stop)
        try:
            self._block(handler.body, scope)
        finally:
            self._handling.pop()
            allow([node], scope)

    def _attempt(self, node: ast.Try, scope: Scope) -> None:
        unseen = self._doubts.unseen
        is_plain_try = all(map(_cannot_fail_unseen, node.body))

        def is_sure_to_pass() -> bool:
            return not node.handlers or (is_plain_try and self._doubts.unseen == unseen)

        try:
            with self._doubts.guarded(node.handlers), blurring([] if is_sure_to_pass() else node.body, scope):
                self._block(node.body, scope)
        except Stop as stop:
            self._handle(node, stop, scope)
            return
        except Leave as leave:
            if not is_sure_to_pass():
                forget(node.handlers, scope)
                leave.is_sure = False
                leave.jump = max(leave.jump, scopes.furthest_jump(node.handlers))
            raise
        if is_sure_to_pass():
            allow(node.handlers, scope)
            self._block(node.orelse, scope)
            return
        # What it imported is there. What a handler would set otherwise is not known.
        imported = scopes.bound_in(item for item in node.body if isinstance(item, (ast.Import, ast.ImportFrom)))
        kept = {name: scope.get(name) for name in imported if self._doubts.unseen == unseen}
        self._maybe(node.orelse, scope)
        forget(node.handlers, scope)
        if is_plain_try:
            forget(node.body, scope)
        scope.names.update(kept)
        leave_if_they_may([*node.handlers, *node.orelse])

    def _on_try(self, node: ast.Try, scope: Scope) -> None:
        try:
            self._attempt(node, scope)
        except Leave:
            self._block(node.finalbody, scope)
            raise
        self._block(node.finalbody, scope)

    _on_trystar = _on_try
