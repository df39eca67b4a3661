"""Restore beside pip, and the cost of the .pth hook: python -m tests.benchmarks.fixes TORCH_WHEEL"""

import argparse
import subprocess
from pathlib import Path
from statistics import median

from tests.benchmarks.scratch import real_torch, scratch, seconds
from tests.support.environments import snapshot
from tests.support.running import cli, command
from torchkeeper.knowledge.own_startup_files import HOOK_NAME
from torchkeeper.model import Hook
from torchkeeper.repair.fixes import hook


def restore(venv, wheel):
    reinstall = venv.pip_command("install", "--force-reinstall", "--no-deps", wheel)
    subprocess.run(reinstall, check=True)
    cli("check", venv)
    saving, before = seconds(command("keep", venv), check=True), snapshot(venv.prefix)
    print(f"keep: {saving:.2f} s for {len(before)} files and folders")
    pip_s = seconds(reinstall, check=True)
    for harm in ("replaced", "removed"):
        if harm == "removed":
            venv.pip("uninstall", "-y", "torch")
        taken = seconds(command("restore", venv, "--yes"), check=True)
        same = snapshot(venv.prefix) == before
        print(
            f"after pip {harm} torch: restore {taken:.2f} s, pip {pip_s:.2f} s, {taken / pip_s:.2f}x; identical: {same}"
        )


def hook_cost(venv):
    path = venv.prefix / HOOK_NAME
    path.write_text(hook.render(Hook({"MIOPEN_FIND_MODE": "FAST"}, ("CUDA_LAUNCH_BLOCKING",), True), ["torch/lib"]))
    adding = f"site.addsitedir({str(venv.prefix)!r})"
    timing = f"import site, time; t = time.perf_counter(); {adding}; print(time.perf_counter() - t)"
    print(f"the largest hook: {median(float(venv.run(timing)) for _ in range(15)) * 1000:.2f} ms")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("wheel", type=Path, help="of the torch that this Python has")
    wheel = parser.parse_args().wheel.absolute()
    with scratch() as folder:
        venv = real_torch(folder)
        restore(venv, wheel)
        hook_cost(venv)


if __name__ == "__main__":
    main()
