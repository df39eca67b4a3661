"""Tries the app and then each node, and writes what happens as JSON lines to the file that the request names."""

from __future__ import annotations

import gc
import json
import os
import sys
import sysconfig
import tempfile
from typing import Any

from . import modules
from .fence import Fence
from .importing import Part
from .outlines import Outlines
from .packages import Packages, Stop
from .reading import Reader


def _load(reader: Reader, asked: dict[str, Any]) -> None:
    importer = reader.importer
    for file in asked["helpers"]:
        importer.note(file)
    for name in asked["modules"]:
        importer.from_package(importer.packages.module, name)
    for file in asked["files"]:
        if os.path.basename(file) == "__init__.py":
            importer.package_at(os.path.dirname(file))
        else:
            importer.load("__main__" if asked["kind"] == "app" else os.path.basename(file)[:-3], file, [])
    for file, words, name in asked["late_imports"]:
        importer.files.append(file)
        if words.encode() in modules.read(file):  # older versions of the app do without it
            importer.module(name)


def _outcome(reader: Reader, asked: dict[str, Any]) -> dict[str, Any]:
    importer = reader.importer
    part = importer.part = importer.app if asked["kind"] == "app" else Part(asked["folder"], asked["paths"])
    outcome: dict[str, Any] = {}
    try:
        _load(reader, asked)
    except Stop as stop:
        importer.files += stop.files
        outcome["failure"] = {name: getattr(stop, name) for name in ("kind", "message", "modules", "where")}
        outcome["failure"]["exits"] = "SystemExit" in stop.types
    except Exception as error:
        outcome["unread"] = repr(error)
    importer.left_over += (*part.first, *part.last) if part is not importer.app else ()
    reader.next_node()
    return {**outcome, "untried": sorted(set(part.untried)), "installs": part.installs}


def _lasting(paths: list[Any], scratch: str) -> list[str]:
    return sorted({path for path in paths if isinstance(path, str) and not path.startswith(scratch)})


def main(request_file: str) -> None:
    with open(request_file, encoding="ascii") as stream:
        request = json.load(stream)
    output = open(request["output"], "a", encoding="ascii", buffering=1)  # noqa: SIM115

    def say(**record: Any) -> None:
        output.write(json.dumps(record) + "\n")

    installed = [folder for folder in sys.path if folder.endswith(("-packages", ".zip", "lib-dynload", "DLLs"))]
    installed += [sysconfig.get_path("stdlib"), os.getcwd(), *request["installed"]]
    fence = Fence(request["own"], [*installed, *request["overlay"]])
    reader = Reader(Packages(fence, say, request["fatal"]), fence, request["absent"], Outlines(request["outlines"]))
    # A portable Python has the app's folder on its path, and so has any Python after pip install -e.
    reader.importer.app.first = list(request["paths"])
    reader.importer.finder.only = request["only"]
    reader.importer.app.last = [folder for folder in sys.path if fence.is_own(folder)]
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
    searched = [*reader.importer.finder.finders, *sys.path_importer_cache]
    seen = {"files": _lasting([*reader.importer.files, *loaded], scratch), "folders": _lasting(searched, scratch)}
    with open(request["seen"], "w", encoding="ascii") as stream:
        json.dump(seen, stream)
    say(end=True)
