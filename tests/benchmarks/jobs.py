"""Watching a real ComfyUI's jobs: python -m tests.benchmarks.jobs cost|history|slowdown CHECKOUT [--card]

The checkout has a `venv`, and is cloned. With --card the models are SDXL and Flux at 1024 px, with random weights.
"""

import argparse
import contextlib
import time
from pathlib import Path
from statistics import mean, median, stdev

import psutil

from tests.benchmarks.scratch import scratch
from tests.support.jobs import OpenApp, new_seed, node
from tests.support.lab_jobs import OPTIONS, add_lab_nodes, picture, slower_release
from tests.support.running import Service, cli, wait_until, write_settings
from tests.support.updates import write
from tests.workflows.apps.test_real_comfyui import Clone
from torchkeeper.diagnose.runs.timings import seconds_of
from torchkeeper.observe.runs.host_load import HostLoad
from torchkeeper.observe.runs.jobs import Setting
from torchkeeper.observe.runs.live import LiveApp
from torchkeeper.observe.runs.server import Server
from torchkeeper.protocol import client
from torchkeeper.store import database, history, memos
from torchkeeper.workflows import schedule
from torchkeeper.workflows.runs import remembering

BLOCK_S = 6


class Bench:
    def __init__(self, checkout, folder, on_card):
        self.comfy = Clone(checkout, folder / "ComfyUI")
        self.environment = self.comfy.venv.environment
        self.service = Service()
        (folder / "page").mkdir()
        self.options = (*OPTIONS, "--front-end-root", str(folder / "page"), *(() if on_card else ("--cpu",)))
        self.workflows = [("sdxl", 1024, 30), ("flux", 1024, 12)] if on_card else [("small-sdxl", 256, 8)]
        add_lab_nodes(self.comfy.folder)
        write_settings(installs_over_s=5, app_idle_s=10_000)
        cli("watch", self.comfy.venv, expect=0)
        print(cli("check", self.comfy.venv).out)

    def start(self):
        return OpenApp(self.comfy.venv, self.comfy.folder, *self.options)

    def settle(self):
        def is_at_rest():
            is_due = schedule.is_app_due(self.environment) or schedule.has_run_news(self.environment)
            return not (is_due or client.view().activity)

        wait_until(is_at_rest, "the service", 300)

    def ours(self):
        service = psutil.Process(self.service.process.pid)
        return [service, *service.children()]


def own_seconds(app, graph):
    job = app.queue(graph)
    said = app.result(job)
    assert "execution_success" in said, app.log.read_text()[-3000:]
    return (said["execution_success"]["timestamp"] - said["execution_start"]["timestamp"]) / 1000


@contextlib.contextmanager
def suspended(processes):
    for process in processes:
        process.suspend()
    try:
        yield
    finally:
        for process in processes:
            process.resume()


def cost(bench, rounds):
    """Blocks of jobs take turns, with the service running and with it suspended."""
    bench.service.start()
    with bench.start() as app:
        app.followed().run(picture(*bench.workflows[0]))
        time.sleep(15)
        bench.settle()
        ours = bench.ours()

        def block():
            times, until = [], time.monotonic() + BLOCK_S
            while time.monotonic() < until:
                times.append(own_seconds(app, picture(*bench.workflows[0])))
            return mean(times)

        def cpu_seconds():
            return sum(sum(process.cpu_times()[:2]) for process in ours)

        def apps_seconds():
            """While it is idle, all that the app does is to answer us."""
            process = psutil.Process(app.process.pid)
            used = sum(process.cpu_times()[:2])
            time.sleep(60)
            return sum(process.cpu_times()[:2]) - used

        with suspended(ours):
            alone = apps_seconds()
        print(f"Answering costs the app {(apps_seconds() - alone) / 60:.2%} of a core")
        ratios = []
        for _ in range(rounds):
            with suspended(ours):
                alone = block()
            ratios.append(block() / alone)
        error = stdev(ratios) / len(ratios) ** 0.5
        print(f"Jobs of {alone:.1f} s take {mean(ratios):.4f} +- {error:.4f} times as long while watched")
        used, began = cpu_seconds(), time.monotonic()
        for _ in range(10):
            block()
        print(f"The service and its child use {(cpu_seconds() - used) / (time.monotonic() - began):.2%} of a core")
        print("Their memory:", *(f"{process.memory_info().rss / 1e6:.0f} MB" for process in ours))


def long_history(bench, rounds):
    """A poll that finds one new job, with storing it. Both the app's history and ours have the jobs before it."""

    def trifle():
        return {
            "1": node("EmptyLatentImage", width=16 + 8 * (new_seed() % 2), height=16, batch_size=1),
            "2": node("LabOutput", latent=["1", 0]),
        }

    with bench.start() as app:
        live = LiveApp(Server("127.0.0.1", app.port), "comfyui", HostLoad(app.process.pid), Setting({"input": Path()}))
        start = remembering.start_at(bench.environment, time.time(), (), "")

        def poll():
            began = time.perf_counter()
            remembering.add_jobs(bench.environment, start, live.poll())
            return time.perf_counter() - began

        for _ in range(200):  # fills the app's log, which a poll also reads
            app.run(trifle())
        poll()
        app.ask("/history", {"clear": True})
        database.run(("DELETE FROM jobs", ()))
        times = {}
        for length in (10, 10_000):
            while (count := min(length - len(history.jobs(bench.environment.id)), 200)) > 0:
                app.result([app.queue(trifle()) for _ in range(count)][-1])
                poll()
            times[length] = median(app.run(trifle()) and poll() for _ in range(rounds))
        print(
            f"A poll: {times[10] * 1e3:.1f} ms after 10 jobs, {times[10_000] / times[10]:.2f} times that after 10,000"
        )


def slowdown(bench, rounds):
    bench.service.start()
    stopwatch = {}
    for side in ("before", "after"):
        bench.settle()
        with bench.start() as app:
            app.followed()
            time.sleep(5)
            bench.settle()
            for workflow in bench.workflows:
                stopwatch[side, workflow[0]] = median([app.run(picture(*workflow)) for _ in range(7)][1:])
            app.all_read()
            bench.settle()
        if side == "before":
            write(bench.comfy.folder, slower_release(bench.comfy.folder, "0.3.65"))
    print(*(f"{notice.title}\n{notice.body}" for notice in bench.service.take_notices()), sep="\n")
    print(cli("check", bench.comfy.venv, "--quick").out, cli("jobs", bench.comfy.venv).out, stopwatch)
    for slowed in memos.RUN_LOG.load(bench.environment.id).slowed.values():
        name = next(model for model, *_ in bench.workflows if slowed.workflow.lower() in model)
        for side, series in (("before", slowed.timing.usual), ("after", slowed.timing.slow)):
            ours = seconds_of(series)
            print(f"{name} {side}: {ours:.2f} s, {ours / stopwatch[side, name]:.3f} of the stopwatch")


def main():
    parts = {"cost": cost, "history": long_history, "slowdown": slowdown}
    parser = argparse.ArgumentParser()
    parser.add_argument("part", choices=parts)
    parser.add_argument("checkout", type=Path)
    parser.add_argument("--card", action="store_true")
    parser.add_argument("--rounds", type=int, default=12)
    given = parser.parse_args()
    with scratch() as folder:
        bench = Bench(given.checkout.resolve(), folder, given.card)
        try:
            parts[given.part](bench, given.rounds)
        finally:
            bench.service.stop()


if __name__ == "__main__":
    main()
