"""The preview of an update, beside the app's own start: python -m tests.benchmarks.preview CHECKOUT HISTORIES

The two folders are those of test_real_update.py. Fetching code and wheels is timed apart, and left out of the ratio.
"""

import argparse
import subprocess
import time
from collections import Counter
from pathlib import Path
from statistics import median

from tests.benchmarks.scratch import scratch
from tests.workflows.apps.test_real_updates import Installed
from tests.workflows.update.test_real_update import release_all
from torchkeeper import api
from torchkeeper.progress import Progress

ROUNDS = 3


class Stopwatch(Progress):
    """Sums up the time by the first word of each step."""

    def __init__(self):
        self.seconds, self.counts = Counter(), Counter()
        self._step, self._since = "starting", time.perf_counter()

    def say(self, text, fraction=None):
        self.seconds[self._step] += time.perf_counter() - self._since
        self._step, self._since = text.split()[0], time.perf_counter()
        self.counts[self._step] += 1


def preview(comfy, names=(), switch_off=()):
    watch = Stopwatch()
    options = api.PlanOptions(dry_run=True)
    with api.job(comfy.venv, watch) as job, api.plan_update(job, names, switch_off, options) as plan:
        watch.say("done")
    steps = ", ".join(f"{step} {seconds:.1f} s" for step, seconds in watch.seconds.items())
    print(f"{plan.summary}: {watch.counts['trying']} trials; {steps}")
    return plan, sum(watch.seconds.values()) - watch.seconds["fetching"] - watch.seconds["downloading"]


def start(comfy):
    began = time.perf_counter()
    assert comfy.truth()[0]
    return time.perf_counter() - began


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("checkout", type=Path)
    parser.add_argument("histories", type=Path)
    given = parser.parse_args()
    with scratch() as folder:
        comfy = Installed(given.checkout.resolve(), folder / "ComfyUI", given.histories.resolve())
        comfy.failed_at_first = comfy.truth()[1]
        release_all(comfy.watch())
        api.check(comfy.venv)
        rounds = []
        for _ in range(ROUNDS):
            subprocess.run(["sync"], check=True)
            own = start(comfy)
            held, holding_back = preview(comfy)
            moved, switching_off = preview(comfy, (), held.in_the_way)
            harmless = [line.split()[1] for line in moved.plan.details if line.startswith("Update ")]
            no_search = preview(comfy, harmless, held.in_the_way)[1]
            rounds.append((own, holding_back / own, switching_off / own, no_search / own))
        own, holding_back, switching_off, no_search = map(median, zip(*rounds, strict=True))
        print(f"{len(comfy.clones) - 1} packs start in {own:.1f} s")
        print(f"A preview, in starts: {holding_back:.2f} if it holds the app back, {switching_off:.2f} if it moves it")
        print(f"With nothing to hold back: {no_search:.2f}")


if __name__ == "__main__":
    main()
