"""A change in the app's folder is as safe as one in the environment, though no record lists the app's files."""

import itertools
import os
import shutil
import subprocess
import time
from dataclasses import replace

import pytest

from tests.repair.transaction import two_roots
from tests.repair.transaction.two_roots import state, update, write
from tests.support import crashing, wheels
from tests.support.environments import snapshot
from torchkeeper.errors import Overtaken, RecoveryNeeded, RecoveryWaits, Refused, Unworkable
from torchkeeper.model import Move, Plan
from torchkeeper.repair.transaction import backups, executor, journal, recovery, untracked
from torchkeeper.system import writing

pytestmark = pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
linux_only = pytest.mark.skipif(wheels.WINDOWS, reason="needs symbolic links")


@pytest.fixture(autouse=True)
def no_apps(monkeypatch):
    crashing.hide_processes(monkeypatch)


@pytest.fixture
def inside(tmp_path):
    """The usual layout, with the environment in the app's folder."""
    return two_roots.install(tmp_path / "Studio é/venv", tmp_path / "Studio é")


@pytest.fixture
def beside(tmp_path):
    """The portable layout."""
    return two_roots.install(tmp_path / "portable/python", tmp_path / "portable/Studio")


def interrupted(environment):
    """Leaves what a kill in the check after the swap would."""
    change = update(environment)
    change.advance("applying")
    return change


def set_aside(environment):
    return {
        name: (item.folder / name).read_text() for item in untracked.all_set_aside(environment) for name in item.files
    }


def change_defaults(environment):
    with executor.transaction(environment) as transaction:
        write(transaction.site, {f"{transaction.id}.txt": ""})
        transaction.apply(Plan("Other", (), (Move(f"site-packages/{transaction.id}.txt", False, True),)))
        transaction.commit()


@pytest.mark.wine
def test_both_roots_change_and_come_back_and_the_apps_workspace_exists_only_meanwhile(inside):
    workspace = inside.app_dir / ".torchkeeper"
    change_defaults(inside)
    assert not workspace.exists()
    before = state(inside)
    change = update(inside)
    assert (inside.site_packages / "frontend/version.py").read_text() == "2.0"
    assert {name: (inside.app_dir / name).read_text() for name in two_roots.NEW_APP} == two_roots.NEW_APP
    assert not (inside.app_dir / "gone.py").exists()
    assert (workspace / "changes" / change.id / "old/main.py").read_text() == "old main"
    executor.undo(inside, change)
    assert state(inside) == before
    assert not workspace.exists()


def test_a_change_that_is_not_committed_is_rolled_back_in_both_roots(inside):
    before = state(inside)
    with executor.transaction(inside) as transaction:
        transaction.apply(two_roots.stage(transaction))
        assert not transaction.is_overtaken()
    assert state(inside) == before
    assert not list(inside.app_dir.rglob(".torchkeeper"))


@pytest.mark.skipif(not shutil.which("git"), reason="needs git")
def test_git_does_not_see_our_folder(beside):
    subprocess.run(["git", "init", "-q"], cwd=beside.app_dir, check=True)
    update(beside)
    seen = subprocess.check_output(["git", "status", "--porcelain", "-uall"], cwd=beside.app_dir, text=True)
    assert "main.py" in seen
    assert ".torchkeeper" not in seen


@pytest.mark.parametrize("is_finished", [True, False])
def test_a_copy_of_the_install_goes_back_by_itself(beside, tmp_path, is_finished):
    before = state(beside)
    change = update(beside)
    after = state(beside)
    if not is_finished:
        change.advance("applying")
    # A copy with new times reads as a reinstall, which only an unfinished change has to yield to.
    copy_file = shutil.copyfile if is_finished else shutil.copy2
    shutil.copytree(tmp_path / "portable", tmp_path / "copy", copy_function=copy_file)
    copy = two_roots.environment_at(tmp_path / "copy/python", tmp_path / "copy/Studio")
    if is_finished:
        executor.undo(copy, journal.applied(copy)[-1])
    else:
        recovery.recover(copy)
    assert (state(copy), state(beside)) == (before, after)
    assert "main.py" not in set_aside(copy)


def test_recovery_finds_the_app_though_half_a_swap_has_made_it_unrecognisable(inside):
    before = state(inside)
    interrupted(inside)
    recovery.recover(replace(inside, app_dir=None))
    assert state(inside) == before
    assert not (inside.app_dir / ".torchkeeper").exists()


@pytest.mark.parametrize("leaves_mount_point", [False, True])
def test_recovery_waits_for_a_missing_root(beside, tmp_path, leaves_mount_point):
    before = state(beside)
    change = interrupted(beside)
    packages = snapshot(beside.prefix)
    beside.app_dir.rename(tmp_path / "unplugged")
    if leaves_mount_point:
        beside.app_dir.mkdir()
    for attempt in (recovery.recover, executor.erase_traces):
        with pytest.raises(RecoveryWaits, match=r"Studio is missing\. Connect its drive"):
            attempt(beside)
    assert (change.state(), snapshot(beside.prefix)) == ("applying", packages)
    if leaves_mount_point:
        beside.app_dir.rmdir()  # fails if anything was written there
    (tmp_path / "unplugged").rename(beside.app_dir)
    assert [event.kind for event in recovery.recover(beside)] == ["rolled-back"]
    assert state(beside) == before


def test_a_root_that_goes_missing_during_the_renames_is_not_taken_for_done(beside, tmp_path, monkeypatch):
    before = state(beside)
    rename = writing.rename

    def rename_and_unplug(source, target, *how, **more):
        rename(source, target, *how, **more)
        if source.name == "frontend-1.0.dist-info":
            beside.app_dir.rename(tmp_path / "unplugged")

    with monkeypatch.context() as meanwhile, pytest.raises(RecoveryWaits):
        meanwhile.setattr(writing, "rename", rename_and_unplug)
        update(beside)
    (tmp_path / "unplugged").rename(beside.app_dir)
    recovery.recover(beside)
    assert state(beside) == before


def test_a_backup_in_a_missing_root_is_not_undone_pruned_or_purged(beside, tmp_path):
    change = update(beside)
    change_defaults(beside)
    beside.app_dir.rename(tmp_path / "unplugged")
    with pytest.raises(Refused, match="is missing, or its drive is not connected"):
        executor.undo(beside, change)
    backups.prune(beside, 0)
    with pytest.raises(RecoveryWaits, match="Connect its drive"):
        executor.erase_traces(beside)
    assert change.state() == "applied"
    (tmp_path / "unplugged").rename(beside.app_dir)
    executor.erase_traces(beside)
    assert not list(tmp_path.rglob(".torchkeeper"))


def test_a_backup_that_was_deleted_from_the_app_is_reported_and_holds_nothing_up(beside):
    interrupted(beside)
    shutil.rmtree(beside.app_dir / ".torchkeeper")  # as `git clean -xdf` does
    app = snapshot(beside.app_dir)
    assert [event.kind for event in recovery.recover(beside)] == ["unfinished"]
    assert snapshot(beside.app_dir) == app
    assert recovery.pending(beside) == []


def test_an_edit_after_the_swap_stays_and_is_named(inside):
    with pytest.raises(Overtaken, match=r"\(main\.py\)"), executor.transaction(inside) as transaction:
        transaction.apply(two_roots.stage(transaction))
        write(inside.app_dir, {"main.py": "edited by hand"})
        edited = state(inside)
        assert transaction.is_overtaken()
    assert state(inside) == edited


def test_bytecode_and_files_elsewhere_in_the_app_do_not_overtake_a_change(inside):
    interrupted(inside)
    write(inside.app_dir, {"nodes/B é/__pycache__/a.pyc": "", "nodes/A/config.json": "mine"})
    assert [event.kind for event in recovery.recover(inside)] == ["rolled-back"]
    assert (inside.app_dir / "nodes/A/config.json").read_text() == "mine"
    assert set_aside(inside) == {}


@pytest.mark.skipif(wheels.WINDOWS, reason="a process for each step is slow under Wine")
def test_after_a_kill_at_any_rename_and_then_an_edit_the_edit_stays_and_the_rest_is_whole(tmp_path):
    reference = two_roots.install(tmp_path / "python", tmp_path / "Studio")
    whole = [state(reference)]
    update(reference)
    whole.append(state(reference))
    for _, app in whole:
        del app["main.py"]
    for step in itertools.count(1):
        environment = two_roots.install(tmp_path / f"{step}/python", tmp_path / f"{step}/Studio")
        if not crashing.run("kill-at-rename", step, environment, update, environment):
            break
        write(environment.app_dir, {"main.py": "edited by hand"})
        recovery.recover(environment)
        executor.erase_traces(environment)
        assert (environment.app_dir / "main.py").read_text() == "edited by hand"
        packages, app = state(environment)
        del app["main.py"]
        assert (packages, app) in whole
    assert step > 12


def test_undo_is_refused_after_an_edit_of_the_same_size_in_a_folder(inside):
    change = update(inside)
    write(inside.app_dir, {"nodes/B é/__init__.py": "own folder"})
    os.utime(inside.app_dir / "nodes/B é/__init__.py", (1e9, 1e9))  # the clock may not have ticked
    with pytest.raises(Refused, match="B é changed since"):
        executor.undo(inside, change)


def test_an_edit_between_planning_and_applying_stops_the_change(inside):
    with pytest.raises(Refused, match="changed by something else"), executor.transaction(inside) as transaction:
        plan = two_roots.stage(transaction)
        write(inside.app_dir, {"main.py": "edited by hand"})
        now = time.time_ns()  # a file system's own clock can lag
        os.utime(inside.app_dir / "main.py", ns=(now, now))
        transaction.apply(plan)
    assert (inside.app_dir / "main.py").read_text() == "edited by hand"


@pytest.mark.parametrize("deleting", ["prune", "purge"])
def test_only_what_the_journal_shows_to_be_unchanged_is_deleted(inside, deleting):
    change = update(inside)
    folder = inside.app_dir / ".torchkeeper/changes" / change.id
    mine = {"main.py": "edited in the backup", "nodes/Dropped/model.pyc": "added to a folder", "notes.txt": "added"}
    write(folder / "old", mine)
    change_defaults(inside)
    if deleting == "prune":
        backups.prune(inside, 0)
    else:
        executor.erase_traces(inside)
    assert not folder.exists()
    assert set_aside(inside) == {**mine, "nodes/Dropped/__init__.py": "old folder"}
    assert (inside.app_dir / ".torchkeeper/.gitignore").read_text() == "*\n"


def test_the_apps_backup_counts_towards_the_limit(inside):
    write(inside.app_dir, {"gone.py": "x" * 10_000})
    change = update(inside)
    change_defaults(inside)
    backups.prune(inside, 11_000)
    assert change.state() == "applied"
    backups.prune(inside, 9_000)
    assert change.state() is None
    assert not (inside.app_dir / ".torchkeeper").exists()


def test_with_a_damaged_journal_all_of_the_apps_backup_is_set_aside(inside):
    (update(inside).path / "journal.applied").write_text("{")
    executor.erase_traces(inside)
    assert set_aside(inside) == {name: text for name, text in two_roots.APP.items() if name != "models/mine.bin"}


def test_purging_one_environment_spares_the_backup_of_another_in_the_same_app(inside):
    second = two_roots.install(inside.app_dir / ".venv", inside.app_dir)
    change = update(second)
    executor.erase_traces(inside)
    executor.undo(second, change)
    assert (inside.app_dir / "main.py").read_text() == "old main"


def refusal(environment, path):
    before = state(environment)
    with pytest.raises(Refused) as raised, executor.transaction(environment) as transaction:
        transaction.apply(Plan("Remove", (), (Move(path, True, False, "app"),)))
    assert state(environment) == before
    return raised.value


@pytest.mark.wine
@pytest.mark.parametrize(
    ("path", "why"),
    [
        ("envs", "Python environment"),
        ("envs/venv", "Python environment"),
        ("envs/venv/site-packages/frontend", "Python environment"),
        (".torchkeeper", "torchkeeper's own folder"),
        (".torchkeeper/.gitignore", "torchkeeper's own folder"),
        ("nodes", "torchkeeper's own folder"),
        (".", "not a path inside"),
        ("../outside", "not a path inside"),
        ("/main.py", "not a path inside"),
    ],
)
def test_an_app_move_cannot_touch_the_environment_or_a_workspace(tmp_path, path, why):
    environment = two_roots.install(tmp_path / "Studio/envs/venv", tmp_path / "Studio")
    write(tmp_path, {"outside": "", "Studio/nodes/A/venv/.torchkeeper/restore/point.json": ""})
    assert why in str(refusal(environment, path))


@linux_only
def test_links_out_of_the_app_and_to_the_environment_are_refused(beside, tmp_path):
    write(tmp_path, {"shared/big.bin": "the user's"})
    (beside.app_dir / "linked").symlink_to(tmp_path / "shared")
    (beside.app_dir / "venv").symlink_to(beside.prefix)
    assert "outside this app" in str(refusal(beside, "linked/big.bin"))
    assert "Python environment" in str(refusal(beside, "venv"))
    (beside.app_dir / ".torchkeeper").symlink_to(tmp_path / "shared")
    assert "is a link" in str(refusal(beside, "main.py"))
    assert os.listdir(tmp_path / "shared") == ["big.bin"]


def test_an_environment_without_an_app_has_no_app_root(beside):
    with (
        pytest.raises(Unworkable, match="no app folder"),
        executor.transaction(replace(beside, app_dir=None)) as change,
    ):
        change.staging_for("app")


@pytest.mark.parametrize("journal_state", ["applying", "applied", "undone"])
def test_a_change_of_a_newer_release_is_left_as_it_is(inside, journal_state):
    change = update(inside)
    change_defaults(inside)
    (change.path / "journal.applied").unlink()
    (change.path / f"journal.{journal_state}").write_text(f'{{"format": {journal.FORMAT + 1}}}')
    (change.path / "lock").touch()
    before = snapshot(change.path), snapshot(inside.app_dir / ".torchkeeper"), state(inside)
    backups.prune(inside, 0)
    change.blank_secrets()
    for attempt in (lambda: executor.undo(inside, change), lambda: executor.erase_traces(inside)):
        with pytest.raises(RecoveryNeeded, match="newer torchkeeper"):
            attempt()
    (change.path / "lock").touch()
    assert (snapshot(change.path), snapshot(inside.app_dir / ".torchkeeper"), state(inside)) == before
