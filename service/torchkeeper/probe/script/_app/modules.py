"""Finds the app's and the nodes' modules as Python would, and parses them."""

from __future__ import annotations

import ast
import os
import re
import warnings
from importlib import machinery
from typing import Any, Iterable

from .outlines import Outlines
from .packages import UNKNOWN, Stop

MOST_BYTES = 2_000_000  # its syntax tree takes about a hundred times as much
_HEAD_BYTES = 200_000
_LOADERS: Any = (
    (machinery.ExtensionFileLoader, machinery.EXTENSION_SUFFIXES),
    (machinery.SourceFileLoader, [".py"]),
    (machinery.SourcelessFileLoader, [".pyc"]),
)
_MAKES_NAMES = re.compile(rb"globals\(\)|locals\(\)|vars\(\)|exec\(|modules\[__name__\]|def __getattr__\(\s*(?!self)")
_GLOBAL = re.compile(rb"global +(\w+(?: *, *\w+)*)")


class Module:
    """One of the app's or a node's modules. With no `file` it is a folder without __init__.py."""

    def __init__(self, name: str, file: str | None, folders: list[str]) -> None:
        self.name, self.file, self.folders = name, file, folders
        self.names: dict[str, Any] = {"__name__": name, "__file__": file, "__path__": UNKNOWN, "__doc__": UNKNOWN}
        self.changing: set[str] = set()  # names that a function may set at any time
        self.is_open = False  # it may have names that reading does not show
        self.is_loading = False
        self.import_lines: list[int] = []  # of the indented imports
        self.failure: Stop | None = None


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
            return ast.parse(source[:end]).body
        except (SyntaxError, ValueError):
            continue
    return []


def _statements(file: str, source: bytes) -> list[ast.stmt]:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return _head(source) if len(source) > MOST_BYTES else ast.parse(source, file).body


def parse(module: Module, source: bytes, outlines: Outlines) -> list[ast.stmt]:
    """This is the app's own Python, so what does not parse here does not load there."""
    module.is_open = len(source) > MOST_BYTES or bool(_MAKES_NAMES.search(source))
    module.changing = {name.strip() for names in _GLOBAL.findall(source) for name in names.decode().split(",")}
    module.names.update(dict.fromkeys(module.changing, UNKNOWN))
    lines = enumerate(source.splitlines(), 1)
    module.import_lines = [number for number, line in lines if b"import" in line and line[:1] in b" \t"]
    try:
        file = str(module.file)
        return list(outlines.of(file, source, module.import_lines, lambda: _statements(file, source)))
    except (SyntaxError, ValueError) as error:
        raise Stop.like("code", error) from None


class Finder:
    def __init__(self) -> None:
        self.finders: dict[str, machinery.FileFinder] = {}
        self.only: dict[str, str] = {}  # for a folder that is on the path just while one module loads, that module

    def find(self, name: str, folders: Iterable[str]) -> tuple[str | None, list[str]]:
        """The module's file, and the folders of its submodules."""
        portions: list[str] = []
        for folder in (each for each in folders if self.only.get(each, name) == name):
            if folder not in self.finders:
                self.finders[folder] = machinery.FileFinder(folder, *_LOADERS)
            try:
                spec = self.finders[folder].find_spec(name)
            except (OSError, ValueError):
                continue
            if spec and spec.loader:
                return spec.origin, list(spec.submodule_search_locations or ())
            portions += spec.submodule_search_locations or () if spec else ()
        return None, portions


def lies_below(folder: str, name: str) -> bool:
    """Whether a module of this name is anywhere in the folder."""
    for count, (_, folders, files) in enumerate(os.walk(folder)):
        if name in folders or f"{name}.py" in files or count > 5000:
            return True
        folders[:] = [each for each in folders if each not in (".git", "node_modules")]
    return False
