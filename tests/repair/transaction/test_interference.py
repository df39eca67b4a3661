"""A change that meets the user, an installer, the app or a full disk loses nothing, and says how it ended."""

import itertools
import json
import os
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path

import pytest

from tests.support import crashing, wheels
from tests.support.interfering import interrupt_restore, restore
from tests.support.running import cli, command, idle_python, wait_until
from torchkeeper import api
from torchkeeper.errors import InUse, Overtaken, RecoveryWaits, Refused
from torchkeeper.observe.packages import distributions
from torchkeeper.progress import Progress
from torchkeeper.repair.restore_points import saved_points
from torchkeeper.repair.transaction import backups, executor, journal, recovery
from torchkeeper.system import locks, writing

pytestmark = pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
linux_only = pytest.mark.skipif(wheels.WINDOWS, reason="Linux only")
OLD = "2.13.0+cpu"
NEW = "2.14.1+cpu"


def set_aside(venv):
    """Name and content of each file that `history` says is set aside."""
    places = json.loads(cli("history", venv, "--json", expect=0).out)["set_aside"]
    paths = (venv.prefix / place["folder"] / name for place in places for name in place["files"])
    return {path.name: path.read_text() for path in paths}


@pytest.mark.wine
def test_what_was_added_or_edited_after_a_crash_is_set_aside_and_outlasts_purge(updated):
    before = updated.snapshot()
    interrupt_restore(updated)
    (updated.site / "torch/lib/mine.py").write_text("a week's work")
    (updated.site / "torch/nested/module.py").write_bytes(b"VALUE = 2\n")  # of the same size
    assert "set aside in" in cli("check", updated, expect=0).err
    assert updated.snapshot() == before
    assert set_aside(updated) == {"mine.py": "a week's work", "module.py": "VALUE = 2\n"}
    assert "Your own files stay in" in cli("purge", "--yes", expect=0).out
    assert [path.name for path in (updated.prefix / ".torchkeeper").iterdir()] == ["set-aside"]


def test_a_file_added_while_a_failing_change_is_tested_is_named(updated, machine):
    def meanwhile():
        (updated.site / "torch/mine.py").write_text("mine")
        machine.set(knobs={"on_import": "1 / 0"})

    with pytest.raises(Refused, match=r"rolled back.*set aside in .*mine\.py") as raised:
        restore(updated, meanwhile)
    assert "as it was before" not in str(raised.value)
    assert set_aside(updated) == {"mine.py": "mine"}


def test_the_users_file_in_a_backup_outlasts_the_backup(updated):
    (updated.site / "torch/mine.py").write_text("mine")
    shown = cli("restore", updated, "--yes", expect=0).out
    assert shown.count("mine.py") == 2, "once before the question, and once with its place"
    for number in range(backups.CHANGES_KEPT):
        with api.plan_defaults(updated, {"A": str(number)}) as planned:
            api.apply(planned)
    assert not list(updated.prefix.glob(".torchkeeper/changes/*/old/**/torch"))
    assert set_aside(updated) == {"mine.py": "mine"}


def test_a_package_installed_into_a_shared_folder_after_a_crash_goes_on_working(cpu_venv, wheel_folder):
    def nvidia(name):
        return wheels.wheel(wheel_folder, f"nvidia-{name}", "1.0", {f"nvidia/{name}/__init__.py": "WORKS = 1"})

    api.keep(cpu_venv.install(nvidia("cublas")))
    cpu_venv.reinstall(wheels.torch(wheel_folder, NEW))
    interrupt_restore(cpu_venv)
    cpu_venv.reinstall(nvidia("dali"))
    api.check(cpu_venv, "quick")
    assert (cpu_venv.torch_version(), cpu_venv.run("import nvidia.dali as d; print(d.WORKS)")) == (NEW, "1")
    assert set_aside(cpu_venv) == {}


@linux_only
@pytest.mark.parametrize("installed", ["xformers", "nvidia-dali"])
def test_after_a_kill_at_any_rename_and_then_an_install_every_package_is_whole(
    make_venv, wheel_folder, tmp_path, monkeypatch, installed
):
    crashing.hide_processes(monkeypatch)
    places = {"xformers": "xformers/v.py", "nvidia-dali": "nvidia/dali/v.py", "nvidia-cufft": "nvidia/cufft/v.py"}

    def package(name, version):
        return wheels.wheel(wheel_folder, name, version, {places[name]: version})

    def stack(torch, version):
        return wheels.torch(wheel_folder, torch), *(package(name, version) for name in places)

    venv = make_venv("a/venv", *stack(OLD, "1.0"))
    api.keep(venv)
    venv.uv("install", "--no-deps", *stack(NEW, "2.0"))
    shutil.copytree(venv.prefix, tmp_path / "updated", symlinks=True, copy_function=os.link)
    later = package(installed, "3.0")
    for step in itertools.count(1):
        shutil.rmtree(venv.prefix)
        shutil.copytree(tmp_path / "updated", venv.prefix, symlinks=True, copy_function=os.link)
        if not crashing.run("kill-at-rename", step, venv.environment, interrupt_restore, venv):
            break
        venv.uv("install", "--no-deps", later)
        recovery.recover(venv.environment)
        listed = distributions.in_folder(venv.site)
        found = {name: (venv.site / place).read_text() for name, place in places.items()}
        assert {item.name: item.version for item in listed} == {**found, "torch": venv.torch_version()}
        assert (len(listed), found[installed]) == (4, "3.0")
    assert step > 16


def test_recovery_waits_for_the_app_and_says_so(updated):
    cli("watch", updated, expect=0)
    interrupt_restore(updated)
    with idle_python(updated.python):
        shown = cli("status", expect=1)
        assert ("cannot be taken back while" in shown.err, "all is well" in shown.out) == (True, False)
        assert "cannot be taken back while" in cli("purge", "--yes", expect=1).err
        assert updated.torch_version() == OLD
    cli("status")
    assert updated.torch_version() == NEW


def test_a_rollback_waits_for_an_app_that_started_meanwhile(updated, machine):
    def meanwhile():
        app.enter_context(idle_python(updated.python))
        machine.set(knobs={"on_import": "1 / 0"})

    with ExitStack() as app:
        with pytest.raises(RecoveryWaits, match=r"has to go back, because torch does not load.*is running"):
            restore(updated, meanwhile)
        machine.set(knobs={})
        assert updated.torch_version() == OLD
    assert api.check(updated).torch.version == NEW


def test_an_app_that_starts_at_the_last_moment_stops_the_swap(updated, monkeypatch):
    before = updated.snapshot()
    sync_tree = writing.sync_tree
    with ExitStack() as app, pytest.raises(InUse):
        monkeypatch.setattr(
            writing, "sync_tree", lambda f: (sync_tree(f), app.enter_context(idle_python(updated.python)))
        )
        restore(updated)
    assert updated.snapshot() == before


@linux_only
def test_real_uv_waits_until_the_renames_are_over(updated, wheel_folder, monkeypatch):
    wheel = wheels.torch(wheel_folder, "2.12.1+cpu")
    rename = writing.rename
    started = []

    def rename_beside_uv(source, target, *how):
        if not started and source == updated.site / "torch":
            uv = [sys.executable, "-m", "uv", "pip", "install", "--offline", "--python", updated.python, wheel]
            started.append(subprocess.Popen(uv))
            inode = f":{(updated.prefix / '.lock').stat().st_ino} "
            wait_until(lambda: Path("/proc/locks").read_text().count(inode) > 1, "uv to queue")
        rename(source, target, *how)

    monkeypatch.setattr(writing, "rename", rename_beside_uv)
    with pytest.raises(Overtaken, match=r"now has torch 2\.12\.1"):
        restore(updated)
    assert started[0].wait() == 0
    assert [item.version for item in distributions.in_folder(updated.site)] == [updated.torch_version()]


def test_a_held_uv_lock_stops_an_undo(updated):
    restore(updated)
    with locks.attempt(updated.prefix / ".lock"), pytest.raises(InUse, match="uv"):
        executor.undo(updated.environment, journal.applied(updated.environment)[-1])
    assert updated.torch_version() == OLD


def test_pip_during_the_check_afterwards_is_not_done(updated, wheel_folder):
    with pytest.raises(Overtaken, match=r"now has torch 2\.12\.1"):
        restore(updated, lambda: updated.reinstall(wheels.torch(wheel_folder, "2.12.1+cpu")))
    assert updated.torch_version() == "2.12.1+cpu"
    assert "Not finished: Go back" in cli("history", updated).out


@pytest.mark.parametrize("second", ["restore", "undo"])
def test_a_second_step_back_at_the_same_time_is_refused(updated, wheel_folder, second):
    api.keep(updated)
    updated.reinstall(wheels.torch(wheel_folder, "2.12.1+cpu"))
    refusals = []
    restore(updated, lambda: refusals.append(cli(second, updated, "--yes", expect=1).err))
    assert "Another torchkeeper command" in refusals[0]
    assert updated.torch_version() == NEW


@linux_only
def test_two_restores_that_wait_for_the_app_go_back_one_point(updated, wheel_folder):
    api.keep(updated)
    updated.reinstall(wheels.torch(wheel_folder, "2.12.1+cpu"))
    with idle_python(updated.python), ThreadPoolExecutor() as pool:
        waiting = command("restore", updated, "--yes", "--wait")
        both = [subprocess.Popen(waiting, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE) for _ in range(2)]
        assert all(b"Waiting for" in line for line in pool.map(lambda process: process.stderr.readline(), both))
    for process in both:
        process.communicate()
    assert sorted(process.returncode for process in both) == [0, 1]
    assert updated.torch_version() == NEW


@linux_only
def test_an_undo_is_done_though_the_history_cannot_be_written(updated):
    restore(updated)
    limited = ["sh", "-c", 'ulimit -f 0; exec "$@"', "sh", *command("undo", updated, "--yes")]
    undone = subprocess.run(limited, capture_output=True, text=True)
    assert (undone.returncode, updated.torch_version()) == (0, NEW)
    assert "history could not be brought up to date" in undone.stdout


def test_a_change_is_done_though_its_record_fails(updated, monkeypatch):
    def full(*arguments):
        raise OSError(28, "No space left on device")

    outcome = restore(updated, lambda: monkeypatch.setattr("torchkeeper.store.history.add_check", full))
    assert ("No space left" in outcome.lines[-1], updated.torch_version()) == (True, OLD)


def test_an_unfinished_change_with_a_damaged_journal_does_not_block_checks(updated):
    interrupt_restore(updated)
    (change,) = journal.change_folders(updated.environment)
    (change.path / "journal.applying").write_bytes(b"")
    assert "The old files are kept in" in cli("check", updated, expect=0).err
    assert list((change.path / "old").rglob("version.py"))
    assert saved_points.installed_point(updated.environment)


@pytest.mark.parametrize(
    ("knobs", "reason"),
    [
        ({"on_import": "os.environ['NEEDED']"}, "it broke loading torch"),
        ({"when": [[{"NEEDED": None}, {"slow": {"conv": 3}}]]}, "3.0x as long"),
    ],
)
def test_purge_leaves_and_names_the_defaults_that_torch_needs(make_venv, wheel_folder, knobs, reason):
    venv = make_venv("a/venv", wheels.torch(wheel_folder, **knobs))
    cli("defaults", venv, "NEEDED=1", "--yes", expect=0)
    before = venv.snapshot()
    said = cli("purge", "--yes", expect=0).out
    assert "keeps its defaults: NEEDED=1" in said
    assert reason in said
    assert venv.snapshot() == before
    assert not (venv.prefix / ".torchkeeper").exists()


def test_purge_does_not_take_the_terminals_variable_for_the_apps(make_venv, wheel_folder):
    venv = make_venv("a/venv", wheels.torch(wheel_folder, on_import="os.environ['NEEDED']"))
    cli("defaults", venv, "NEEDED=1", "--yes", expect=0)
    cli("purge", "--yes", expect=0, NEEDED="1")
    assert venv.torch_version() == OLD


def test_a_line_added_to_our_own_start_up_file_is_not_lost(cpu_venv):
    cli("defaults", cpu_venv, "A=1", "--yes", expect=0)
    with (cpu_venv.site / "zz-torchkeeper.pth").open("a") as stream:
        stream.write("# mine\n")
    cli("purge", "--yes", expect=0)
    (kept,) = cpu_venv.prefix.rglob("zz-torchkeeper.pth")
    assert ("set-aside" in kept.parts, "# mine" in kept.read_text()) == (True, True)


def test_recovery_respects_a_reinstall_of_the_very_same_version(updated, wheel_folder):
    updated.reinstall(wheel := wheels.torch(wheel_folder, "2.9.1+cpu"))
    api.keep(updated)
    updated.reinstall(wheels.torch(wheel_folder, NEW))
    interrupt_restore(updated)
    updated.reinstall(wheel)
    assert api.check(updated, "quick").torch.version == "2.9.1+cpu"


def test_recovery_names_the_later_package_that_it_may_break(updated, wheel_folder):
    interrupt_restore(updated)
    updated.install(wheels.wheel(wheel_folder, "speech", "1.0", requires=["torch==2.13.0"]))
    assert "speech asks for torch==2.13.0" in cli("check", updated, "--quick").err


def test_pip_during_the_check_after_an_undo_is_not_done(updated, wheel_folder):
    class Installing(Progress):
        def say(self, text, fraction=None):
            if text.startswith("running torch") and updated.torch_version() == NEW:
                updated.reinstall(wheels.torch(wheel_folder, "2.9.1+cpu"))

    restore(updated)
    with api.job(updated, Installing()) as job, pytest.raises(Overtaken, match=r"now has torch 2\.9\.1"):
        api.undo(job)
