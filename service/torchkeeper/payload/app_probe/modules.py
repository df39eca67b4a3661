"""Finds the app's and the nodes' modules as Python would, and parses them."""

from __future__ import annotations

import ast
import bisect
import itertools
import os
import re
from collections import Counter
from importlib import machinery
from typing import Any, Iterable, Iterator

from .outlines import Outlines, parsed
from .packages import UNKNOWN, Stop

MOST_BYTES = 2_000_000  # its syntax tree takes about a hundred times as much
_HEAD_BYTES = 200_000
_LOADERS: Any = (
    (machinery.ExtensionFileLoader, machinery.EXTENSION_SUFFIXES),
    (machinery.SourceFileLoader, [".py"]),
    (machinery.SourcelessFileLoader, [".pyc"]),
)
_MAKES_NAMES = re.compile(rb"globals\(\)|locals\(\)|vars\(\)|exec\(|modules\[__name__\]|def __getattr__\(\s*(?!self)")
_INSTALLS = re.compile(
    rb"""(?:['"]pip3?['"]\s*,|pip\w*\(\s*\[|pip\w*\s*\+\s*\[)\s*['"]install"""
    rb"""|run_pip\(|pip\.main\(|system\([^)\n]{0,99}pip3? install"""
)
_CONFLICT = re.compile(rb"^>{7} ", re.MULTILINE)
_GLOBAL = re.compile(rb"(?:global|nonlocal) +(\w+(?: *, *\w+)*)")


def _has_line_in(lines: list[int], node: ast.stmt) -> bool:
    return bisect.bisect_left(lines, node.lineno) < bisect.bisect(lines, node.end_lineno or 0)


class Module:
    """One of the app's or a node's modules. With no `file` it is a folder without __init__.py."""

    def __init__(self, name: str, file: str | None, folders: list[str], is_of_node: bool) -> None:
        self.name = name
        self.file = file
        self.folders = folders
        self.is_of_node = is_of_node
        self.names: dict[str, Any] = {"__name__": name, "__file__": file, "__doc__": UNKNOWN}
        self.names.update(__path__=tuple(folders), __package__=name if folders else name.rpartition(".")[0])
        self.unbound: set[str] = set()  # those of `names` whose statements did not run
        self.changing: Counter[str] = Counter()  # names that functions may set at any time, and how many do
        self.first_values: dict[str, Any] = {}  # of those
        self.is_open = False  # it may have names that reading does not show
        self.is_loading = self.has_unread_imports = False
        self.import_lines: list[int] = []
        self.install_lines: list[int] = []
        self.failure: Stop | None = None

    def imports_in(self, node: ast.stmt) -> bool:
        return _has_line_in(self.import_lines, node)

    def installs_in(self, node: ast.stmt) -> bool:
        return _has_line_in(self.install_lines, node)

    def values_before(self, function: ast.FunctionDef) -> dict[str, Any]:
        """The globals that this function alone sets, as its first call finds them: `if INITIALIZED: return`."""
        names = (name for node in function.body if isinstance(node, ast.Global) for name in node.names)
        return {name: self.first_values.get(name, UNKNOWN) for name in names if self.changing[name] == 1}


def install_lines(source: bytes) -> list[int]:
    """Where it calls pip."""
    if b"pip" not in source:
        return []
    return [source.count(b"\n", 0, found.start()) + 1 for found in _INSTALLS.finditer(source)]


def read(file: str) -> bytes:
    try:
        with open(file, "rb") as stream:
            return stream.read(MOST_BYTES + 1)
    except OSError:
        return b""


def _head(source: bytes) -> list[ast.stmt]:
    """The first statements of a file that is too long to parse."""
    starts = [found.start() for found in re.finditer(rb"\n(?=[A-Za-z_@])", source[:_HEAD_BYTES])]
    for end in reversed(starts[-3:]):
        try:
            return parsed(source[:end]).body
        except (SyntaxError, ValueError):
            continue
    return []


def _has_later_import(file: str, after: int) -> bool:
    with open(file, "rb") as stream:
        return any(b"import" in line[:200] for line in itertools.islice(stream, after, None))


def parse(module: Module, source: bytes, outlines: Outlines) -> list[ast.stmt]:
    """This is the app's own Python, so what does not parse here does not load there."""
    module.is_open = len(source) > MOST_BYTES or bool(_MAKES_NAMES.search(source))
    module.changing.update(name.strip() for names in _GLOBAL.findall(source) for name in names.decode().split(","))
    module.names.update(dict.fromkeys(module.changing, UNKNOWN))
    module.import_lines = [number for number, line in enumerate(source.splitlines(), 1) if b"import" in line]
    module.install_lines = install_lines(source)
    if len(source) > MOST_BYTES:
        head = _head(source)
        module.has_unread_imports = _has_later_import(str(module.file), (head[-1].end_lineno or 0) if head else 0)
        return head
    try:
        return outlines.of(str(module.file), source)
    except (SyntaxError, ValueError) as error:
        raise Stop.like("conflict" if _CONFLICT.search(source) else "code", error) from None


class Finder:
    def __init__(self) -> None:
        self.finders: dict[str, machinery.FileFinder] = {}
        self.only: dict[str, str] = {}  # for a folder that is on the path just while one module loads, that module

    def find(self, name: str, folders: Iterable[str]) -> tuple[str | None, list[str]]:
        """The module's file, and the folders of its submodules."""
        portions: list[str] = []
        for folder in folders:
            if self.only.get(folder, name) != name:
                continue
            if folder not in self.finders:
                self.finders[folder] = machinery.FileFinder(folder, *_LOADERS)
            try:
                spec = self.finders[folder].find_spec(name)
            except (OSError, ValueError):
                continue
            if spec is None:
                continue
            below = list(spec.submodule_search_locations or ())
            if spec.loader:
                return spec.origin, below
            portions += below  # of a namespace package
        return None, portions


def _walk(folder: str) -> Iterator[tuple[str, list[str], list[str]]]:
    for top, folders, files in itertools.islice(os.walk(folder), 5000):
        yield top, folders, files
        folders[:] = [each for each in folders if each not in (".git", "node_modules")]


def lies_below(folder: str, name: str) -> bool:
    """Whether a module of this name is anywhere in the folder."""
    return any(name in folders or f"{name}.py" in files for _, folders, files in _walk(folder))


def files_below(folder: str) -> Iterator[str]:
    paths = (os.path.join(top, name) for top, _, files in _walk(folder) for name in sorted(files))
    return (path for path in paths if path.endswith(".py") and os.path.isfile(path))
