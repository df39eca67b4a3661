"""Foresees calls between a node and the app that an update would break. Such a node loads, and then fails in a job.

Only what the files settle counts, and only what is new with the update.
"""

import ast
import operator
import re
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from itertools import takewhile
from pathlib import Path

from torchkeeper.knowledge.apps import profile_of
from torchkeeper.model import Environment, Launch
from torchkeeper.observe.apps import app_parts
from torchkeeper.observe.apps.app_parts import Source
from torchkeeper.observe.code import code_files
from torchkeeper.observe.code.call_sites import Call, CallSites, Function, Use, call_sites, parsed
from torchkeeper.system import files
from torchkeeper.wording import counted, one_line

_MOST_BYTES = 1_000_000
_MAKES_NAMES = re.compile(rb"import \*|globals\(\)|def __getattr__\(\s*(?!self)")
_METHOD = re.compile(rb"def (\w+)\(\s*self\s*,\s*(\w+)[^,()]*,\s*(\w+)[^,()]*,\s*(\w+)")
_ALIKE = 4  # so many of a replacement's first parameters must be those of the app's method


def _names(arguments: ast.arguments) -> list[str]:
    return [each.arg for each in (*arguments.posonlyargs, *arguments.args) if each.arg != "self"]


def why_unfit(call: Call, arguments: ast.arguments) -> str | None:
    """What is wrong with the call, to follow "with". A first parameter called self is taken as given."""
    positional = _names(arguments)
    known = {*positional, *(each.arg for each in arguments.kwonlyargs)}
    if not arguments.kwarg and (unknown := [name for name in call.named if name not in known]):
        return f"the argument {unknown[0]}, which it does not take"
    if not arguments.vararg and call.positional > len(positional):
        return f"{counted(call.positional, 'argument')}, and it takes {len(positional)}"
    if twice := [name for name in call.named if name in positional[: call.positional]]:
        return f"two values for {twice[0]}"
    needed = positional[call.positional : len(positional) - len(arguments.defaults)]
    needed += [
        each.arg for each, default in zip(arguments.kwonlyargs, arguments.kw_defaults, strict=True) if not default
    ]
    absent = [name for name in needed if name not in call.named]
    return f"no value for {absent[0]}" if absent and call.is_whole else None


def _in_common(ours: Sequence[str], theirs: Sequence[str]) -> tuple[int, int]:
    """How many names the two begin with, and how few only one of them has."""
    return len(list(takewhile(bool, map(operator.eq, ours, theirs)))), -len(set(ours) ^ set(theirs))


def _parameters(node: ast.stmt) -> ast.arguments | None:
    """Those of a function, or of a class's own __init__. A decorator may change them."""
    if isinstance(node, ast.ClassDef) and not node.decorator_list:
        node = next((each for each in node.body if isinstance(each, Function) and each.name == "__init__"), node)
    if isinstance(node, Function) and all("torch." in ast.unparse(each) for each in node.decorator_list):
        return node.args
    return None


class _App:
    """One version of the app's code."""

    def __init__(self, folder: Path, not_code: Sequence[str]) -> None:
        found = (path for path in code_files.source_files(folder, not_code) if path.endswith(".py"))
        self._files = {path: files.first_bytes(folder / path, _MOST_BYTES) for path in found}
        self._folders = {parent.as_posix() for path in self._files for parent in Path(path).parents}
        self._bodies: dict[str, list[ast.stmt]] = {}

    def _body(self, path: str) -> list[ast.stmt]:
        if path not in self._bodies:
            tree = parsed(self._files[path])
            self._bodies[path] = tree.body if tree else []
        return self._bodies[path]

    @cached_property
    def _methods(self) -> dict[tuple[str, ...], list[tuple[str, str]]]:
        """Each one's name and file, by its first three parameters."""
        found: dict[tuple[str, ...], list[tuple[str, str]]] = {}
        for path, source in self._files.items():
            for name, *first in (map(bytes.decode, each) for each in _METHOD.findall(source)):
                found.setdefault(tuple(first), []).append((name, path))
        return found

    def misfit(self, use: Use) -> str | None:
        """What the node does wrong with this use."""
        module, *rest = use.name.split(".")
        while rest and (f"{module}/{rest[0]}" in self._folders or f"{module}/{rest[0]}.py" in self._files):
            module += f"/{rest.pop(0)}"
        path = next((each for each in (f"{module}.py", f"{module}/__init__.py") if each in self._files), None)
        if not rest or not (path or module in self._folders):
            return None
        source, name = self._files.get(path or "", b""), f"{module.replace('/', '.')}.{rest[0]}"
        if not re.search(rf"\b{rest[0]}\b".encode(), source):
            return (
                None if _MAKES_NAMES.search(source) or rest[0].startswith("__") else f"uses {name}, which is not there"
            )
        bindings = re.findall(rf"(?m)^\s*(?:(?:async def|def|class) {rest[0]}\b|{rest[0]} *=[^=])".encode(), source)
        if not (path and use.call) or rest[1:] or len(bindings) != 1:
            return None
        defined = (each for each in self._body(path) if getattr(each, "name", None) == rest[0])
        parameters = next(map(_parameters, defined), None)
        why = why_unfit(use.call, parameters) if parameters else None
        return why and f"calls {name} with {why}"

    def _replaced(self, ours: Sequence[str], patched: set[str]) -> Iterator[tuple[ast.ClassDef, Function]]:
        for name, path in set(self._methods.get(tuple(ours[:3]), ())):
            if name in patched and name != "forward":  # torch calls that one, so no call of it is to be seen
                for owner in (each for each in self._body(path) if isinstance(each, ast.ClassDef)):
                    yield from (
                        (owner, each) for each in owner.body if isinstance(each, Function) and each.name == name
                    )

    def misfit_as_replacement(self, parameters: ast.arguments, patched: set[str]) -> str | None:
        """For a function that a node may put in the place of a method, which the app then calls."""
        ours = _names(parameters)
        candidates = [
            (_in_common(ours, _names(each.args)), owner, each) for owner, each in self._replaced(ours, patched)
        ]
        best = max((score for score, _, _ in candidates), default=(0, 0))
        verdicts = []
        for score, owner, method in candidates:
            if score == best and best[0] >= _ALIKE:
                calls = (each for each in ast.walk(owner) if isinstance(each, ast.Call))
                own = (Call.of(each) for each in calls if ast.unparse(each.func) == f"self.{method.name}")
                why = next(filter(None, (why_unfit(call, parameters) for call in own)), None)
                verdicts.append(f"replaces {method.name} with its own, and that is called with {why}" if why else "")
        return min(verdicts, default="") or None  # where several are as alike, all must disagree with it


class Foresight:
    def __init__(self, environment: Environment, launch: Launch) -> None:
        self._environment = environment
        self._launch = launch
        self._code = profile_of(environment.app).code
        self._apps: dict[Path, _App] = {}
        self._sites: dict[bytes, CallSites] = {}

    def _app(self, source: Source) -> _App:
        assert self._code
        if source.folder not in self._apps:
            self._apps[source.folder] = _App(source.folder, self._code.not_code)
        return self._apps[source.folder]

    def _sites_of(self, node: Source) -> dict[str, CallSites]:
        assert self._code
        paths = (
            list(code_files.source_files(node.folder, ("test", "tests"))) if node.requirements else [node.files[0].name]
        )
        # A node may have a module of its own that is named like one of the app's.
        modules = [name for name in self._code.modules if f"{name}.py" not in paths or not node.paths]
        found = {}
        for path in sorted(path for path in paths if path.endswith(".py")):
            source = files.first_bytes(node.folder / path, _MOST_BYTES)
            if source not in self._sites:
                self._sites[source] = call_sites(source, modules)
            found[path] = self._sites[source]
        return found

    def _between(self, node: Source, app: _App) -> dict[str, str]:
        """Each misfit, and where it is."""
        by_file = self._sites_of(node)
        found: dict[str, str] = {}
        patched = {name for sites in by_file.values() for name in sites.set_names}
        for path, sites in by_file.items():
            for use in sites.uses:
                # What it sets or asks for by name, it has thought of.
                name = use.name.rpartition(".")[2]
                is_handled = name in patched or name in sites.tested_names
                if not is_handled and (what := app.misfit(use)):
                    found.setdefault(what, f"{path}, line {use.line}")
            for line, parameters in sites.functions:
                if what := app.misfit_as_replacement(parameters, patched):
                    found.setdefault(what, f"{path}, line {line}")
        return found

    def misfits(self, copies: Mapping[str, Path]) -> dict[str, str]:
        """A sentence for each node's id. `copies` has the new code of the parts that move."""
        present = {source.id: source for source in app_parts.sources(self._environment, self._launch)}
        updated = app_parts.sources(self._environment, self._launch, copies)
        if not (self._code and self._code.modules and updated and updated[0].kind == "app"):
            return {}
        app, found = updated[0], {}
        for node in updated:
            if node.kind != "node" or copies.keys().isdisjoint((node.id, app.id)):
                continue
            new = self._between(node, self._app(app))
            old = self._between(present[node.id], self._app(present[app.id])) if new else {}
            if fresh := [f"{what} ({where})" for what, where in new.items() if what not in old]:
                more = f" There {'are' if fresh[2:] else 'is'} {len(fresh) - 1} more like it." if fresh[1:] else ""
                found[node.id] = f"{one_line(node.name, 80)} may fail in a job: it {one_line(fresh[0])}.{more}"
        return found
