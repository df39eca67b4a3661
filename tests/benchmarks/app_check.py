"""The app check and restore points beside their baselines: python -m tests.benchmarks.app_check COMFYUI_CHECKOUT"""

import argparse
import shutil
import subprocess
import sys
import time
from dataclasses import replace
from pathlib import Path
from statistics import median

from tests.benchmarks.scratch import scratch, seconds
from tests.support.small_app import SmallApp
from tests.workflows.apps.test_real_comfyui import START, ComfyUI
from torchkeeper import api
from torchkeeper.model import Launch
from torchkeeper.observe.environments import layout
from torchkeeper.observe.packages.fingerprinting import read_fingerprint
from torchkeeper.repair.restore_points import saved_points
from torchkeeper.repair.restore_points.saving import save_point
from torchkeeper.workflows.check.app_trying import check_app

ROUNDS = 7
PEAK = """
import resource, sys, time
from torchkeeper import api
started = time.perf_counter()
loading = api.check_beside_app(sys.argv[1]).app.loading
print(loading, time.perf_counter() - started, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1000)
"""


def timed(work, *arguments, **options):
    started = time.perf_counter()
    work(*arguments, **options)
    return time.perf_counter() - started


def beside_a_start(app):
    start = [app.venv.python, *START, "--quick-test-for-ci"]
    with api.job(app.venv) as usual:
        job = replace(usual, launch=replace(usual.launch, app_options=START[1:]))  # so both load the same nodes
        rounds = [
            (
                seconds(start, cwd=app.folder, check=True),
                timed(check_app, job, (), afresh=True),
                timed(check_app, job, ()),
            )
            for _ in range(ROUNDS + 1)
        ]
    real, fresh, again = map(median, zip(*rounds[1:], strict=True))  # the first round leaves the bytecode
    print(f"start {real:.2f} s; check {fresh:.2f} s, {fresh / real:.2f}x; unchanged {again:.2f} s, {again / real:.3f}x")


def beside_cp(app):
    environment = app.venv.environment
    copy = app.folder / "copy"
    rounds = []
    fingerprint = read_fingerprint(environment, Launch())
    for _ in range(ROUNDS):
        rounds.append((seconds(["cp", "-al", app.venv, copy]), timed(save_point, environment, fingerprint)))
        (saved,) = saved_points.saved_points(environment)
        counts = sum(path.is_file() for path in copy.rglob("*")), sum(len(part.manifest()) for part in saved.components)
        for folder in (copy, layout.workspace(environment)):
            shutil.rmtree(folder)
        subprocess.run(["sync"], check=True)
    linking, saving = map(median, zip(*rounds, strict=True))
    print(
        f"cp -al of {counts[0]} files {linking:.2f} s; a point of {counts[1]} {saving:.2f} s, {saving / linking:.2f}x"
    )


def by_number_of_nodes(folder, count):
    """Each node has ten files of 300 lines, which is about the size of a real one. Every tenth lacks a package."""
    app = SmallApp(folder / f"{count}/ComfyUI", folder / "wheels")
    body = "import av\n" + "".join(f"class N{i}:\n    def run(self, x):\n        return x + {i}\n" for i in range(100))
    for number in range(count - 2):
        imports = "".join(f"from .part{part} import N1\n" for part in range(10))
        if number % 10 == 0:
            imports += f"import absent{number}"
        app.node(f"n{number}", imports, f"av\nabsent{number}\n")
        for part in range(10):
            app.write(f"custom_nodes/n{number}/part{part}.py", body)
    loading, taken, peak = subprocess.check_output([sys.executable, "-c", PEAK, app.venv], text=True).split()
    print(f"{count} nodes, of which {loading} load: {float(taken):.2f} s, {float(peak):.0f} MB")
    return float(taken), float(peak)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("checkout", type=Path)
    checkout = parser.parse_args().checkout.resolve()
    with scratch() as folder:
        few, many = by_number_of_nodes(folder, 30), by_number_of_nodes(folder, 300)
        print(f"ten times the nodes: {many[0] / few[0]:.1f}x the time, {many[1] / few[1]:.1f}x the memory")
        app = ComfyUI(checkout, folder / "ComfyUI")
        beside_a_start(app)
        beside_cp(app)


if __name__ == "__main__":
    main()
