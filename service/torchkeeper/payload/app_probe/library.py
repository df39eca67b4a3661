"""Works out calls to Python's own library: paths, text, lists of files, and the ways to import by name.

Only what is listed here is called, and none of it writes.
"""

from __future__ import annotations

import glob
import importlib.machinery
import importlib.util
import itertools
import os
import pathlib
import pkgutil
import platform
import re
import runpy
import sys
from typing import Any, Callable

from .importing import Importer, is_real
from .modules import Module
from .packages import UNKNOWN
from .values import Arguments, FileSpec, Foreign, Listed, Table, applied, as_listed, is_plain

_MOST_FILES = 2000
_PURE: tuple[Callable[..., Any], ...] = (
    *(os.path.join, os.path.dirname, os.path.normpath, os.path.basename, os.path.splitext, os.path.split, os.fspath),
    *(pathlib.Path, platform.system, platform.machine, str, len),
)
# A relative path would start from the app's working folder, which is not ours.
_OF_FULL_PATHS: tuple[Callable[..., Any], ...] = (
    *(os.path.abspath, os.path.realpath, os.path.relpath, os.path.exists, os.path.isfile, os.path.isdir),
)
_TEXT_METHODS = """startswith endswith lower upper format replace split rsplit strip lstrip rstrip partition rpartition
    removeprefix removesuffix isidentifier""".split()  # noqa: SIM905
_PATH_METHODS = ("joinpath", "with_name", "with_suffix", "relative_to", "as_posix")
_FULL_PATH_METHODS = ("resolve", "absolute", "exists", "is_file", "is_dir")
_MEMBERS = ("parent", "parents", "parts", "name", "stem", "suffix", "ispkg", "major", "minor")
_ASKS_IF_INSTALLED = re.compile(r"is_\w+_available")
_ASKS_FOR_CARD = re.compile(r"cuda|gpu|[xnt]pu|mps|bf16|tf32|flash")


def is_full_path(value: Any) -> bool:
    return isinstance(value, (str, pathlib.PurePath)) and os.path.isabs(value)


def has_huge_width(text: Any) -> bool:
    """As in "{:9999999999}", which would fill the memory."""
    return isinstance(text, str) and bool(re.search(r"[%:][^%{}]*\d{5}", text))


def member(owner: Any, name: str) -> Any:
    """An attribute of something plain."""
    if name == "path" and isinstance(owner, pathlib.Path):  # which stands for os.scandir's entry
        return str(owner)
    return getattr(owner, name, UNKNOWN) if name in _MEMBERS else UNKNOWN


def is_same(value: Any, real: Any) -> bool:
    return isinstance(value, Foreign) and value.value is real


def _change_list(owner: Listed, name: str, arguments: Arguments, is_sure: bool) -> Any:
    if name == "copy":
        return Listed(owner.items, owner.is_sure)
    if name in ("append", "add", "insert"):
        added = Listed(arguments.positional[-1:])
    elif name in ("extend", "update"):
        added = as_listed(arguments.get(0, ""))
    else:
        added = Listed(is_sure=name in ("sort", "reverse", "index", "count"))
    owner.items += added.items[:_MOST_FILES]
    if not (is_sure and added.is_sure):
        owner.doubt()
    return UNKNOWN


def _use_table(owner: Table, name: str) -> Any:
    if name in ("keys", "values", "items"):
        return Listed(getattr(owner.entries, name)(), as_listed(owner).is_sure)
    if name not in ("get", "copy"):
        owner.is_sure = False
        owner.put(UNKNOWN, UNKNOWN)
    return UNKNOWN


class Library:
    def __init__(self, importer: Importer) -> None:
        self._importer, self._doubts = importer, importer.doubts
        handlers: dict[Any, Callable[[Arguments, Module], Any]] = {
            importlib.import_module: self._import_module,
            __import__: self._import,
            importlib.util.find_spec: self._find_spec,
            importlib.util.spec_from_file_location: lambda given, _: FileSpec(given.get(1, "location")),
            importlib.machinery.SourceFileLoader: lambda given, _: FileSpec(given.get(1, "path")),
            runpy.run_path: lambda given, _: self._load_file(given.get(0, "path_name")),
            **dict.fromkeys((exec, runpy.run_module), lambda *_: self._doubts.lose_track()),
            os.listdir: lambda given, _: self._listing(os.listdir, given.get(0, "path")),
            os.scandir: lambda given, _: self._listing(lambda path: pathlib.Path(path).iterdir(), given.get(0, "path")),
            **dict.fromkeys((glob.glob, glob.iglob), self._glob),
            os.walk: self._walk,
            pkgutil.iter_modules: self._iter_modules,
            **dict.fromkeys((list, set, tuple, sorted, reversed), self._copy),
            enumerate: self._enumerate,
            filter: lambda given, _: Listed(as_listed(given.get(1, "")).items, is_sure=False),
            hasattr: self._hasattr,
        }
        self._handlers = {id(function): handler for function, handler in handlers.items()}

    def call(self, function: Any, given: Arguments, caller: Module) -> Any:
        if id(function) in self._handlers:
            return self._handlers[id(function)](given, caller)
        if given.named or not given.are_known:
            return UNKNOWN
        if any(function is each for each in _PURE):
            return applied(function, *given.positional)
        if any(function is each for each in _OF_FULL_PATHS) and all(map(is_full_path, given.positional)):
            return applied(function, *given.positional)
        return UNKNOWN if given.positional or not caller.is_of_node else self._is_available(function)

    def _is_available(self, function: Any) -> Any:
        """Such as diffusers' is_xformers_available, which guards an import."""
        name = function.__name__ if type(function).__name__ in ("function", "_lru_cache_wrapper") else ""
        if not _ASKS_IF_INSTALLED.fullmatch(name) or _ASKS_FOR_CARD.search(name):
            return UNKNOWN
        answer = applied(function)
        return answer if isinstance(answer, bool) else UNKNOWN

    def method(self, owner: Any, name: str, given: Arguments) -> Any:
        if name in ("exec_module", "load_module"):
            return self._load_file(owner.path if isinstance(owner, FileSpec) else UNKNOWN)
        if isinstance(owner, Listed):
            return _change_list(owner, name, given, self._doubts.is_sure)
        if isinstance(owner, Table):
            return _use_table(owner, name)
        if isinstance(owner, Foreign):
            self._steer(owner.value, name, given)
            return UNKNOWN
        if isinstance(owner, str) and name == "join":
            pieces = as_listed(given.get(0, ""))
            return applied(owner.join, tuple(pieces.items)) if pieces.is_sure else UNKNOWN
        if isinstance(owner, pathlib.Path) and name in ("iterdir", "glob", "rglob"):
            return self._listing(lambda folder: getattr(folder, name)(*given.positional), owner)
        if isinstance(owner, pathlib.PurePath):
            is_listed = name in _PATH_METHODS or (name in _FULL_PATH_METHODS and is_full_path(owner))
        else:
            is_listed = isinstance(owner, str) and name in _TEXT_METHODS and not has_huge_width(owner)
        if not (is_listed and given.are_known and all(map(is_plain, given.named.values()))):
            return UNKNOWN
        return applied(lambda *known: getattr(owner, name)(*known, **given.named), *given.positional)

    def _steer(self, owner: Any, name: str, given: Arguments) -> None:
        """Follows a change to sys.path, os.environ or sys.modules."""
        first = given.get(0, "")
        part = self._importer.part
        if owner is sys.path and name in ("insert", "append", "extend") and given.positional:
            added = as_listed(first).items if name == "extend" else given.positional[-1:]
            # A folder that may not be on the path at all must hide no package.
            folders = part.first if name == "insert" and self._doubts.is_sure else part.last
            folders[:0] = [os.path.normpath(path) for path in added if is_full_path(path)]
        elif owner is os.environ and name == "setdefault" and isinstance(first, str):
            self.set_variable(first, os.environ.get(first, given.get(1, "")))
        elif owner is sys.modules and name == "setdefault":
            self._importer.plant(first, given.get(1, ""))

    def set_variable(self, name: Any, value: Any) -> None:
        """Some packages load only with a variable that the app sets first. The card stays hidden."""
        if isinstance(name, str) and isinstance(value, str) and "DEVICE" not in name and self._doubts.is_sure:
            applied(os.environ.__setitem__, name, value)

    def _listing(self, list_files: Callable[[Any], Any], folder: Any) -> Any:
        if not (self._importer.part.is_node and is_full_path(folder)):
            return UNKNOWN
        self._importer.listed.add(os.fspath(folder))
        try:
            found = sorted(itertools.islice(list_files(folder), _MOST_FILES))
        except (OSError, ValueError, TypeError, NotImplementedError):
            return UNKNOWN
        return Listed(found) if len(found) < _MOST_FILES else UNKNOWN

    def _glob(self, given: Arguments, caller: Module) -> Any:
        pattern = given.get(0, "pathname")
        is_deep = given.named.get("recursive") is True
        if not is_full_path(pattern):
            return UNKNOWN
        return self._listing(lambda _: glob.iglob(str(pattern), recursive=is_deep), os.path.dirname(pattern))

    def _walk(self, given: Arguments, caller: Module) -> Any:
        found = self._listing(os.walk, given.get(0, "top")) if self._importer.is_in_node(given.get(0, "")) else UNKNOWN
        if isinstance(found, Listed):
            found.items = [(top, Listed(below, steers=found), Listed(files)) for top, below, files in found.items]
        return found

    def _iter_modules(self, given: Arguments, caller: Module) -> Any:
        folders, prefix = as_listed(given.get(0, "path")), given.get(1, "prefix", "")
        if not (folders.is_sure and len(folders.items) == 1 and isinstance(prefix, str)):
            return UNKNOWN

        def modules_in(folder: Any) -> Any:
            found: Any = pkgutil.iter_modules([os.fspath(folder)], prefix)
            return (each._replace(module_finder=None) for each in found)

        return self._listing(modules_in, folders.items[0])

    def _copy(self, given: Arguments, caller: Module) -> Any:
        listed = as_listed(given.get(0, "", ()))
        return Listed(listed.items, listed.is_sure)

    def _enumerate(self, given: Arguments, caller: Module) -> Any:
        listed = as_listed(given.get(0, "iterable"))
        return Listed(((UNKNOWN, item) for item in listed.items), listed.is_sure)

    def _hasattr(self, given: Arguments, caller: Module) -> Any:
        module, name = given.get(0, ""), given.get(1, "")
        if isinstance(module, Module) and isinstance(name, str) and caller.is_of_node:
            return False if self._importer.lacks(module, name) else UNKNOWN
        if not (is_real(module) and isinstance(name, str)):
            return UNKNOWN
        return self._importer.from_package(self._importer.packages.has, module, name)

    def _import_module(self, given: Arguments, caller: Module) -> Any:
        return self._importer.by_name(given.get(0, "name"), given.get(1, "package"))

    def _import(self, given: Arguments, caller: Module) -> Any:
        name, level = given.get(0, "name"), given.get(4, "level", 0)
        if isinstance(name, str) and isinstance(level, int) and 0 <= level < 20:
            module = self._importer.by_name("." * level + name, caller.names["__package__"])
            return module if "." not in name else UNKNOWN
        return self._doubts.lose_track()

    def _find_spec(self, given: Arguments, caller: Module) -> Any:
        name = given.get(0, "name")
        if not (isinstance(name, str) and name.isidentifier()):
            return UNKNOWN
        return FileSpec(UNKNOWN) if self._importer.can_find(name) else None

    def _load_file(self, path: Any) -> Any:
        if not self._importer.part.is_node:
            return UNKNOWN  # that is how the app loads its nodes, which are read one by one
        if not (is_full_path(path) and os.path.isfile(path)):
            return self._doubts.lose_track()
        return self._importer.file_at(os.fspath(path))
