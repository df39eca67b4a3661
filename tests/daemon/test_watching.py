"""A real service, real installers, and what it takes to cause exactly one check."""

import contextlib
import io
import json
import os
import shutil
import subprocess
import tarfile
import time
import zipfile

import psutil
import pytest

from tests.daemon.steps import assert_settles_at, take, watching
from tests.support import wheels
from tests.support.environments import Venv
from tests.support.libraries import cudnn_files
from tests.support.machine import PACE_OF_4090, RATED
from tests.support.running import cli, idle_python, wait_until, write_settings
from torchkeeper.api import watch_list
from torchkeeper.daemon.file_watcher import FileWatcher
from torchkeeper.errors import TorchkeeperError
from torchkeeper.model import Launch
from torchkeeper.protocol import client
from torchkeeper.protocol.changes import UndoChange
from torchkeeper.protocol.requests import Accept, ApplyChange, Pause
from torchkeeper.system import paths

linux_only = pytest.mark.skipif(wheels.WINDOWS, reason="Linux only")


@pytest.mark.parametrize("tool", ["pip", "uv"])
def test_an_empty_environment_is_quiet_and_a_burst_of_installs_gives_one_check(service, make_venv, wheel_folder, tool):
    venv = make_venv()
    install = getattr(venv, tool)
    install("install", wheels.wheel(wheel_folder, "pillow", "11.0"))
    watch_list.watch([venv.environment])
    service.start()
    assert cli("status", "--json", expect=0).entry["torch"] is None
    built = [wheels.torch(wheel_folder), wheels.torchvision(wheel_folder, "0.28.0", "2.13.0")]
    for wheel in built:
        install("install", "--no-deps", wheel)
    assert assert_settles_at(service, venv, 1).measurement.kernels
    install("install", "--force-reinstall", "--no-deps", built[0])
    assert_settles_at(service, venv, 2)
    timed = service.checks(venv)[-1].checked_at
    install("install", wheels.wheel(wheel_folder, "requests", "2.0"))
    assert assert_settles_at(service, venv, 3).timed_at == timed
    assert service.take_notices() == []


@pytest.mark.skipif(shutil.which("micromamba") is None or wheels.WINDOWS, reason="needs micromamba")
def test_a_conda_install_gives_one_check(service, make_venv, wheel_folder, tmp_path):
    venv, package = make_venv(), tmp_path / "linux-64" / "pytorch-2.13.0-cpu_0.tar.bz2"
    (venv.prefix / "conda-meta").mkdir()
    (venv.prefix / "conda-meta/history").touch()
    site = venv.site.relative_to(venv.prefix)
    with zipfile.ZipFile(wheels.torch(wheel_folder)) as wheel:
        content = {f"{site}/{name}": wheel.read(name) for name in wheel.namelist()}
    content[f"{site}/torch-2.13.0+cpu.dist-info/INSTALLER"] = b"conda"
    listed = [{"_path": name, "path_type": "hardlink", "size_in_bytes": len(data)} for name, data in content.items()]
    about = {"name": "pytorch", "version": "2.13.0", "build": "cpu_0", "build_number": 0, "depends": []}
    content |= {"info/index.json": json.dumps(about).encode()}
    content |= {"info/paths.json": json.dumps({"paths": listed, "paths_version": 1}).encode()}
    package.parent.mkdir()
    with tarfile.open(package, "w:bz2") as archive:
        for name, data in content.items():
            member = tarfile.TarInfo(name)
            member.size = len(data)
            archive.addfile(member, io.BytesIO(data))
    watch_list.watch([venv.environment])
    service.start()
    install = [
        "micromamba",
        "install",
        "-qy",
        "--offline",
        "--no-rc",
        "-r",
        tmp_path / "root",
        "-p",
        venv.prefix,
        package,
    ]
    subprocess.run(install, check=True)
    assert assert_settles_at(service, venv, 1).torch.version == "2.13.0+cpu"


def test_a_problem_is_announced_once_fixed_in_one_click_and_undone(service, cpu_venv, tmp_path):
    watching(service, cpu_venv)
    cpu_venv.reinstall(wheels.torch(tmp_path / "slow", "2.14.1+cpu", slow={"attention": 2}))
    problem = service.next_notice()
    assert problem.title == "studio: Attention is 2.0x slower since torch changed from 2.13.0+cpu to 2.14.1+cpu"
    assert client.view().state == "attention"
    service.stop()
    service.start()
    assert_settles_at(service, cpu_venv, 2)
    assert service.take_notices() == []

    take(problem.environment, problem.offer)
    fixed = service.next_notice()
    assert (fixed.kind, "2.0x faster" in fixed.body) == ("fixed", True)
    assert assert_settles_at(service, cpu_venv, 4).torch.version == "2.13.0+cpu"
    with pytest.raises(TorchkeeperError, match="out of date"):
        take(problem.environment, problem.offer)
    for kind in ("undone", "failed"):
        client.send(ApplyChange(fixed.environment, UndoChange(fixed.undo.id)))
        assert service.next_notice().kind == kind
    assert assert_settles_at(service, cpu_venv, 5).torch.version == "2.14.1+cpu"
    assert service.take_notices() == []


@linux_only
def test_each_kind_of_change_is_a_trigger_and_our_own_writes_are_not(service, old_cudnn_venv, wheel_folder):
    venv, launcher = old_cudnn_venv, old_cudnn_venv.prefix.parent / "webui-user.sh"
    launcher.write_text("#!/bin/bash\n")
    watching(service, venv)
    (venv.site / "new.pth").write_text("# nothing\n")
    service.wait_for_checks(venv, 2)
    launcher.write_text("#!/bin/bash\nexport OMP_NUM_THREADS=3\n")
    assert service.wait_for_checks(venv, 3)[-1].launch.sources == {"OMP_NUM_THREADS": f"{launcher}, line 2"}
    (venv.site / "nvidia/cudnn/lib/libcudnn_ops_infer.so.8").write_bytes(
        cudnn_files("8.6.0")["libcudnn_ops_infer.so.8"]
    )
    assert service.wait_for_checks(venv, 4)[-1].cudnn == "8.6.0"
    cli("cudnn", venv, "--from", wheels.cudnn(wheel_folder, "8.7.0.84"), "--yes", expect=0)
    assert_settles_at(service, venv, 6)  # the command's own two: before and after


def test_changes_made_while_the_service_was_off_or_paused_and_the_weekly_recheck(service, cpu_venv, wheel_folder):
    watching(service, cpu_venv)
    service.stop()
    cpu_venv.reinstall(wheels.torch(wheel_folder, "2.14.1+cpu"))
    cli("pause", expect=0)
    service.start()
    assert client.view().state == "paused"
    assert_settles_at(service, cpu_venv, 1)
    cli("resume", expect=0)
    assert service.next_notice().title == "studio: all is well"
    write_settings(recheck_days=0.0001, rescan_minutes=0.02)
    assert service.wait_for_checks(cpu_venv, 3)[-1].changes == ()


@linux_only
def test_a_driver_update_gives_one_notice_for_all(service, machine, make_venv, wheel_folder):
    machine.nvidia()
    built = wheels.torch(wheel_folder, "2.11.0+cu130", "9.19.0.56", bundled=True)
    watching(service, *(make_venv(f"{name}/venv", built) for name in ("one", "two", "three")))
    machine.nvidia(driver="550.54.14", driver_cuda=12040, unusable=1)
    notice = service.next_notice()
    assert notice.title == "3 installs: The NVIDIA driver is too old for this torch"
    assert service.take_notices() == []


@pytest.mark.wine
def test_a_watch_survives_a_venv_that_is_renamed_deleted_and_rebuilt(service, cpu_venv, wheel_folder):
    watching(service, cpu_venv)
    app = cpu_venv.prefix.parent
    app.rename(app.with_name("unplugged"))
    wait_until(lambda: "gone" in (client.view().watched[0].waiting or ""), "the folder to be missed")
    app.with_name("unplugged").rename(app)
    wait_until(lambda: client.view().watched[0].waiting is None, "the folder to be back")
    # On Windows a file that the service is reading at this moment keeps its folder for that long.
    wait_until(lambda: shutil.rmtree(app, ignore_errors=True) or not app.exists(), "the folder to be deleted")
    Venv(cpu_venv.prefix).install(wheels.torch(wheel_folder, "2.14.1+cpu"))
    wait_until(lambda: client.view().watched[0].torch == "2.14.1+cpu", "the rebuilt venv's check")
    cpu_venv.reinstall(wheels.torch(wheel_folder, "2.12.1+cpu"))
    wait_until(lambda: client.view().watched[0].torch == "2.12.1+cpu", "the next change's check")


@linux_only
def test_with_no_inotify_watch_left_changes_are_still_seen(cpu_venv, monkeypatch):
    def exhausted(*arguments, **options):
        raise OSError(28, "inotify watch limit reached")

    monkeypatch.setattr("watchdog.observers.api.BaseObserver.schedule", exhausted)
    changed = []
    watcher = FileWatcher(changed.append)
    watcher.watch(cpu_venv.environment, Launch())
    watcher.poll()
    assert changed == []
    (cpu_venv.site / "new.pth").touch()
    watcher.poll()
    watcher.close()
    assert changed == [cpu_venv.environment.id]


def test_an_unfinished_install_is_damage_only_after_the_time_out(service, cpu_venv, wheel_folder):
    watching(service, cpu_venv)
    with zipfile.ZipFile(wheels.torchvision(wheel_folder, "0.28.0", "2.13.0")) as wheel:
        wheel.extractall(cpu_venv.site)  # how pip leaves it until its very last step
    assert_settles_at(service, cpu_venv, 1)
    write_settings(installer_timeout_s=1)
    assert service.next_notice().title == "studio: The installation of torchvision is damaged"


@linux_only
def test_the_speed_test_waits_for_the_app_and_takes_its_settings(service, cpu_venv, wheel_folder):
    watching(service, cpu_venv)
    loaded = cpu_venv.site / "torch/lib/libloaded.so"
    with zipfile.ZipFile(wheels.cudnn(wheel_folder, "8.7.0.84")) as wheel:
        content = wheel.read("nvidia/cudnn/lib/libcudnn.so.8")
    code = f"import ctypes; open({str(loaded)!r}, 'wb').write({content!r}); ctypes.CDLL({str(loaded)!r}); input()"
    variables = {**os.environ, "MKL_NUM_THREADS": "5"}
    with subprocess.Popen([cpu_venv.python, "-s", "-c", code], stdin=subprocess.PIPE, env=variables) as app:
        wait_until(lambda: service.checks(cpu_venv)[-1].launch.variables.get("MKL_NUM_THREADS"), "the app's settings")
        assert f"(process {app.pid}) is running" in wait_until(lambda: client.view().watched[0].waiting)
        assert {check.depth for check in service.checks(cpu_venv)[1:]} == {"quick"}
        app.communicate(b"\n")
    wait_until(lambda: service.checks(cpu_venv)[-1].depth == "full", "the speed test")
    launch = service.checks(cpu_venv)[-1].launch
    assert (launch.flags, launch.sources["MKL_NUM_THREADS"]) == (("-s",), "the running app")
    assert cli("check", cpu_venv, "--quick", "--json").entry["launch"]["variables"]["MKL_NUM_THREADS"] == "5"


@linux_only
def test_a_running_speed_test_yields_to_the_app(service, machine, cpu_venv, tmp_path):
    started = tmp_path / "started"
    machine.set(knobs={"on_import": f"open({str(started)!r}, 'w').close(); time.sleep(300)"})
    watch_list.watch([cpu_venv.environment])
    service.start()
    wait_until(started.exists, "the probe")
    with subprocess.Popen([cpu_venv.python, "-c", "input()"], stdin=subprocess.PIPE) as app:
        wait_until(lambda: client.view().watched[0].waiting, "the check to step aside")
        machine.set(knobs={})
        app.communicate(b"\n")
    wait_until(lambda: [check for check in service.checks(cpu_venv) if check.measurement], "the speed test")


# It works on three threads, to get its share of a machine that other tests keep busy.
APP = """
import hashlib, sys, threading
working, block = threading.Event(), bytes(10**7)
def work():
    while working.wait(): hashlib.sha256(block)
for _ in range(3):
    threading.Thread(target=work, daemon=True).start()
for line in sys.stdin:
    working.set() if line.startswith("work") else working.clear()
    print(flush=True)
"""


@contextlib.contextmanager
def open_app(venv):
    """Yields a function that tells it to "work" or to "rest"."""
    with subprocess.Popen([venv.python, "-c", APP], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as app:

        def tell(what):
            print(what, file=app.stdin, flush=True)
            app.stdout.readline()

        yield tell


def timed(service, venv):
    return [check for check in service.checks(venv) if check.measurement]


@pytest.mark.skipif(wheels.WINE, reason="Wine 8 answers for every process with the CPU time of the one that asks")
def test_an_open_and_idle_app_is_timed_and_a_working_one_is_not(service, make_venv, wheel_folder):
    write_settings(app_idle_s=2)
    idle, busy = (make_venv(f"{name}/venv", wheels.torch(wheel_folder)) for name in ("idle", "busy"))
    with open_app(idle) as tell_idle, open_app(busy) as tell_busy:
        tell_idle("rest")
        tell_busy("work")
        watch_list.watch([idle.environment, busy.environment])
        service.start()
        wait_until(lambda: timed(service, idle), "the idle app's timing")
        time.sleep(4)
        assert [check.depth for check in service.checks(busy)] == ["quick"]
        assert "is running" in client.view().watched[0].waiting
        tell_busy("rest")
        wait_until(lambda: timed(service, busy), "the timing once its job is done")


@linux_only
def test_a_speed_test_is_ended_and_discarded_when_the_open_app_wakes(service, machine, cpu_venv, tmp_path):
    write_settings(app_idle_s=1)
    noted = tmp_path / "pid"
    machine.set(knobs={"on_import": f"print(os.getpid(), file=open({str(noted)!r}, 'w'), flush=True); time.sleep(300)"})
    with open_app(cpu_venv) as tell:
        watch_list.watch([cpu_venv.environment])
        service.start()
        probe = int(wait_until(lambda: noted.exists() and noted.read_text(), "the probe"))
        tell("work")
        wait_until(lambda: not psutil.pid_exists(probe), "the probe to be ended")
        assert [check.depth for check in service.checks(cpu_venv)] == ["quick"]
        machine.set(knobs={})
        tell("rest")
        assert wait_until(lambda: timed(service, cpu_venv), "the speed test")[0].findings == ()


@linux_only
def test_the_first_healthy_verdict_is_told_once(service, machine, make_venv, wheel_folder):
    machine.nvidia(**RATED, knobs=PACE_OF_4090)
    venv = make_venv("a/venv", wheels.torch(wheel_folder, "2.11.0+cu130", "9.19.0.56", bundled=True))
    watching(service, venv)
    said = "This RTX 4090 runs at 99% of its rated speed."
    assert service.next_notice().body.startswith(said)
    assert said in client.view().watched[0].verdict.advice
    (venv.site / "new.pth").touch()
    service.wait_for_checks(venv, 2)
    assert service.take_notices() == []


@linux_only
def test_a_change_that_is_gone_before_it_could_be_timed_does_not_leave_torch_unchecked(
    service, machine, make_venv, wheel_folder
):
    machine.nvidia()
    venv = make_venv("a/venv", wheels.torch(wheel_folder, "2.11.0+cu130", "9.19.0.56", bundled=True))
    watching(service, venv)
    machine.set(utilization=90)
    (venv.site / "new.pth").touch()
    assert service.wait_for_checks(venv, 2)[-1].depth == "quick"
    (venv.site / "new.pth").unlink()
    machine.set(utilization=0)
    wait_until(lambda: client.view().watched[0].verdict.tone == "healthy", "torch to be run again")


@linux_only
def test_a_busy_card_delays_the_speed_test_but_not_the_news(service, machine, old_cudnn_venv, index):
    machine.nvidia(utilization=90)
    watching(service, old_cudnn_venv)
    assert "too old" in service.next_notice().title
    assert "the card is busy" in client.view().watched[0].waiting
    machine.set(utilization=0)
    assert [check.depth for check in service.wait_for_checks(old_cudnn_venv, 2)] == ["quick", "full"]
    assert service.take_notices() == []


def test_a_fix_waits_for_the_app_if_asked_to(service, cpu_venv):
    (cpu_venv.site / "torch-1.0.dist-info").mkdir()
    watching(service, cpu_venv)
    problem = service.next_notice()
    with idle_python(cpu_venv.python):
        take(problem.environment, problem.offer)
        assert service.next_notice().kind == "in-use"
        take(problem.environment, problem.offer, wait=True)
        wait_until(lambda: client.view().watched[0].waiting_task, "the fix to be queued")
    assert service.next_notice().kind == "fixed"


@pytest.mark.parametrize("safety", ["safe", "ask"])
def test_a_fix_that_would_remove_a_package_that_its_offer_did_not_name_asks_first(
    service, cpu_venv, wheel_folder, safety
):
    watching(service, cpu_venv)
    named = [wheels.wheel(wheel_folder, "zipper", "1.0", requires=["torch>=2.14"])] if safety == "ask" else []
    cpu_venv.reinstall(wheels.torch(wheel_folder, "2.14.1+cpu", on_import="1 / 0"), *named)
    problem = service.next_notice()
    client.send(Pause())  # so the offer does not learn of the next install
    cpu_venv.install(wheels.wheel(wheel_folder, "xformers", "0.0.35"))
    take(problem.environment, problem.offer)
    question = service.next_notice()
    assert (problem.offer.safety, question.offer.safety, question.offer.steps[0]) == (
        safety,
        "ask",
        "Remove xformers 0.0.35",
    )
    assert (cpu_venv.site / "xformers").exists()
    take(problem.environment, question.offer)
    assert service.next_notice().kind == "fixed"
    assert not (cpu_venv.site / "xformers").exists()


def test_found_environments_are_not_run_until_they_are_accepted(service, home, wheel_folder, tmp_path):
    ran = tmp_path / "ran"
    venv = Venv(home / "kohya_ss/venv").install(
        wheels.torch(wheel_folder, on_import=f"open({str(ran)!r}, 'w').close()")
    )
    write_settings(scan=True)
    service.start()
    assert service.next_notice().kind == "found"
    assert [check.depth for check in service.wait_for_checks(venv, 1)] == ["quick"]
    assert not ran.exists()
    client.send(Accept((venv.environment.id,)))
    assert service.wait_for_checks(venv, 2)[-1].depth == "full"
    assert ran.exists()


def test_one_service_a_user_and_it_outlives_bad_environments_and_settings(service, cpu_venv):
    for interpreter in cpu_venv.python.parent.glob("python*"):
        interpreter.unlink()
    watching(service, cpu_venv)
    assert "Python does not start" in service.next_notice().title
    assert "running already" in cli("service", expect=1).err
    paths.settings_file().write_text("scan = false\nrecheck_days = soon\n")
    assert "line 2" in service.next_notice().body
    assert "has stopped" in cli("stop", expect=0).out
    assert "is running" in cli("start", "--no-tray", expect=0).out
    assert client.is_running()
