"""Records what the release offers and stores: python -m tests.promises.record

It is run once for a release, on Linux. The tests hold every later commit to the files that it writes.
"""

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


def write(name, lines):
    (release.RECORDED / name).write_text("".join(f"{line}\n" for line in lines), encoding="utf-8")


def main():
    SCRATCH.mkdir()
    with pytest.MonkeyPatch.context() as monkeypatch:
        isolate(SCRATCH / "home", monkeypatch)
        source = release.export(SCRATCH / "release")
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
