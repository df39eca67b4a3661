"""What the service costs while idle, how soon it reacts, and how it scales: python -m tests.benchmarks.service"""

import argparse
import sys
import time
from dataclasses import replace
from statistics import median

import psutil

from tests.benchmarks.scratch import scratch, seconds
from tests.support import wheels
from tests.support.environments import Venv
from tests.support.running import Service, cli, command, idle_python, wait_until
from torchkeeper import codec
from torchkeeper.api import watch_list
from torchkeeper.observe.apps.whole_app import app_stamp
from torchkeeper.observe.hardware import monitor
from torchkeeper.protocol import client
from torchkeeper.store import database, history
from torchkeeper.store.memos import LAST_APP_CHECK, LastRun
from torchkeeper.workflows import schedule
from torchkeeper.workflows.launch_settings import app_launch

CHECKS_EACH = 20


def make_comfyui(app, nodes):
    for name in (
        "main.py",
        "requirements.txt",
        "comfy/utils.py",
        *(f"custom_nodes/n{n}/__init__.py" for n in range(nodes)),
    ):
        (app / name).parent.mkdir(parents=True, exist_ok=True)
        (app / name).touch()


def populate(folder, count, nodes):
    """Real venvs with the stand-in torch and 100 other packages' folders. One real check is stored for them all."""
    built = wheels.old_cuda_torch(folder / "wheels")
    venvs = [Venv(folder / f"app{number}/venv").install(*built) for number in range(count)]
    for venv in venvs:
        if nodes:
            make_comfyui(venv.prefix.parent, nodes)
        for number in range(100):
            (venv.site / f"package{number}-1.0.dist-info").mkdir()
    cli("check", venvs[0], expect=0)
    result, cards, rows = history.results(venvs[0].environment.id)[0], monitor.identity(monitor.read_hardware()), []
    for environment in (venv.environment for venv in venvs):
        trigger = schedule.current_trigger(environment, cards)
        stored = codec.dumps(replace(result, environment=environment, trigger=trigger))
        rows += [("INSERT INTO checks (environment, result) VALUES (?, ?)", (environment.id, stored))] * CHECKS_EACH
        rows.append(history.remembering("run", environment.id, LastRun(trigger, result.checked_at, False)))
        rows.append(LAST_APP_CHECK.saving(environment.id, app_stamp(environment, app_launch(environment))))
    database.run(*rows)
    watch_list.watch(venv.environment for venv in venvs)
    return venvs, built[0]


def cpu_seconds(process):
    return sum(process.cpu_times()[:4])  # its children's too


def reaction(service, venv, wheel):
    count = len(service.checks(venv))
    venv.reinstall(wheel)
    ended = time.perf_counter()
    wait_until(lambda: client.view().activity or len(service.checks(venv)) > count, "the check")
    delay = time.perf_counter() - ended
    service.wait_for_checks(venv, count + 1)
    return delay


def measure(count, nodes, idle_s, bare_mb):
    with scratch() as folder:
        venvs, wheel = populate(folder, count, nodes)
        service = Service().start()
        try:
            process = psutil.Process(service.process.pid)
            time.sleep(10 + count / 25)
            start_up = cpu_seconds(process)
            delays = [reaction(service, venv, wheel) for venv in venvs[:3]]
            time.sleep(6)
            before = cpu_seconds(process)
            time.sleep(idle_s)
            share, resident = (cpu_seconds(process) - before) / idle_s, process.memory_info().rss / 1e6
            gpu_files = [item.path for item in process.memory_maps() if "libcuda" in item.path or "nvidia" in item.path]
            status = median(seconds(command("status")) for _ in range(5))
        finally:
            service.stop()
    print(f"{count} environments, {count * CHECKS_EACH} stored checks")
    print(f"  idle for {idle_s} s: {resident:.1f} MB ({resident / bare_mb:.1f}x a bare Python), {share:.3%} of a core")
    print(f"  GPU libraries loaded: {len(gpu_files)}; start-up took {start_up:.2f} s of CPU")
    print(f"  the check starts {max(delays):.2f} s after pip ends, at worst of 3; status takes {status:.2f} s")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("counts", type=int, nargs="*", default=[50, 500])
    parser.add_argument("--idle", type=int, default=600, help="seconds; 600 takes in one rescan")
    parser.add_argument("--nodes", type=int, default=0, help="make each a ComfyUI with this many")
    options = parser.parse_args()
    with idle_python(sys.executable) as bare:
        bare_mb = psutil.Process(bare.pid).memory_info().rss / 1e6
    for count in options.counts:
        measure(count, options.nodes, options.idle, bare_mb)


if __name__ == "__main__":
    main()
