"""Whether each block slows down as its whole model does, on a card with diffusers: python -m tests.benchmarks.models"""

import json
import os
import subprocess
import sys
from contextlib import ExitStack, contextmanager
from pathlib import Path
from statistics import mean

from tests.benchmarks.scratch import real_torch, scratch
from tests.support import faults
from torchkeeper.knowledge.variables import watched_only
from torchkeeper.model import Launch
from torchkeeper.observe.probes.runner import Request, run_probe
from torchkeeper.wording import duration

TOLERANCE = 0.3


def settings(venv):
    """Each fault as variables and as code that runs at the start."""
    found = {"healthy": ({}, "")}
    if older := faults.other_cudnn(venv):
        with faults.shadowing_cudnn(older) as variables:
            found["older cuDNN on the library path"] = (variables, "")
    return found | {
        "cuDNN off": ({}, faults.NO_CUDNN),
        "CUDA_LAUNCH_BLOCKING=1": ({"CUDA_LAUNCH_BLOCKING": "1"}, ""),
        "allocator cache off": ({"PYTORCH_NO_CUDA_MEMORY_CACHING": "1"}, ""),
        "no fused attention": ({}, faults.NO_FUSED_ATTENTION),
        "healthy again": ({}, ""),
    }


def blocks(venv, variables, code):
    launch = Launch(watched_only(os.environ | variables))
    with faults.startup_package(venv, code):
        transcript = run_probe(Request(venv.environment, launch, "cuda", 120, lambda: None, head_start=True))
    return {name: kernel.median_s for name, kernel in transcript.kernels.items()}


@contextmanager
def whole_models(chosen):
    """Yields a process for each setting. Importing takes longest, so all do that at once, and then wait their turn."""
    with ExitStack() as stack:
        processes = {}
        for label, (variables, code) in chosen.items():
            script = f"{code}\nimport runpy; runpy.run_module('tests.benchmarks.whole_models', run_name='__main__')"
            pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
            started = subprocess.Popen(
                [sys.executable, "-c", script], env=os.environ | variables, cwd=Path(__file__).parents[2], **pipes
            )
            processes[label] = stack.enter_context(started)
            stack.callback(started.kill)
        for process in processes.values():
            process.stdout.readline()
        yield processes


def main():
    times, errors = {}, []
    with scratch() as folder, whole_models(chosen := settings(venv := real_torch(folder))) as processes:
        for label, process in processes.items():
            small, whole = blocks(venv, *chosen[label]), json.loads(process.communicate(b"\n")[0])
            times[label] = {name: (small[name], whole[name]) for name in whole}
            print(f"{label:34}", *(" / ".join(map(duration, pair)) for pair in times[label].values()), sep="   ")
    first, last = times.pop("healthy"), times.pop("healthy again")
    healthy = {name: [mean(side) for side in zip(first[name], last[name], strict=True)] for name in first}
    print(f"{'Over the mean of the healthy':34}", *healthy, sep="    ")
    for label, timed in times.items():
        pairs = [(timed[name][0] / block, timed[name][1] / model) for name, (block, model) in healthy.items()]
        errors += [abs(block / model - 1) for block, model in pairs]
        print(f"{label:34}", *(f"{block:5.2f} / {model:4.2f}" for block, model in pairs), sep="   ")
    close = sum(error <= TOLERANCE for error in errors)
    print(f"block / whole model: {close} of {len(errors)} within {TOLERANCE:.0%}; the worst is {max(errors):.0%} off")


if __name__ == "__main__":
    main()
