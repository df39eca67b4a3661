"""Decides what an import means: the app's own module, which is read, or a package, which is really imported."""

from __future__ import annotations

import contextlib
import importlib.util
import os
import re
import sys
from types import ModuleType
from typing import Any, Callable, Iterable

from . import modules
from .doubts import Doubts
from .fence import Fence
from .modules import Finder, Module
from .packages import UNKNOWN, Packages, Stop, Untried

_PLANTS = re.compile(rb"""modules(?:\[|\.setdefault\()['"]([\w.]+)['"](?:\]\s*=[^=]|,)""")
_LACKED_NAME = re.compile(r"(?:cannot import name|has no attribute) '(\w+)'")


def is_real(value: Any) -> bool:
    return issubclass(type(value), ModuleType)


class Part:
    """The app, or one node, while it is being read."""

    def __init__(self, folder: str | None = None, first: Iterable[str] = (), is_node: bool = False) -> None:
        self.folder = folder  # a node's own
        self.is_node = is_node  # and not one of the app's built-in ones
        self.first = list(first)  # the folders that are searched before the installed packages
        self.last: list[str] = []
        self.required: list[str] = []  # the modules of what its requirements file asks for
        self.loaded: dict[str, Module] = {}  # by top-level name
        self.packages: dict[str, Module] = {}  # by __name__
        self.own_modules: list[Module] = []  # a node's
        self.files: list[str] = []
        self.untried: list[str] = []
        self.caught: Stop | None = None  # the last failure that it went on after
        self.skipped: list[Stop] = []  # those that cost it one of its own files
        self.changes_path = self.installs = False

    def note_caught(self, stop: Stop, has_fallback: bool) -> None:
        if stop.kind != "raises":
            self.caught = stop
            if stop.has_ended_own_file and not has_fallback:
                self.skipped.append(stop)


class Importer:
    def __init__(
        self, packages: Packages, fence: Fence, run: Callable[[Module, bytes], None], absent: list[str]
    ) -> None:
        """`absent` names the app's modules when its code is not to be found."""
        self.packages = packages
        self.finder = Finder()
        self._fence = fence
        self._run = run
        self.app = self.part = Part()
        self.doubts = Doubts()
        self.left_over: list[str] = []  # folders that earlier nodes have added to the path
        self._planted = set(absent)  # modules that the code was seen to put in place by itself
        self._maybe_planted: set[str] = set()  # those that it has a line for
        self._by_file: dict[str, Module] = {}
        self.files: list[str] = []
        self.listed: set[str] = set()  # folders

    def note(self, file: str) -> bytes:
        source = modules.read(file)
        self.files.append(file)
        self.part.files.append(file)
        if b"sys.path" in source or b"addsitedir" in source:
            self.part.changes_path = True
        self._maybe_planted.update(name.decode() for name in _PLANTS.findall(source))
        return source

    def is_in_node(self, path: Any) -> bool:
        if not (self.part.is_node and self.part.folder and isinstance(path, (str, os.PathLike))):
            return False
        inner, outer = (os.path.join(os.path.normcase(os.path.realpath(each)), "") for each in (path, self.part.folder))
        return inner.startswith(outer) or os.path.join(path, "").startswith(os.path.join(self.part.folder, ""))

    def load(self, name: str, file: str | None, folders: list[str]) -> Any:
        if file and not file.endswith(".py"):
            return self.doubts.lose_track()  # compiled, and still the node's own code
        key = os.path.normcase(os.path.realpath(file)) if file else ""
        module = self._by_file.get(key) or Module(name, file, folders, self.is_in_node(file or folders[0]))
        if folders:
            self.part.packages.setdefault(module.name, module)
        if file and key not in self._by_file:
            self._by_file[key] = module
            module.is_loading = True
            if module.is_of_node:
                self.part.own_modules.append(module)
            try:
                self._run(module, self.note(file))
            except Stop as stop:
                module.failure = stop
                stop.has_ended_own_file |= module.is_of_node
            finally:
                module.is_loading = False
        if module.failure:
            raise module.failure
        return module

    def _name_of(self, path: str) -> str:
        """As in ComfyUI, no dot in a folder's name reaches a module's."""
        root = self.part.folder if self.is_in_node(path) else path
        below = os.path.relpath(os.path.realpath(path), os.path.dirname(os.path.realpath(str(root))))
        return ".".join(name.replace(".", "_x_") for name in below.split(os.sep))

    def package_at(self, folder: str) -> Any:
        file = os.path.join(folder, "__init__.py")
        return self.load(self._name_of(folder), file if os.path.isfile(file) else None, [folder])

    def file_at(self, file: str) -> Any:
        """For code that loads a file by its path."""
        if os.path.basename(file) == "__init__.py":
            return self.package_at(os.path.dirname(file))
        return self.load(os.path.splitext(os.path.basename(file))[0], file, [])

    def by_name(self, name: Any, package: Any) -> Any:
        """What importlib.import_module gives."""
        try:
            full = importlib.util.resolve_name(name, package)
        except (ImportError, ValueError, AttributeError, TypeError):
            return self.doubts.lose_track()
        words = full.split(".")
        if not name.startswith(".") and all(words) and self.can_find(words[0]):
            return self.module(full)
        for count in range(len(words), 0, -1):
            known = self.part.packages.get(".".join(words[:count]))
            if known:
                return self.below(known, words[count:])
        if name.startswith(".") and not self.can_find(words[0]):
            return self.doubts.lose_track()
        return self.module(full) if all(words) else self.doubts.lose_track()

    def can_find(self, name: str) -> bool:
        part, app = self.part, self.app
        if name in sys.modules:
            return sys.modules[name] is not None
        own = self.finder.find(name, (*part.first, *app.first, *app.last, *part.last, *self.left_over))
        return name in self._planted or any(own) or importlib.util.find_spec(name) is not None

    def plant(self, name: Any, module: Any) -> None:
        """For sys.modules[name] = module, the usual cure for a module that a package has lost."""
        if not isinstance(name, str) or isinstance(module, type(None)):
            return
        if is_real(module) and "." in name:
            sys.modules.setdefault(name, module)
        else:
            self._planted.add(name)

    def patch(self, module: Any, name: str, value: Any) -> None:
        """Adds a name that a package lacks, since other packages may need it to load. What it has stays as it is."""
        if self.from_package(self.packages.has, module, name) is False:
            with contextlib.suppress(AttributeError, TypeError):
                setattr(module, name, value)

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
        part = self.part
        missing = stop.modules[0]
        top = missing.partition(".")[0]
        searched = (*self.app.first, *self.app.last)
        if not self._maybe_planted.isdisjoint((missing, top)) or self.finder.find(top, searched)[0]:
            return True
        return bool(part.folder and part.changes_path and "." not in missing and modules.lies_below(part.folder, top))

    def _may_be_patched(self, stop: Stop) -> bool:
        """Whether a package fails for lack of something that the code has a line to add."""
        lacked = _LACKED_NAME.search(stop.message)
        is_planted = not (self._planted | self._maybe_planted).isdisjoint(stop.modules)
        return bool(stop.types and (is_planted or (lacked and self._is_patched_in(lacked[1]))))

    def from_package(self, ask: Callable[..., Any], *arguments: Any) -> Any:
        try:
            return ask(*arguments)
        except Untried as untried:
            name = str(untried)
        except Stop as stop:
            if stop.kind == "missing" and not self._planted.isdisjoint((stop.modules[0], arguments[0])):
                return UNKNOWN
            if not (self._is_excused(stop) or self._may_be_patched(stop)):
                raise
            name = stop.modules[0]
        self.part.untried.append(name)
        self.doubts.leave_untried(name)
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
            if child is None and (dotted in self._planted | self._maybe_planted or module.is_open):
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
        place = os.path.join(module.file or module.folders[0], "")
        node = self.part.folder
        is_of_app = node is not None and not (module.is_of_node or place.startswith(os.path.join(node, "")))
        return Stop.like("app-name" if is_of_app else "code", error)

    def _is_patched_in(self, name: str) -> bool:
        text = re.escape(name.encode())
        sets = re.compile(rb"""(?<!self)\.%b\s*=[^=]|setattr\([^()\n]{1,99}['"]%b['"]""" % (text, text))
        sources = map(modules.read, {*self.app.files, *self.part.files})
        return any(name.encode() in source and sets.search(source) for source in sources)

    def lacks(self, module: Module, name: str) -> bool:
        """Whether it is certain not to have that name."""
        may_have = name in module.names or module.is_open or module.is_loading or name.startswith("__")
        return not (may_have or self._holds(module, name) or self._is_patched_in(name))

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
            is_flag = isinstance(value, (bool, int, type(None), tuple))
            return UNKNOWN if is_flag and not module.is_of_node else value  # code that is not read may change it
        if lack is AttributeError and self._holds(module, name):
            return UNKNOWN  # someone else may have imported it
        child = self._submodule(module, name)
        if child is not None:
            return child
        if not self.lacks(module, name):
            return UNKNOWN
        raise self._lacking(module, lack(f"{module.name} has no {name!r}"))
