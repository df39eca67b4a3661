"""Compares what was read from generated launchers with what their app really got."""

from collections import Counter

from torchkeeper.knowledge.app_options import read_options
from torchkeeper.knowledge.apps import by_id
from torchkeeper.observe.launch.scripts.starts import Context

NAMES = ("CUDA_VISIBLE_DEVICES", "OMP_NUM_THREADS", "MIOPEN_FIND_MODE")
INHERITED = {"OMP_NUM_THREADS": "inherited"}
COMFYUI = Context(by_id("comfyui"))


class Tally:
    def __init__(self):
        self.counts, self.wrong = Counter(), []

    def add(self, text, script, runs):
        """`runs` has the variables and the arguments of each run that got as far as the app."""
        self.counts["scripts"] += bool(runs)
        self.counts["runs"] += len(runs)
        for name in NAMES if runs else ():
            seen = {variables.get(name) for variables, _ in runs}
            read = script.variables[name][0] if name in script.variables else INHERITED.get(name)
            if name in script.unknown:
                self.counts["unknown"] += 1
            elif seen == {read}:
                self.counts["agreed"] += 1
                self.counts["agreed on a change"] += read != INHERITED.get(name)
            else:
                self.wrong.append(f"{name}: read {read!r}, but the app got {seen}\n{text}")
        for _, arguments in runs:
            if not set(script.app_options) <= set(read_options(arguments)):
                self.wrong.append(f"read {script.app_options}, but the app got {arguments}\n{text}")
        self.counts["options"] += bool(runs and script.app_options)

    def check(self, scripts_run, sure_share):
        print(dict(self.counts), "wrong:", len(self.wrong))
        assert not self.wrong, "\n\n".join(sorted(self.wrong, key=len)[:5])
        values = self.counts["agreed"] + self.counts["unknown"]
        assert self.counts["scripts"] >= scripts_run
        # Saying unknown to everything, or to every change, must not pass.
        assert self.counts["agreed"] > sure_share * values
        assert self.counts["agreed on a change"] > 0.2 * values
        assert self.counts["options"] > 0.2 * self.counts["scripts"]
