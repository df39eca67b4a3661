"""Decides what an import means: the app's own module, which is read, or a package, which is really imported."""

from __future__ import annotations

import importlib.util
import os
import re
import sys
from types import ModuleType
from typing import Any, Callable, Iterable

from . import modules
from .fence import Fence
from .modules import Finder, Module
from .packages import UNKNOWN, Packages, Stop, Untried

_PLANTS = re.compile(rb"""modules(?:\[|\.setdefault\()['"]([\w.]+)['"](?:\]\s*=[^=]|,)""")
_INSTALLS = re.compile(rb"""['"]pip3?['"]\s*,\s*['"]install|run_pip\(|pip\.main\(|system\([^)\n]{0,99}pip3? install""")


def is_real(value: Any) -> bool:
    return issubclass(type(value), ModuleType)


class Part:
    """The app, or one node, while it is being read."""

    def __init__(self, folder: str | None = None, first: Iterable[str] = ()) -> None:
        self.folder = folder  # a node's own
        self.first = list(first)  # the folders that are searched before the installed packages
        self.last: list[str] = []
        self.loaded: dict[str, Module] = {}  # by top-level name
        self.files: list[str] = []
        self.untried: list[str] = []
        self.changes_path = self.installs = False


class Importer:
    def __init__(
        self, packages: Packages, fence: Fence, run: Callable[[Module, bytes], None], absent: list[str]
    ) -> None:
        """`absent` names the app's modules when its code is not to be found."""
        self.packages, self.finder, self._fence, self._run = packages, Finder(), fence, run
        self.app = self.part = Part()
        self.left_over: list[str] = []  # folders that earlier nodes have added to the path
        self._planted = set(absent)  # modules that the code puts in place by itself
        self._by_file: dict[str, Module] = {}
        self.files: list[str] = []

    def note(self, file: str) -> bytes:
        source = modules.read(file)
        self.files.append(file)
        self.part.files.append(file)
        self.part.changes_path |= b"sys.path" in source or b"addsitedir" in source
        self.part.installs |= b"pip" in source and bool(_INSTALLS.search(source))
        self._planted.update(name.decode() for name in _PLANTS.findall(source))
        return source

    def load(self, name: str, file: str | None, folders: list[str]) -> Any:
        if file is None:
            return Module(name, None, folders)
        if not file.endswith(".py"):
            return UNKNOWN  # compiled, and still the node's own code
        key = os.path.normcase(os.path.realpath(file))
        if key not in self._by_file:
            module = self._by_file[key] = Module(name, file, folders)
            module.is_loading = True
            try:
                self._run(module, self.note(file))
            except Stop as stop:
                module.failure = stop
            finally:
                module.is_loading = False
        module = self._by_file[key]
        if module.failure:
            raise module.failure
        return module

    def package_at(self, folder: str) -> Any:
        file = os.path.join(folder, "__init__.py")
        return self.load(os.path.basename(folder), file if os.path.isfile(file) else None, [folder])

    def _own_top_level(self, name: str) -> Any:
        """None for a package's."""
        part, app = self.part, self.app
        known = app.loaded.get(name) or part.loaded.get(name)
        if known or name in sys.modules or name in sys.builtin_module_names:
            return UNKNOWN if name == "__main__" else known
        file, folders = self.finder.find(name, (*part.first, *app.first))
        if file is None:
            spec = importlib.util.find_spec(name)
            if spec and spec.origin and self._fence.is_own(spec.origin):  # installed with pip install -e
                file, folders = spec.origin, list(spec.submodule_search_locations or ())
            elif spec and (spec.origin or not folders):
                return None
            else:
                file, folders = self.finder.find(name, (*part.first, *app.first, *app.last, *part.last))
        if file is None and not folders:
            file, folders = self.finder.find(name, self.left_over)
        if file is None and not folders:
            return None
        module = self.load(name, file, folders)
        if file and module is not UNKNOWN:
            part.loaded[name] = module
        return module

    def _is_excused(self, stop: Stop) -> bool:
        """Whether the app may well provide what is missing, in a way that reading cannot follow."""
        if stop.kind != "missing":
            return False
        missing, part = stop.modules[0], self.part
        top, searched = missing.partition(".")[0], (*self.app.first, *self.app.last)
        if missing in self._planted or top in self._planted or self.finder.find(top, searched)[0]:
            return True
        return bool(part.folder and part.changes_path and "." not in missing and modules.lies_below(part.folder, top))

    def from_package(self, ask: Callable[..., Any], *arguments: Any) -> Any:
        try:
            return ask(*arguments)
        except Untried as untried:
            self.part.untried.append(str(untried))
        except Stop as stop:
            if not (self._is_excused(stop) or (stop.types and self._planted & set(stop.modules))):
                raise
            self.part.untried.append(stop.modules[0])
        return UNKNOWN

    def _holds(self, parent: Module, name: str) -> bool:
        return any(self.finder.find(name, parent.folders))

    def _submodule(self, parent: Module, name: str) -> Any:
        file, folders = self.finder.find(name, parent.folders)
        if file is None and not folders:
            return None
        child = self.load(f"{parent.name}.{name}", file, folders)
        parent.names.setdefault(name, child)
        return child

    def below(self, module: Any, names: Iterable[str]) -> Any:
        for name in names:
            if module is UNKNOWN:
                break
            dotted = f"{module.name}.{name}"
            child = self._submodule(module, name)
            if child is None and (dotted in self._planted or module.is_open):
                return UNKNOWN
            if child is None:
                raise self._lacking(module, ModuleNotFoundError(f"No module named {dotted!r}"))
            module = child
        return module

    def module(self, dotted: str) -> Any:
        top, *rest = dotted.split(".")
        own = self._own_top_level(top)
        # A plain folder such as "google" or "models" shares its name with what is installed.
        is_plain = rest and isinstance(own, Module) and not own.file
        if own is None or (is_plain and not self._holds(own, rest[0]) and importlib.util.find_spec(top)):
            return self.from_package(self.packages.module, dotted)
        return self.below(own, rest)

    def _lacking(self, module: Module, error: Exception) -> Stop:
        place, node = os.path.join(module.file or module.folders[0], ""), self.part.folder
        is_of_app = node is not None and not place.startswith(os.path.join(node, ""))
        return Stop.like("app-name" if is_of_app else "code", error)

    def _is_patched_in(self, name: str) -> bool:
        text = re.escape(name.encode())
        sets = re.compile(rb"""(?<!self)\.%b\s*=[^=]|setattr\([^()\n]{1,99}['"]%b['"]""" % (text, text))
        sources = map(modules.read, {*self.app.files, *self.part.files})
        return any(name.encode() in source and sets.search(source) for source in sources)

    def member(self, module: Any, name: str, lack: type[Exception] = ImportError) -> Any:
        """What `from module import name` gives, or with AttributeError for `lack`, module.name."""
        if is_real(module):
            try:
                return self.from_package(self.packages.member, module, name)
            except Stop as stop:
                if "AttributeError" not in stop.types:
                    raise
                if self._is_patched_in(name):
                    return UNKNOWN
                own = Stop.like("error", lack(f"{module.__name__} has no {name!r}"), [module.__name__])
                raise (own if repr(name) in stop.message else stop) from None
        if not isinstance(module, Module):
            return UNKNOWN
        if name in module.names:
            value = module.names[name]
            return UNKNOWN if isinstance(value, (bool, int, type(None), tuple)) else value  # others may change it
        if lack is AttributeError and self._holds(module, name):
            return UNKNOWN  # someone else may have imported it
        child = self._submodule(module, name)
        if child is not None:
            return child
        if module.is_open or module.is_loading or name.startswith("__") or self._is_patched_in(name):
            return UNKNOWN
        raise self._lacking(module, lack(f"{module.name} has no {name!r}"))
