"""Records what the release offers and stores: python -m tests.promises.record

It is run once for a release, on Linux. The tests hold every later commit to the files that it writes.
"""

import ast
import json
import os
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest

from tests.promises import release
from tests.support import wheels
from tests.support.environments import Venv
from tests.support.machine import Machine
from tests.support.running import isolate
from torchkeeper.system import paths

SCRATCH = Path("/tmp/sample")  # the stored data names it


def default_of(node):
    try:
        ast.literal_eval(node)
    except ValueError:
        return ast.Constant(...)
    return node


def signature_of(function):
    given = function.args
    for argument in (item for item in ast.walk(given) if isinstance(item, ast.arg)):
        argument.annotation = None
    given.defaults = list(map(default_of, given.defaults))
    given.kw_defaults = [node and default_of(node) for node in given.kw_defaults]
    return f"({ast.unparse(given)})"


def fields_of(node):
    fields = (item for item in node.body if isinstance(item, ast.AnnAssign))
    return ", ".join(
        item.target.id + (f"={ast.unparse(default_of(item.value))}" if item.value else "") for item in fields
    )


def names_in(body):
    """Each public name, with the signature of whatever is called as it is written."""
    for node in body:
        marks = " ".join(ast.unparse(item) for item in getattr(node, "decorator_list", ()))
        if isinstance(node, (ast.FunctionDef, ast.AsyncFunctionDef)):
            if "classmethod" in marks:
                del node.args.args[0]
            is_called = "property" not in marks and "click." not in marks
            yield node.name + (signature_of(node) if is_called else "")
        elif isinstance(node, ast.ClassDef):
            has_fields = "dataclass" in marks or "NamedTuple" in map(ast.unparse, node.bases)
            yield node.name + (f"({fields_of(node)})" if has_fields else "")
            members = (name for name in names_in(node.body) if name[0] != "_" or name.startswith("__init__"))
            if "Protocol" not in map(ast.unparse, node.bases):
                yield from (f"{node.name}.{name}" for name in members)
        elif isinstance(node, ast.Assign):
            yield from (item.id for target in node.targets for item in ast.walk(target) if isinstance(item, ast.Name))
        elif isinstance(node, ast.AnnAssign) and node.col_offset == 0:
            yield node.target.id


def python_names(source):
    for path in sorted(source.glob("*/**/*.py")):
        module = ".".join(path.relative_to(source).with_suffix("").parts[1:]).removesuffix(".__init__")
        names = [name for name in names_in(ast.parse(path.read_bytes()).body) if not name.startswith("_")]
        yield from [] if path.stem == "__main__" else [module, *(f"  {name}" for name in names)]


def write(name, lines):
    (release.RECORDED / name).write_text("".join(f"{line}\n" for line in lines), encoding="utf-8")


def main():
    SCRATCH.mkdir()
    with pytest.MonkeyPatch.context() as monkeypatch:
        isolate(SCRATCH / "home", monkeypatch)
        source = release.export(SCRATCH / "release")
        write("python.txt", python_names(source))
        listing, variables = [sys.executable, Path(__file__).with_name("flags.py")], {"PYTHONPATH": source / "service"}
        write("flags.txt", subprocess.check_output(listing, env=os.environ | variables, text=True).splitlines())
        Machine(SCRATCH / "machine", monkeypatch).nvidia()
        venv = Venv(SCRATCH / "webui/venv").install(*wheels.old_cuda_torch(SCRATCH / "wheels"))
        printed = release.use(venv, SCRATCH, **variables)
        keys = {line for command, document in printed.items() for line in release.keys_in(document, command)}
        write("json-keys.txt", sorted(line for line in keys if not line.partition(" ")[0].endswith(".PYTHONPATH")))
        write("history.json", [json.dumps(printed["history"])])
        with closing(sqlite3.connect(paths.home() / "history.sqlite")) as connection:
            (version,) = connection.execute("PRAGMA user_version").fetchone()
            write("history.sql", [*connection.iterdump(), f"PRAGMA user_version = {version};"])
        shutil.copy(paths.home() / "environments.json", release.RECORDED)
    shutil.rmtree(SCRATCH)


if __name__ == "__main__":
    main()
