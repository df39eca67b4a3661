"""Faults planted in a real torch environment. Each is a context manager that yields variables for the check."""

import glob
import os
import shutil
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

from tests.support import wheels
from torchkeeper.observe.packages import binaries, torch_files

ONE_FIFTH_MORE_ATTENTION = """
import itertools, torch
attend, calls = torch.nn.functional.scaled_dot_product_attention, itertools.count()
def slower(*tensors):
    if next(calls) % 5 == 0:
        attend(*tensors)
    return attend(*tensors)
torch.nn.functional.scaled_dot_product_attention = slower
"""
TWICE_THE_CONVOLUTION = """
import torch
convolve = torch.nn.functional.conv2d
torch.nn.functional.conv2d = lambda *tensors, **how: [convolve(*tensors, **how) for _ in range(2)][1]
"""
NO_CUDNN = "import torch; torch.backends.cudnn.enabled = False"
NO_FUSED_ATTENTION = """
import torch
for kind in ("flash", "mem_efficient", "cudnn"):
    getattr(torch.backends.cuda, f"enable_{kind}_sdp")(False)
"""
THRICE_THE_MATMUL = """
import torch
multiply = torch.matmul
torch.matmul = lambda *tensors: [multiply(*tensors) for _ in range(3)][2]
"""
SPINNING = "while True: pass"
IN_BURSTS = """
import random, time
while True:
    until = time.monotonic() + random.uniform(0, 0.2)
    while time.monotonic() < until:
        pass
    time.sleep(random.uniform(0, 0.2))
"""
COPYING = "block = bytearray(400 << 20)\nwhile True: bytes(block)"
OLD_INSTRUCTIONS = "import os; os.environ['ONEDNN_MAX_CPU_ISA'] = {!r}"


@contextmanager
def variable(name, value):
    yield {name: value}


@contextmanager
def startup_package(venv, code, name="speed-tweaks"):
    """A package whose .pth file runs `code` in every process."""
    module = name.replace("-", "_")
    files = {f"{module}.pth": f"import {module}\n", f"{module}.py": code}
    venv.install(wheels.wheel(venv.prefix.parent, name, "1.0", files))
    try:
        yield {}
    finally:
        shutil.rmtree(venv.site / f"{module}-1.0.dist-info")
        for file in files:
            (venv.site / file).unlink()


def other_cudnn(venv):
    """A folder of the system's with an older cuDNN of the same major version, or None."""
    own = venv.site / "nvidia/cudnn/lib"
    present = binaries.cudnn_version(own, torch_files.cudnn_names(own))
    if not present:
        return None
    for stub in glob.glob(f"/usr/lib*/**/libcudnn.so.{present.split('.')[0]}", recursive=True):
        folder = Path(stub).parent
        version = binaries.cudnn_version(folder, torch_files.cudnn_names(folder))
        if version and int(version.split(".")[1]) < int(present.split(".")[1]):
            return folder
    return None


def shadowing_cudnn(folder):
    return variable("LD_LIBRARY_PATH", os.pathsep.join(filter(None, [str(folder), os.environ.get("LD_LIBRARY_PATH")])))


@contextmanager
def changed_cudnn_files(venv, replacements=None, without=None):
    """Works on a copy made of links, and never writes to a file that the real environment shares."""
    folder, aside = venv.site / "nvidia/cudnn/lib", venv.prefix.parent / "cudnn-aside"
    folder.rename(aside)
    folder.mkdir()
    for file in aside.iterdir():
        if replacements and (replacements / file.name).exists():
            shutil.copyfile(replacements / file.name, folder / file.name)
        elif not (without and without in file.name):
            os.link(file, folder / file.name)
    try:
        yield {}
    finally:
        shutil.rmtree(folder)
        aside.rename(folder)


@contextmanager
def busy_card(venv):
    code = (
        "import time, torch\n"
        "a, end = torch.randn(4096, 4096, device='cuda'), time.time() + 120\n"
        "print(flush=True)\n"
        "while time.time() < end: (a @ a).sum().item()"
    )
    with subprocess.Popen([venv.python, "-c", code], stdout=subprocess.PIPE) as process:
        try:
            process.stdout.readline()
            yield {}
        finally:
            process.kill()


@contextmanager
def busy_host(code, count):
    others = [subprocess.Popen([sys.executable, "-c", code]) for _ in range(count)]
    try:
        yield {}
    finally:
        for other in others:
            other.kill()
            other.wait()
