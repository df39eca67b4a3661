"""Records the latest release's flags and JSON keys: python -m tests.promises.record

It is run once for a release, on Linux. The tests hold every later commit to the files that it writes.
"""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from tests.promises import release
from tests.support.machine import Machine
from tests.support.running import isolate


def write(name, lines):
    folder = release.recorded(release.LATEST)
    folder.mkdir(exist_ok=True)
    (folder / name).write_text("".join(f"{line}\n" for line in lines), encoding="utf-8")


def main():
    with tempfile.TemporaryDirectory() as name, pytest.MonkeyPatch.context() as monkeypatch:
        scratch = Path(name)
        isolate(scratch / "home", monkeypatch)
        variables = {"PYTHONPATH": release.export(scratch / "release", release.LATEST) / "service"}
        listing = [sys.executable, Path(__file__).with_name("flags.py")]
        write("flags.txt", subprocess.check_output(listing, env=os.environ | variables, text=True).splitlines())
        keys = release.printed_keys(Machine(scratch / "machine", monkeypatch), scratch, **variables)
        write("json-keys.txt", sorted(line for line in keys if not line.partition(" ")[0].endswith(".PYTHONPATH")))


if __name__ == "__main__":
    main()
