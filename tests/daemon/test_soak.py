"""Seeded random events against one service."""

import contextlib
import random
import shutil
import subprocess
import time
from itertools import pairwise

import psutil
import pytest

from tests.support import wheels
from tests.support.environments import Venv
from tests.support.running import cli, command, wait_until, write_settings
from torchkeeper.observe.environments import activity
from torchkeeper.observe.packages.stamp import stamp
from torchkeeper.observe.packages.torch_files import stated_version
from torchkeeper.protocol import client
from torchkeeper.system import processes

pytestmark = pytest.mark.skipif(wheels.WINDOWS, reason="needs uv and signals")
EVENTS = {
    "install": 7,
    "break": 3,
    "other": 2,
    "uninstall": 2,
    "delete": 1,
    "rebuild": 2,
    "fix": 2,
    "kill probe": 2,
    "kill": 0.6,
}
BROKEN = "2.14.1+cpu"


class World:
    def __init__(self, service, venvs, folder):
        self.service, self.venvs, self.random = service, venvs, random.Random(20261225)
        self.good = [wheels.torch(folder, version) for version in ("2.12.1+cpu", "2.13.0+cpu")]
        self.broken = wheels.torch(folder, BROKEN, on_import="raise ImportError('broken')")
        self.other = wheels.wheel(folder, "pillow", "11.0")
        self.fixes, self.notices, self.histories = [], [], {venv: [] for venv in venvs}
        self.killed_probes = 0

    def probes(self):
        own = [venv.prefix.parent for venv in self.venvs]
        running = filter(activity.is_probe, processes.python_processes())
        return [process.pid for process in running if any(str(folder) in process.command[0] for folder in own)]

    def happen(self, event, venv):
        if event in ("delete", "rebuild"):
            shutil.rmtree(venv.prefix, ignore_errors=True)
        if event == "rebuild" or (event in ("install", "break") and not venv.python.exists()):
            Venv(venv.prefix)
        if event == "kill":
            self.service.kill()
            self.service.start()
        elif event == "kill probe":
            deadline = time.monotonic() + 1.5
            while not self.probes() and time.monotonic() < deadline:
                time.sleep(0.02)
            for pid in self.probes():
                self.killed_probes += subprocess.run(["kill", "-9", str(pid)], capture_output=True).returncode == 0
        elif event == "fix":
            self.fixes.append(
                subprocess.Popen(command("fix", venv, "--yes"), stdout=subprocess.DEVNULL, stderr=subprocess.PIPE)
            )
        elif event != "delete" and venv.python.exists():
            wheel = {"break": self.broken, "other": self.other}.get(event) or self.random.choice(self.good)
            arguments = ("uninstall", "torch") if event == "uninstall" else ("install", "--reinstall", wheel)
            with contextlib.suppress(subprocess.CalledProcessError):  # a fix may move the files from under it
                venv.uv(*arguments)

    def observe(self):
        self.notices += self.service.take_notices()
        for venv, earlier in self.histories.items():
            now = [result.checked_at for result in self.service.checks(venv)]
            assert now[: len(earlier)] == earlier, "history was lost"
            self.histories[venv] = now

    def is_right(self, venv):
        """Whether the latest check is of the files as they are, and says what is true of them."""
        version, latest = stated_version(venv.site), self.service.checks(venv)[-1]
        expected = {None: ["torch-missing"], BROKEN: ["torch-broken"]}.get(version, [])
        found = [item.rule for item in latest.alarms if item.rule != "fix-reverted"]
        is_current = latest.trigger.startswith(stamp(venv.environment))
        return not venv.site.exists() or (
            is_current and found == expected and (latest.torch and latest.torch.version) == version
        )

    def footprint(self):
        """At rest, with every environment there and so every watch in place."""
        for venv in self.venvs:
            self.happen("rebuild", venv)
            self.happen("install", venv)
        wait_until(lambda: all(map(self.is_right, self.venvs)) and not client.view().activity, "rest")
        time.sleep(2)
        process = psutil.Process(self.service.process.pid)
        return min((process.num_threads(), process.num_fds()) for _ in range(5) if not time.sleep(0.2))


@pytest.mark.large
@pytest.mark.long
def test_soak(service, make_venv, wheel_folder):
    events = 200
    write_settings(installer_timeout_s=2, rescan_minutes=0.1)
    venvs = [make_venv(f"app{number}/venv", wheels.torch(wheel_folder)) for number in range(4)]
    cli("watch", *venvs, expect=0)
    world = World(service.start(), venvs, wheel_folder)
    for venv in venvs:
        service.wait_for_checks(venv, 1)
    at_first = world.footprint()
    for count in range(events):
        may_kill = count < 0.6 * events  # the last service must live long enough to leak
        weights = {**EVENTS, "kill": EVENTS["kill"] * may_kill}
        world.happen(*world.random.choices(list(weights), weights.values()), world.random.choice(venvs))
        time.sleep(world.random.choice([0, 0, 0.1, 0.3, 1]))
        world.observe()
    for fix in world.fixes:
        assert b"Traceback" not in fix.communicate()[1]
    wait_until(lambda: all(map(world.is_right, venvs)), "every status to be right")
    at_last = world.footprint()
    world.observe()

    rules = ([set(), *({item.rule for item in result.alarms} for result in service.checks(venv))] for venv in venvs)
    appearances = sum(bool(after - before) for history in rules for before, after in pairwise(history))
    problems = [notice for notice in world.notices if notice.kind == "problem"]
    print(f"{sum(map(len, world.histories.values()))} checks, {len(problems)} notices for {appearances} new problems,")
    print(f"{len(world.fixes)} fixes, {world.killed_probes} probes killed; threads and handles {at_first} -> {at_last}")
    assert 0 < len(problems) <= appearances
    assert len({notice.id for notice in world.notices}) == len(world.notices)
    assert all(last <= first for first, last in zip(at_first, at_last, strict=True))
    assert psutil.Process(service.process.pid).children() == world.probes() == []
