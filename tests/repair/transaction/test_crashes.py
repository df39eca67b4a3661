"""After a crash at any step, the next command finds the environment wholly old or wholly new."""

import itertools
import os
import subprocess
import sys
from dataclasses import replace
from functools import partial
from types import SimpleNamespace

import psutil
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.repair.code.studio import Studio
from tests.repair.transaction import two_roots
from tests.support import crashing, updates, wheels
from tests.support.environments import snapshot
from tests.support.running import cli, command, idle_python, wait_until
from tests.support.small_app import package
from torchkeeper.api import Job
from torchkeeper.errors import Refused
from torchkeeper.model import (
    ClearRecords,
    EditHook,
    Environment,
    Fix,
    Hook,
    InstallBuild,
    Launch,
    Plan,
    Restore,
    RestoreScope,
    SetGuard,
    SwapCudnn,
)
from torchkeeper.progress import Progress
from torchkeeper.repair.code import git_state
from torchkeeper.repair.restore_points.saving import save_point
from torchkeeper.repair.transaction import executor, journal, moves, recovery, roots
from torchkeeper.store.settings import Settings
from torchkeeper.system import files, writing
from torchkeeper.workflows.check.pipeline import examine

pytestmark = pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
KINDS = ("cudnn", "bundled-cudnn", "hook", "build", "restore", "tidy", "put_back", "guard")
TWO_ROOTS = ("two-roots", "two-volumes", "code")  # the app and its packages together
# A process costs seconds under Wine, so there only the renames, which alone touch the environment, are crash points.
KILLS = ("kill-at-rename",) if wheels.WINDOWS else ("kill-at-rename", "kill")
# Without --large a fault strikes at every Nth step. The cases share most steps, so each starts at another.
STRIDES = {"kill-at-rename": 1, "kill": 20, "disk-full": 20, "locked": 3, "disk-full-at-rename": 3}


def facts_of(venv):
    return examine(Job(venv.environment, Launch(), Settings(), Progress()), "quick").facts


class Case:
    """A change that can be made and undone any number of times. `number` picks its sample; None takes every step."""

    def __init__(self, environment, apply, number):
        self.environment = environment
        self.apply = apply
        self.undo = partial(crashing.undo, environment)
        self.number = number
        self.roots = roots.of_environment(environment).values()
        self.old = self.files()
        self.apply()
        self.new = self.files()
        assert self.new != self.old

    def files(self):
        return [snapshot(root.live) for root in self.roots]

    def steps(self, fault):
        if self.number is None:
            return itertools.count(1)
        return itertools.count(1 + self.number * 7 % STRIDES[fault], STRIDES[fault])

    def state_after_recovery(self):
        recovery.recover(self.environment)
        found = self.files()
        assert found in (self.old, self.new)
        # The journal must agree with the files, or undo would be wrong.
        applied = {change.id for change in journal.applied(self.environment)}
        assert len(applied) == (found == self.new)
        for root in self.roots:
            assert {entry.name for entry in files.entries(root.changes)} <= applied
            assert root.name == "env" or applied or not root.workspace.exists()
        return "new" if found == self.new else "old"

    def reach(self, wanted):
        found = self.state_after_recovery()
        if found == "old" and wanted == "new":
            self.apply()
        elif found == "new" and wanted == "old":
            self.undo()


def arrange(kind, venv, folder):
    if kind == "hook":
        return Fix(EditHook(Hook({"MIOPEN_FIND_MODE": "FAST"})), "defaults", "safe")
    if kind == "guard":
        return Fix(SetGuard(on=True), "guard", "safe")
    if kind == "tidy":
        (venv.site / "torch-1.12.1.dist-info").mkdir()
        return Fix(ClearRecords(("torch-1.12.1.dist-info",)), "tidy", "safe")
    if kind == "restore":
        save_point(venv.environment, facts_of(venv).fingerprint)
        venv.reinstall(wheels.torch(folder, "2.13.0+cpu"))
        return Fix(Restore(RestoreScope.TORCH), "restore", "safe")
    if kind == "put_back":
        venv.install(package(folder, "gguf==0.17"))
        point = save_point(venv.environment, facts_of(venv).fingerprint)
        venv.reinstall(package(folder, "gguf==0.10"), package(folder, "mine==1"))
        return Fix(Restore(RestoreScope.EVERYTHING, point.id), "put back", "safe")
    wheels.cudnn(folder, "8.9.5.29")
    wheels.torch(folder, "2.0.1+cu118", "8.9.5.29", script=not wheels.WINDOWS)  # an .exe differs each time it is made
    return Fix(InstallBuild(("2.0.1+cu118",)), "build", "ask") if kind == "build" else Fix(SwapCudnn(), "swap", "safe")


def updated_studio(folder):
    """Every kind of move: a pull, a zip, an edit, a database, a new node, and one that was updated and switched off."""
    studio = Studio(folder)
    clone = studio.clone(files=updates.migration("0001"))
    updates.migrate(studio.folder / "user/comfyui.db", "0001")
    updates.unpack_as_manager(studio.nodes / "pack", {"__init__.py": "1"})
    studio.save()
    clone.pull({"comfy/a.py": "a2", "comfy/new/c.py": "c", **updates.migration("0002")})
    updates.migrate(studio.folder / "user/comfyui.db", "0002")
    updates.unpack_as_manager(studio.nodes / "pack", {"__init__.py": "22", "more.py": ""})
    (studio.nodes / "pack").rename(studio.nodes / "pack.disabled")
    mine = ("comfy/a.py", "custom_nodes/Later/__init__.py", "custom_nodes/pack.disabled/ckpts/model.bin")
    updates.write(studio.folder, dict.fromkeys(mine, "mine"))
    return studio


def go_back_with_a_package(studio):
    with executor.transaction(studio.environment) as transaction:
        two_roots.write(transaction.site, two_roots.package("0.9"))
        leaving = ["site-packages/frontend", "site-packages/frontend-1.0.dist-info"]
        in_env = moves.plan_moves(studio.environment, transaction.staging_for("env"), also_leaving=leaving)
        transaction.apply(Plan("Go back", (), in_env + studio.way().stage(transaction)))
        transaction.commit()


@pytest.fixture
def no_apps(monkeypatch):
    crashing.hide_processes(monkeypatch)


def cases():
    for kind in (*KINDS, *TWO_ROOTS):
        if kind == "bundled-cudnn":
            yield pytest.param(kind, marks=pytest.mark.wine)
        elif kind == "code":
            yield pytest.param(kind, marks=updates.needs_git)
        elif not (wheels.WINDOWS and kind == "cudnn"):  # Windows' torch always bundles it
            yield kind


@pytest.fixture(params=list(cases()))
def case(request, make_venv, wheel_folder, tmp_path, is_large, no_apps, monkeypatch):
    kind = request.param
    number = None if is_large else (*KINDS, *TWO_ROOTS).index(kind)
    if kind == "two-roots":
        environment = two_roots.install(tmp_path / "Studio é/venv", tmp_path / "Studio é")
        yield Case(environment, partial(two_roots.update, environment), number)
    elif kind == "code":
        monkeypatch.setattr(git_state, "time", SimpleNamespace(time=int))  # so that each reflog is the same
        studio = updated_studio(tmp_path)
        yield Case(studio.environment, partial(go_back_with_a_package, studio), number)
    elif kind == "two-volumes":
        with two_roots.folder_on_another_volume(tmp_path) as app_dir:
            environment = two_roots.install(tmp_path / "venv", app_dir)
            yield Case(environment, partial(two_roots.update, environment), number)
    else:
        if kind == "bundled-cudnn":
            venv = make_venv("a/venv", wheels.torch(wheel_folder, "1.13.1+cu117", "8.5.0.96", bundled=True))
        else:
            venv = make_venv("a/venv", *wheels.old_cuda_torch(wheel_folder))
        fix = arrange(kind, venv, tmp_path / "new")
        source = None if kind in ("hook", "tidy", "guard") else tmp_path / "new"
        # Without its app, which is not changed here, each state is read once and not twice.
        environment = replace(venv.environment, app_dir=None)
        yield Case(environment, partial(crashing.apply, facts_of(venv), fix, source), number)


def sweep(case, fault):
    """Lets the fault strike at each step of apply and of undo. Returns each run's state before, and after recovery."""
    outcomes = []
    for start, action in (("old", case.apply), ("new", case.undo)):
        case.reach(start)
        for step in case.steps(fault):
            if not crashing.run(fault, step, case.environment, action):
                break
            end = case.state_after_recovery()
            outcomes.append((start, end))
            if end != start:
                case.reach(start)
    return outcomes


def sweep_recovery(case, kill):
    """Recovery has most to do when every file has moved and the journal is still open."""
    points = 0
    for step in case.steps(kill):
        case.reach("new")
        journal.applied(case.environment)[-1].advance("applying")
        was_killed = crashing.run(kill, step, case.environment, recovery.recover, case.environment)
        assert case.state_after_recovery() == "old"
        if not was_killed:
            break
        points += 1
    return points


def test_a_kill_at_every_step_of_apply_undo_and_recovery(case, is_large):
    if wheels.WINE and not is_large:
        pytest.skip("takes minutes under Wine; add --large")
    outcomes = []
    in_recovery = 0
    for kill in KILLS[-1:] if is_large else KILLS:  # the whole sweep includes the renames
        outcomes += sweep(case, kill)
        in_recovery += sweep_recovery(case, kill)
    print(f"crash points: {len(outcomes) + in_recovery}")
    assert set(outcomes) >= {("old", "old"), ("new", "new"), ("new", "old")}
    assert in_recovery >= 2


def test_a_full_disk_or_a_locked_file_at_every_step(case, is_large):
    faults = ["locked"] if wheels.WINDOWS and not is_large else ["locked", "disk-full", "disk-full-at-rename"]
    for fault in faults:
        outcomes = sweep(case, fault)
        print(f"{fault}: {len(outcomes)} points")
        assert len(outcomes) >= (3 if is_large else 1)


@pytest.mark.wine
def test_a_real_fix_killed_while_it_verifies_is_rolled_back_by_the_next_command(old_cudnn_venv, machine, tmp_path):
    before = old_cudnn_venv.snapshot()
    reached = tmp_path / "reached"
    stall = f"import glob; glob.glob({str(old_cudnn_venv.prefix / '.torchkeeper/*/*/journal.applying')!r}) and "
    machine.set(knobs={"on_import": stall + f"(open({str(reached)!r}, 'w').close(), time.sleep(60))"})
    cli("watch", old_cudnn_venv, expect=0)
    fix = subprocess.Popen(command("cudnn", old_cudnn_venv, "--from", wheels.cudnn(tmp_path, "8.7.0.84"), "--yes"))
    wait_until(reached.exists, "the verification")
    assert old_cudnn_venv.snapshot() != before
    cli("status")
    assert old_cudnn_venv.snapshot() != before, "a change that is still running must be left alone"
    if wheels.WINDOWS:  # there our own child is only the venv's launcher
        for child in psutil.Process(fix.pid).children():
            child.kill()
    fix.kill()
    fix.wait()
    cli("status")
    assert old_cudnn_venv.snapshot() == before
    assert "interrupted" in cli("history", old_cudnn_venv).out


@pytest.mark.parametrize("installer_then", ["replaces", "removes"])
def test_recovery_yields_to_what_an_installer_did_after_the_crash(old_cudnn_venv, tmp_path, installer_then):
    venv = old_cudnn_venv
    fix = arrange("build", venv, tmp_path / "new")
    crashing.apply(facts_of(venv), fix, tmp_path / "new")
    (change,) = journal.applied(venv.environment)
    change.advance("applying")
    if installer_then == "replaces":
        venv.reinstall(wheels.torch(tmp_path))
    else:
        venv.pip("uninstall", "-y", "torch")
    theirs = venv.snapshot()
    assert "something else has changed the same files" in cli("history", venv, expect=0).out
    assert venv.snapshot() == theirs
    assert list((change.path / "old").rglob("version.py"))


@pytest.mark.wine
@pytest.mark.skipif(not wheels.WINDOWS, reason="only Windows locks a loaded library")
def test_a_dll_that_another_program_has_loaded_is_swapped_and_swapped_back(old_cudnn_venv, tmp_path):
    before = old_cudnn_venv.snapshot()
    dll = old_cudnn_venv.site / "torch/lib/cudnn64_8.dll"
    arguments = facts_of(old_cudnn_venv), Fix(SwapCudnn(), "swap", "safe"), wheels.cudnn(tmp_path, "8.9.5.29")
    os.link(dll, other_name := tmp_path / dll.name)  # a Python that loads it from torch's folder would count as the app
    with idle_python(sys.executable, first=f"import ctypes; ctypes.WinDLL({str(other_name)!a})"):
        with pytest.raises(PermissionError):
            dll.unlink()
        for step in (2, 3, 5):
            assert crashing.run("kill-at-rename", step, old_cudnn_venv.environment, crashing.apply, *arguments)
            recovery.recover(old_cudnn_venv.environment)
            assert old_cudnn_venv.snapshot() == before
        crashing.apply(*arguments)
        assert old_cudnn_venv.cudnn_version() == "8.9.5"
        crashing.undo(old_cudnn_venv.environment)
        assert old_cudnn_venv.snapshot() == before


def test_the_journal_and_the_new_files_are_on_disk_before_anything_moves(old_cudnn_venv, tmp_path, monkeypatch):
    """A kill does not show what a power cut would lose, so the order is checked by itself."""
    arguments = facts_of(old_cudnn_venv), Fix(SwapCudnn(), "swap", "safe"), wheels.cudnn(tmp_path, "8.7.0.84")
    steps = []

    def noting(name, real):
        def noted(*given):
            steps.append((name, given[1 if name == "rename" else 0].name))
            real(*given)

        return noted

    for name in ("sync", "sync_tree", "rename"):
        monkeypatch.setattr(writing, name, noting(name, getattr(writing, name)))
    crashing.apply(*arguments)
    opened = steps.index(("rename", "journal.applying"))
    closed = steps.index(("rename", "journal.applied"))
    moved = [index for index, (name, target) in enumerate(steps) if name == "rename" and "journal" not in target]
    assert steps.index(("sync_tree", "new")) < steps.index(("sync", "changes")) < opened < moved[0]
    assert moved[-1] < closed - 1
    assert steps[closed - 1][0] == steps[closed + 1][0] == "sync"


def test_too_little_free_space_is_refused_before_anything_is_written(old_cudnn_venv, tmp_path, monkeypatch):
    monkeypatch.setattr("shutil.disk_usage", lambda path: type("Usage", (), {"free": 10**6}))
    with pytest.raises(Refused, match="free disk space, and there is 1 MB"):
        crashing.apply(facts_of(old_cudnn_venv), Fix(SwapCudnn(), "swap", "safe"), wheels.cudnn(tmp_path, "8.7.0.84"))


trees = st.dictionaries(st.sampled_from(["a.py", "p/a.py", "p/b é.py", "p/q/a.py", "r/s/t.py"]), st.binary(max_size=3))


@pytest.mark.wine
@pytest.mark.usefixtures("no_apps")
@settings(max_examples=25)
@given(start=trees, changes=st.lists(st.tuples(trees, st.booleans()), max_size=3))
def test_any_changes_undone_in_turn_give_back_each_earlier_state(tmp_path_factory, start, changes):
    def write(root, tree):
        for name, content in tree.items():
            (root / name).parent.mkdir(parents=True, exist_ok=True)
            (root / name).write_bytes(content)

    prefix = tmp_path_factory.mktemp("prefix")
    environment = Environment(prefix, prefix / "python", prefix / "site", "any")
    os.mkdir(environment.site_packages)
    write(environment.site_packages, start)
    states = [snapshot(prefix)]
    for tree, commits in changes:
        with executor.transaction(environment) as transaction:
            write(transaction.site, tree)
            transaction.apply(
                Plan("any", (), moves.file_moves(environment, transaction.staging_for("env"), ["site/a.py"]))
            )
            assert all((environment.site_packages / name).read_bytes() == content for name, content in tree.items())
            if commits:
                transaction.commit()
                states.append(snapshot(prefix))
        assert snapshot(prefix) == states[-1]
    for change in reversed(journal.applied(environment)):
        executor.undo(environment, change)
        states.pop()
        assert snapshot(prefix) == states[-1]
