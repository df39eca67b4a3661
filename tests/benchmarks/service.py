"""What the service costs while idle, and how soon it reacts: python -m tests.benchmarks.service

One of the environments has this Python's real torch. The memory is read 80 s after the service has checked that one.
"""

import argparse
import contextlib
import time
from dataclasses import replace
from pathlib import Path
from statistics import median

import psutil

from tests.benchmarks.scratch import real_torch, scratch, seconds
from tests.support import wheels
from tests.support.environments import Venv
from tests.support.running import Service, cli, command, wait_until
from torchkeeper import codec
from torchkeeper.api import watch_list
from torchkeeper.observe.apps.whole_app import app_stamp
from torchkeeper.observe.hardware import monitor
from torchkeeper.protocol import client
from torchkeeper.protocol.requests import CheckNow
from torchkeeper.store import database, history
from torchkeeper.store.memos import LAST_APP_CHECK, LastRun
from torchkeeper.workflows import schedule
from torchkeeper.workflows.launch_settings import app_launch

CHECKS_EACH = 20
REST_S = 80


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
    apps = [folder / f"app{number}" for number in range(count)]
    if nodes:
        for app in apps:
            make_comfyui(app, nodes)
    venvs = [Venv(app / "venv").install(*built) for app in apps]
    for venv in venvs:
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


def click(service, venv):
    """The seconds from "Check now" to its notice, and the CPU time that took."""
    process = psutil.Process(service.process.pid)
    service.take_notices()
    started, used = time.perf_counter(), cpu_seconds(process)
    client.send(CheckNow(venv.environment.id))
    view = client.view()
    while not view.notices:
        view = client.view(after=view.revision)
    return time.perf_counter() - started, cpu_seconds(process) - used


def peak_of_child(service, venv):
    """Has the service check a new environment. Returns the peak of its child in MB, without the probes."""
    process, peak = psutil.Process(service.process.pid), 0
    watch_list.watch([venv.environment])
    client.refresh()
    deadline = time.monotonic() + 900
    while not any(check.measurement for check in service.checks(venv)) or client.view().activity:
        assert time.monotonic() < deadline, service.log()
        for child in process.children():
            with contextlib.suppress(psutil.Error, OSError, IndexError):
                if "service-child" in child.cmdline():
                    peak = max(peak, int(Path(f"/proc/{child.pid}/status").read_text().split("VmHWM:")[1].split()[0]))
        time.sleep(0.1)
    return peak * 1024 / 1e6


def measure(count, nodes, idle_s):
    with scratch() as folder:
        venvs, wheel = populate(folder, count - 1, nodes)
        real = real_torch(folder)
        service = Service().start()
        try:
            process = psutil.Process(service.process.pid)
            time.sleep(10)
            start_up = cpu_seconds(process)
            peak = peak_of_child(service, real)
            before = cpu_seconds(process)
            time.sleep(REST_S)
            resident = process.memory_info().rss / 1e6
            time.sleep(idle_s - REST_S)
            share = (cpu_seconds(process) - before) / idle_s
            gpu_files = [item.path for item in process.memory_maps() if "libcuda" in item.path or "nvidia" in item.path]
            delays = [reaction(service, venv, wheel) for venv in venvs[:3]]
            wall, cpu = map(median, zip(*(click(service, venvs[0]) for _ in range(5)), strict=True))
            status = median(seconds(command("status")) for _ in range(5))
        finally:
            service.stop()
    print(f"{count} environments, {(count - 1) * CHECKS_EACH} stored checks")
    print(f"  {REST_S} s after a check of a real torch: {resident:.1f} MB; its child took {peak:.1f} MB at most")
    print(f"  idle for {idle_s} s: {share:.3%} of a core")
    print(f"  GPU libraries loaded: {len(gpu_files)}; start-up took {start_up:.2f} s of CPU")
    print(f"  the check starts {max(delays):.2f} s after pip ends, at worst of 3; status takes {status:.2f} s")
    print(f'  "Check now" of a stand-in torch takes {wall:.2f} s, and {cpu:.2f} s of CPU (medians of 5)')


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("count", type=int, nargs="?", default=50)
    parser.add_argument("--idle", type=int, default=600, help=f"seconds, at least {REST_S}; 600 takes in one rescan")
    parser.add_argument("--nodes", type=int, default=0, help="make each a ComfyUI with this many")
    options = parser.parse_args()
    measure(options.count, options.nodes, max(options.idle, REST_S))


if __name__ == "__main__":
    main()
