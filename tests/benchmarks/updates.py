"""What code adds to a restore point, and going back with one node: python -m tests.benchmarks.updates CHECKOUT HISTORIES

The two folders are those of test_real_updates.py. Every pack in the second is installed, and then copies up to 30.
"""

import argparse
import shutil
import subprocess
import time
from pathlib import Path
from statistics import median

from tests.benchmarks.app_check import timed
from tests.benchmarks.scratch import scratch, seconds
from tests.support.running import Service
from tests.support.small_app import SmallApp
from tests.support.updates import Clone, code, git
from tests.workflows.apps.test_real_comfyui import START
from tests.workflows.apps.test_real_updates import KJNODES, Installed, files_at
from torchkeeper import api
from torchkeeper.api import overview, watch_list
from torchkeeper.observe.environments import layout
from torchkeeper.protocol import client
from torchkeeper.protocol.requests import ApplyChange
from torchkeeper.repair.code import store
from torchkeeper.repair.restore_points.saving import save_point
from torchkeeper.workflows.check import pipeline, saving

ROUNDS = 5


def fill_up(comfy, count):
    others = sorted(path for path in comfy.histories.iterdir() if path.name not in comfy.clones)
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
            for save, arguments in ((save_point, (environment, facts.fingerprint)), (saving.save, (job, facts))):
                shutil.rmtree(layout.workspace(environment), ignore_errors=True)
                subprocess.run(["sync"], check=True)
                times.append(timed(save, *arguments))
            times.append(timed(saving.save, job, facts))
            comfy.clones[KJNODES].pull({"note.py": f"# {number}"})
            rounds.append((*times, timed(saving.save, job, facts_of(job))))
        without, first, unchanged, one_changed = map(median, zip(*rounds, strict=True))
        print(f"first point {first:.2f} s, without code {without:.2f} s")
        print(f"after one node's update {one_changed:.2f} s, with nothing changed {unchanged:.2f} s")
        for name in sorted(comfy.clones.keys() - {"ComfyUI", KJNODES})[:9]:
            comfy.pull(name)
            saving.save(job, facts_of(job), by_user=True)
    listed = (clone.folder / name for clone in comfy.clones.values() for name in clone.git("ls-files").splitlines())
    size, held = sum(path.lstat().st_size for path in listed), store.path_of(environment).stat().st_size
    print(f"{len(overview.details(environment).restore_points)} points hold {held / size:.2f}x {size / 1e6:.0f} MB")


def click(comfy):
    """Through the service, as the tray does it."""
    start, rounds = [comfy.venv.python, *START, "--quick-test-for-ci"], []
    watch_list.watch([comfy.venv.environment])
    api.check(comfy.venv)
    comfy.release(KJNODES, "26a6866")
    service = Service().start()
    try:
        for _ in range(ROUNDS):
            comfy.clones[KJNODES].pull()
            began = time.perf_counter()
            while (notice := service.next_notice()).kind != "problem" or not notice.offer.verb == "Go back":
                pass
            clicked = time.perf_counter()
            client.send(ApplyChange(notice.environment, notice.offer.change))
            assert (said := service.next_notice()).kind == "fixed", said
            rounds.append(
                (clicked - began, time.perf_counter() - clicked, seconds(start, cwd=comfy.folder, check=True))
            )
            api.undo(comfy.venv)
            comfy.clones[KJNODES].git("reset", "-q", "--hard", "HEAD~")
            api.check_beside_app(comfy.venv)
    finally:
        service.stop()
    told, fixed, real = map(median, zip(*rounds, strict=True))
    print(
        f"start {real:.1f} s; from the click to Fixed {fixed:.1f} s, {fixed / real:.2f}x; from the pull to its notice {told:.1f} s"
    )


def by_number_of_nodes(folder, count):
    app = SmallApp(folder / f"{count}/ComfyUI", folder / "wheels")
    for number in range(count):
        files = {f"part{part}.py": code(f"# {number} {part}\n" * 500) for part in range(30)} | {"__init__.py": code("")}
        clone = Clone(app.folder / f"custom_nodes/n{number}", folder / f"{count}/remotes/{number}", files)
    with api.job(app) as job:
        first = timed(saving.save, job, facts_of(job))
        clone.pull({"__init__.py": "("})
    watch_list.watch([app.venv.environment])
    began = time.perf_counter()
    api.check(app)
    assert api.fix_all_safe(app)[1] == 1
    return first, time.perf_counter() - began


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
