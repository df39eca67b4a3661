"""Code in a restore point, and going back with one node: python -m tests.benchmarks.updates CHECKOUT HISTORIES

The two folders are those of test_real_updates.py. The packs in the second are installed, and then copies up to 30.
Add no pack that goes online as it loads: the app is really started.
"""

import argparse
import os
import shutil
import subprocess
import time
from dataclasses import replace
from pathlib import Path
from statistics import median

from tests.benchmarks.app_check import timed
from tests.benchmarks.scratch import scratch, seconds
from tests.support.running import Service
from tests.support.small_app import SmallApp
from tests.support.updates import Clone, code, git
from tests.workflows.apps.test_real_comfyui import OFFLINE, START
from tests.workflows.apps.test_real_updates import KJNODES, Installed, files_at
from torchkeeper import api
from torchkeeper.api import overview, watch_list
from torchkeeper.observe.environments import layout
from torchkeeper.protocol import client
from torchkeeper.protocol.requests import ApplyChange
from torchkeeper.repair.code import store
from torchkeeper.workflows.check import pipeline, saving

ROUNDS = 5
INSTALLS_AS_IT_LOADS = "ComfyUI-Easy-Use"


def fill_up(comfy, count):
    others = sorted(
        path for path in comfy.histories.iterdir() if path.name not in (*comfy.clones, INSTALLS_AS_IT_LOADS)
    )
    for number in range(count + 1 - len(comfy.clones)):
        history = others[number % len(others)]
        name = history.name if number < len(others) else f"{history.name}-{number}"
        commit = git(history, "rev-list", "-1", "--first-parent", "--before=2025-10-13", "HEAD")
        comfy.clones[name] = Clone(
            comfy.nodes / name, comfy.folder.parent / "remotes" / name, files_at(history, commit)
        )


def facts_of(job):
    return pipeline.examine(job, "quick", with_app=True).facts


def points(comfy):
    environment, rounds = comfy.venv.environment, []
    with api.job(comfy.venv) as job:
        for number in range(ROUNDS):
            facts, times = facts_of(job), []
            for given in (replace(job, environment=replace(environment, app=None)), job):  # without code, and with
                own = facts if given is job else replace(facts, app_check=None)
                shutil.rmtree(layout.workspace(environment), ignore_errors=True)
                subprocess.run(["sync"], check=True)
                times.append(timed(saving.save, given, own))
                if given is not job:
                    times.append(timed(saving.save, given, own))
            comfy.clones[KJNODES].pull({"note.py": f"# {number}"})
            rounds.append((*times, timed(saving.save, job, facts_of(job))))
        without, again, first, one_changed = map(median, zip(*rounds, strict=True))
        print(f"first point {first:.2f} s, without code {without:.2f} s")
        print(f"after one node's update {one_changed:.2f} s, without code {again:.2f} s")
        for name in sorted(comfy.clones.keys() & set(os.listdir(comfy.histories)) - {"ComfyUI", KJNODES})[:9]:
            comfy.pull(name)
            saving.save(job, facts_of(job), by_user=True)
    listed = (clone.folder / name for clone in comfy.clones.values() for name in clone.git("ls-files").splitlines())
    size, held = sum(path.lstat().st_size for path in listed), store.path_of(environment).stat().st_size
    print(f"{len(overview.details(environment).restore_points)} points hold {held / size:.2f}x {size / 1e6:.0f} MB")


def click(comfy):
    """Through the service, as the tray does it."""
    start, rounds = [comfy.venv.python, *START, "--quick-test-for-ci"], []
    offline = {"cwd": comfy.folder, "env": {**os.environ, **OFFLINE, "HF_HUB_OFFLINE": "1"}}
    watch_list.watch([comfy.venv.environment])
    api.check(comfy.venv)
    comfy.release(KJNODES, "26a6866")
    service = Service().start()
    try:
        for _ in range(ROUNDS):
            comfy.clones[KJNODES].pull()
            began = time.perf_counter()
            while (notice := service.next_notice()).kind != "problem" or notice.offer.verb != "Go back":
                pass
            clicked = time.perf_counter()
            client.send(ApplyChange(notice.environment, notice.offer.change))
            assert (said := service.next_notice()).kind == "fixed", said
            rounds.append((clicked - began, time.perf_counter() - clicked, seconds(start, check=True, **offline)))
            api.undo(comfy.venv)
            comfy.clones[KJNODES].git("reset", "-q", "--hard", "HEAD~")
            api.check_beside_app(comfy.venv)
    finally:
        service.stop()
    told, fixed, real = map(median, zip(*rounds, strict=True))
    print(f"start {real:.1f} s; from the click to Fixed {fixed:.1f} s, {fixed / real:.2f}x")
    print(f"from the pull to its notice {told:.1f} s")


def by_number_of_nodes(folder, count):
    app = SmallApp(folder / f"{count}/ComfyUI", folder / "wheels")
    for number in range(count):
        files = {f"part{part}.py": code(f"# {number} {part}\n" * 500) for part in range(30)} | {"__init__.py": code("")}
        clone = Clone(app.folder / f"custom_nodes/n{number}", folder / f"{count}/remotes/{number}", files)
    with api.job(app) as job:
        facts, firsts = facts_of(job), []
        for _ in range(ROUNDS):
            shutil.rmtree(layout.workspace(job.environment), ignore_errors=True)
            subprocess.run(["sync"], check=True)
            firsts.append(timed(saving.save, job, facts))
    watch_list.watch([app.venv.environment])
    api.check(app)
    clone.pull({"__init__.py": "("})
    began = time.perf_counter()
    api.check(app)
    assert api.fix_all_safe(app)[1] == 1
    return median(firsts), time.perf_counter() - began


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("checkout", "histories"):
        parser.add_argument(name, type=Path)
    given = parser.parse_args()
    with scratch() as folder:
        few, many = by_number_of_nodes(folder, 30), by_number_of_nodes(folder, 300)
        print(f"ten times the nodes: the first point {many[0] / few[0]:.1f}x, a check and fix {many[1] / few[1]:.1f}x")
    for measure in (points, click):
        with scratch() as folder:
            comfy = Installed(given.checkout.resolve(), folder / "ComfyUI", given.histories.resolve())
            fill_up(comfy, 30)
            measure(comfy)


if __name__ == "__main__":
    main()
