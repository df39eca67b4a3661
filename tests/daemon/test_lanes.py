"""Clicks, automatic checks and downloads beside each other, and the child processes that do them."""

import re
import subprocess
import sys
import threading
import time

import psutil
import pytest

from tests.daemon.steps import take, watching
from tests.support import wheels
from tests.support.running import command, wait_until
from torchkeeper.api import watch_list
from torchkeeper.protocol import client
from torchkeeper.protocol.changes import Restore
from torchkeeper.protocol.requests import ApplyChange, Cancel, CheckNow, Ping, PreviewUpgrade, Queued, Running
from torchkeeper.system import locks, paths


class Hang:
    """Once armed, the next probe that loads a torch built with `code` hangs."""

    def __init__(self, folder):
        self._armed, self._noted = folder / "armed", folder / "hanging"
        self.code = (
            f"os.path.exists({str(self._armed)!r}) and (os.remove({str(self._armed)!r}),"
            f" print(os.getpid(), file=open({str(self._noted)!r}, 'w'), flush=True), time.sleep(600))"
        )

    def arm(self):
        self._noted.unlink(missing_ok=True)
        for note in paths.home().glob("probes/*.json"):  # an early probe would take the hang, and then be discarded
            note.unlink()
        self._armed.touch()

    def probe(self):
        return int(wait_until(lambda: self._noted.exists() and self._noted.read_text(), "the probe to hang"))


def child_of_service():
    service = psutil.Process(client.ask(Ping(), Running).pid)
    started = (child.as_dict(["pid", "cmdline"], ad_value=[]) for child in service.children(recursive=True))
    return psutil.Process([child["pid"] for child in started if "service-child" in child["cmdline"]][-1])


def entry_of(venv):
    return next(entry for entry in client.view().watched if entry.id == venv.environment.id)


def test_a_click_does_not_wait_for_an_automatic_check_that_hangs(service, make_venv, wheel_folder, tmp_path):
    hang = Hang(tmp_path)
    stuck = make_venv("stuck/venv", wheels.torch(tmp_path / "stuck", on_import=hang.code))
    other = make_venv("other/venv", wheels.torch(wheel_folder))
    watching(service, stuck, other)
    for clicked in (other, stuck):
        count = len(service.checks(stuck))
        hang.arm()
        (stuck.site / f"new{count}.pth").touch()
        probe = hang.probe()
        task = client.ask(CheckNow(clicked.environment.id), Queued).task
        notice = service.next_notice()
        assert (notice.task, notice.title) == (task, f"{clicked.environment.name}: all is well")
        assert not psutil.pid_exists(probe)
        wait_until(lambda: any(check.depth == "full" for check in service.checks(stuck)[count:]), "its turn")  # noqa: B023
        wait_until(lambda: not client.view().activity and not entry_of(stuck).waiting, "the service to rest")
    assert not any(check.findings for check in service.checks(stuck))


def test_a_download_holds_up_nothing_but_speed_tests_and_stands_still_for_one(service, make_venv, wheel_folder, index):
    downloading, other = (make_venv(f"{name}/venv", wheels.torch(wheel_folder)) for name in ("downloading", "other"))
    wheels.torch(index.folder / "cpu", "2.14.1+cpu")
    has_begun, may_go_on = threading.Event(), threading.Event()
    watching(service, downloading, other)
    client.send(PreviewUpgrade(downloading.environment.id))
    offer = service.next_notice().offer
    index.on_download = lambda name: (has_begun.set(), may_go_on.wait(300))
    upgrade = take(downloading.environment.id, offer)
    assert has_begun.wait(90)
    assert take(downloading.environment.id, offer) == upgrade

    (other.site / "torch-1.0.dist-info").mkdir()
    problem = service.next_notice()
    wait_until(lambda: "speed test waits" in (entry_of(other).waiting or ""), "the speed test to be put off")
    assert service.checks(other)[-1].depth == "quick"
    fix = take(problem.environment, problem.offer)
    fixed = service.next_notice()
    assert (fixed.kind, fixed.task, client.view().activity.task) == ("fixed", fix, upgrade)

    with locks.hold("benchmark"):
        time.sleep(1)
        may_go_on.set()
        time.sleep(3)
        assert re.search("downloading torch|looking for|working out", client.view().activity.text)
    updated = service.next_notice()
    assert (updated.title, updated.task) == ("downloading: torch is updated", upgrade)


@pytest.mark.parametrize("end", ["cancel", "crash", "service-killed"])
def test_a_change_that_is_cut_short_after_its_swap_is_rolled_back(service, make_venv, wheel_folder, tmp_path, end):
    hang = Hang(tmp_path)
    venv = make_venv("studio/venv", wheels.torch(tmp_path / "old", on_import=hang.code))
    watching(service, venv)
    venv.reinstall(wheels.torch(wheel_folder, "2.14.1+cpu"))
    service.wait_for_checks(venv, 2)
    service.take_notices()
    hang.arm()
    task = client.ask(ApplyChange(venv.environment.id, Restore()), Queued).task
    probe = hang.probe()
    assert (venv.site / "torch-2.13.0+cpu.dist-info").exists()
    if end == "service-killed":
        service.kill()
        wait_until((venv.site / "torch-2.14.1+cpu.dist-info").exists, "the child to roll back by itself")
    else:
        if end == "cancel":
            client.send(Cancel(task))
        else:
            child_of_service().kill()
        notice = service.next_notice()
        assert (notice.title, notice.task) == ("studio: not fixed", task)
        assert ("Cancelled" if end == "cancel" else "ended early") in notice.body
        assert venv.torch_version() == "2.14.1+cpu"
    wait_until(lambda: not psutil.pid_exists(probe), "the probe to be ended")


def test_a_check_whose_process_is_killed_says_so(service, make_venv, tmp_path):
    hang = Hang(tmp_path)
    venv = make_venv("studio/venv", wheels.torch(tmp_path / "wheel", on_import=hang.code))
    hang.arm()
    watch_list.watch([venv.environment])
    service.start()
    hang.probe()
    child_of_service().kill()
    assert service.next_notice().title == "studio was not checked"
    assert "ended early" in wait_until(lambda: entry_of(venv).fault, "the fault")


def test_the_child_starts_as_the_service_did_and_alone_loads_the_heavy_code(service, make_venv, tmp_path):
    hang = Hang(tmp_path)
    venv = make_venv("studio/venv", wheels.torch(tmp_path / "wheel", on_import=hang.code))
    hang.arm()
    watch_list.watch([venv.environment])
    flags = ["-I", "-X", "importtime"]
    with (tmp_path / "imports").open("wb") as imports:
        process = subprocess.Popen([sys.executable, *flags, *command("service")[1:]], stderr=imports)
    try:
        hang.probe()
        assert child_of_service().cmdline()[1:4] == flags
        client.send(CheckNow(venv.environment.id))
        assert service.next_notice().kind == "healthy"
    finally:
        client.stop()
        process.kill()
        process.wait()
    loaded = re.findall(r"\| +(torchkeeper\.\S+)", (tmp_path / "imports").read_text(errors="replace"))
    heavy = ("api", "daemon.child", "diagnose.rules", "repair.fixes", "repair.wheels", "workflows.change")
    assert "torchkeeper.daemon.checking" in loaded
    assert [name for name in loaded if name.removeprefix("torchkeeper.").startswith(heavy)] == []
