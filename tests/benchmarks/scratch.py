"""What the benchmarks share."""

import subprocess
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

import pytest

from tests.support.environments import Venv
from tests.support.running import isolate


@contextmanager
def scratch():
    """A folder with a home of its own."""
    with tempfile.TemporaryDirectory() as folder, pytest.MonkeyPatch.context() as monkeypatch:
        isolate(Path(folder, "home"), monkeypatch)
        yield Path(folder)


def real_torch(folder, *more):
    venv = Venv(folder / "app" / "venv").link_real("torch", "numpy", *more)
    # Leaves the bytecode that pip would have, for torch and for the parts of it that meet Triton.
    compiling = "; import triton, torch._inductor.runtime.hints" if (venv.site / "triton").is_dir() else ""
    subprocess.run([venv.python, "-c", f"import torch{compiling}"], check=True)
    return venv


def seconds(command, **options):
    started = time.perf_counter()
    subprocess.run(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL, **options)
    return time.perf_counter() - started
