"""Tries the app and then each node, and writes what happens as JSON lines to the file that the request names."""

from __future__ import annotations

import contextlib
import gc
import json
import os
import re
import sys
import sysconfig
import tempfile
from typing import Any

from . import modules, schemas
from .fence import Fence
from .importing import Importer, Part
from .modules import Module
from .outlines import Outlines
from .packages import Packages, Stop
from .reading import Reader
from .values import Arguments, Class, Instance, as_listed, member_of

_TOP_IMPORT = re.compile(rb"^(?:import|from) +(\w[\w.]*)", re.MULTILINE)
_DOUBTFUL_KINDS = ("raises", "unfollowed", "untried")
_MOST_TOLD = 5


def _read_helper(reader: Reader, file: str) -> None:
    """The app goes on if it fails. What it adds to the path or to a package stays."""
    importer = reader.importer
    if modules.install_lines(importer.note(file)):
        importer.part.installs = True
    if os.path.isfile(file):
        with contextlib.suppress(Stop):
            importer.file_at(file)
        importer.doubts.found.clear()
        importer.part.skipped.clear()


def _enter(reader: Reader, module: Module, asked: dict[str, Any]) -> None:
    """Goes on as ComfyUI does with a node that has loaded: it takes its table of classes, or calls its entry point."""

    def call(function: Any) -> Any:
        return reader.values.call(function, Arguments([], {}), module, is_awaited=True)

    defined = {name for name in module.names.keys() - module.unbound if module.names[name] is not None}
    if "NODE_CLASS_MAPPINGS" in defined or "comfy_entrypoint" not in defined:
        return
    extension = call(module.names["comfy_entrypoint"])
    if not isinstance(extension, Instance):
        reader.importer.doubts.lose_track()
        return
    call(member_of(extension, "on_load"))
    listed = as_listed(call(member_of(extension, "get_node_list")))
    for node in listed.items:
        if not isinstance(node, Class):
            continue
        with contextlib.nullcontext() if listed.is_sure else reader.importer.doubts.maybe():
            call(member_of(node, "define_schema"))
            if asked["schemas"]:
                schemas.require_fit(member_of(node, "define_schema"), asked["schemas"], asked["needs_distinct_ids"])


def _require_names(importer: Importer, module: Module, names: list[str]) -> None:
    """The app rejects a node that has none of these, as after a `try` around the import that should bring them."""
    if names and not module.is_open and (module.names.keys() - module.unbound).isdisjoint(names):
        raise importer.part.caught or Stop("raises", f"no {names[0]}", ())


def _ask_requirements(importer: Importer) -> None:
    """For a node that could not be followed. A package that it both asks for and imports at a file's top must load."""
    required = importer.part.required
    if not required:
        return
    folder = str(importer.part.folder)
    for file in modules.files_below(folder):
        source = importer.note(file)
        for found in _TOP_IMPORT.finditer(source):
            name = found[1].decode().strip(".")
            top = name.partition(".")[0]
            if top in required and top not in sys.modules and not modules.lies_below(folder, top):
                try:
                    importer.from_package(importer.packages.module, top)
                except Stop as stop:
                    stop.where = f"{file}, line {len(source[: found.end()].splitlines())}"
                    raise


def _load(reader: Reader, asked: dict[str, Any]) -> None:
    importer = reader.importer
    for file in asked["helpers"]:
        _read_helper(reader, file)
    for name in asked["modules"]:
        importer.from_package(importer.packages.module, name)
    for file in asked["files"]:
        module = importer.load("__main__", file, []) if asked["kind"] == "app" else importer.file_at(file)
        if asked["has_entry_point"] and isinstance(module, Module):
            importer.doubts.where = file
            _require_names(importer, module, asked["must_define"])
            _enter(reader, module, asked)
    for file, words, name in asked["late_imports"]:
        importer.files.append(file)
        if words.encode() in modules.read(file):  # older versions of the app do without it
            importer.module(name)
    if importer.part.is_node and any(stop.kind == "unfollowed" for stop in importer.doubts.found):
        _ask_requirements(importer)


def _as_failure(stop: Stop) -> dict[str, Any]:
    failure = {name: getattr(stop, name) for name in ("kind", "message", "modules", "where")}
    return {**failure, "exits": "SystemExit" in stop.types}


def _outcome(reader: Reader, asked: dict[str, Any]) -> dict[str, Any]:
    importer = reader.importer
    is_node = asked["kind"] == "node"
    part = importer.app if asked["kind"] == "app" else Part(asked["folder"], asked["paths"], is_node)
    part.required = asked.get("required", [])
    importer.part = part
    doubts = importer.doubts.found = []
    outcome: dict[str, Any] = {}
    try:
        _load(reader, asked)
    except Stop as stop:
        importer.files += stop.files
        if stop.kind in _DOUBTFUL_KINDS:
            doubts.insert(0, stop)
        else:
            outcome["failure"] = _as_failure(stop)
    except Exception as error:
        outcome["unread"] = repr(error)
    if is_node:
        outcome["doubts"] = [_as_failure(stop) for stop in doubts[:_MOST_TOLD]]
        by_cause = {(stop.kind, *stop.modules[:1]): stop for stop in part.skipped}
        outcome["skipped"] = [_as_failure(stop) for stop in by_cause.values()]
    if part is not importer.app:
        importer.left_over += part.first + part.last
    reader.next_node()
    return {**outcome, "untried": sorted(set(part.untried)), "installs": part.installs}


def _lasting(paths: list[Any], scratch: str) -> list[str]:
    return sorted({path for path in paths if isinstance(path, str) and not path.startswith(scratch)})


def _comparable(folder: str) -> str:
    return os.path.normcase(os.path.realpath(folder))


def main(request_file: str) -> None:
    with open(request_file, encoding="ascii") as stream:
        request = json.load(stream)
    output = open(request["output"], "a", encoding="ascii", buffering=1)  # noqa: SIM115

    def say(**record: Any) -> None:
        output.write(json.dumps(record) + "\n")

    installed = [folder for folder in sys.path if folder.endswith(("-packages", ".zip", "lib-dynload", "DLLs"))]
    installed += [sysconfig.get_path("stdlib"), os.getcwd(), *request["installed"]]
    fence = Fence(request["own"], [*installed, *request["overlay"]])
    outlines = Outlines(request["outlines"], request["originals"])
    reader = Reader(Packages(fence, say, request["fatal"]), fence, request["absent"], outlines)
    # A portable Python has the app's folder on its path, and so has any Python after pip install -e.
    reader.importer.app.first = list(request["paths"])
    reader.importer.finder.only = request["only"]
    copies = {_comparable(original): copy for copy, original in request["originals"].items()}
    reader.importer.app.last = [copies.get(_comparable(each), each) for each in sys.path if fence.is_own(each)]
    sys.path[:] = [*request["overlay"], *(folder for folder in sys.path if not fence.is_own(folder))]
    sys.modules.update(dict.fromkeys(request["hidden"]))
    del sys.argv[1:]
    # Older torch writes a module there as it loads, and this process ends without cleaning up.
    tempfile.tempdir = scratch = os.path.dirname(request_file)
    sys.setrecursionlimit(4000)
    gc.disable()  # imports and syntax trees make next to no cycles, and looking for them takes a fifth of the time
    fence.put_up()
    for asked in request["parts"]:
        say(part=asked["id"])
        outcome = _outcome(reader, asked)
        say(outcome=outcome)
        if asked["kind"] == "app" and "failure" in outcome:
            break
    loaded = [getattr(module, "__dict__", {}).get("__file__") for module in list(sys.modules.values())]
    # What was missing can come back in any folder that was searched, with no change to a package's record.
    searched = [*reader.importer.finder.finders, *reader.importer.listed, *sys.path_importer_cache]
    seen = {"files": _lasting([*reader.importer.files, *loaded], scratch), "folders": _lasting(searched, scratch)}
    with open(request["seen"], "w", encoding="ascii") as stream:
        json.dump(seen, stream)
    say(end=True)
