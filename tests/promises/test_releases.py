"""Each release really runs and leaves its data behind, and today's code carries on from there."""

import itertools
import json
import os
import shutil
import signal
import sys

import pytest

from tests.promises import release
from tests.promises.test_stored_data import contains, dump
from tests.support import wheels
from tests.support.running import cli, write_settings
from torchkeeper import api
from torchkeeper.repair.transaction import journal
from torchkeeper.store import database, settings

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="the releases are killed by a signal")

# As sitecustomize.py, it kills the release just before the Nth rename that takes a package's files out or puts them in.
KILLER = """
import itertools, os, signal, sys

renames = itertools.count(1)

def on_event(event, details):
    if event == "os.rename" and "/changes/" in f"{details[:2]}" and f"{details[:2]}".count("site-packages/") == 2:
        if next(renames) == int(os.environ["KILL_AT_RENAME"]):
            os.kill(os.getpid(), signal.SIGKILL)

sys.addaudithook(on_event)
"""


@pytest.fixture(scope="module", params=release.COMMITS)
def source(request, tmp_path_factory):
    """A release's sources, to be put on PYTHONPATH."""
    if not release.is_in_this_clone(request.param):
        pytest.skip("needs the git history")
    return release.export(tmp_path_factory.mktemp("release") / request.param, request.param) / "service"


def stored_format(change):
    return json.loads(next(change.path.glob("journal.*")).read_bytes())["format"]


def test_what_a_release_stored_is_read_and_its_changes_are_undone(source, machine, old_cudnn_venv, tmp_path):
    machine.nvidia()
    venv = old_cudnn_venv
    before = venv.snapshot()
    write_settings(recheck_days=3)
    said = release.use(venv, tmp_path, PYTHONPATH=source)
    assert [stored_format(change) for change in journal.applied(venv.environment)] == [1, 1]

    assert contains(cli("history", venv, "--json", expect=0).json, said["history"])
    assert dump()[0] == database.FORMAT
    assert cli("status", "--json").entry["prefix"] == str(venv.prefix)
    assert cli("check", venv, "--json", "--quick").finding("debug-variable")["dismissed"]
    assert "CUDA_LAUNCH_BLOCKING=1" in cli("defaults", venv, expect=0).out
    loaded, problem = settings.load()
    assert (loaded.recheck_days, problem) == (3, None)

    cli("undo", venv, "--yes", expect=0)
    cli("undo", venv, "--yes", expect=0)
    assert venv.snapshot() == before
    venv.reinstall(wheels.torch(tmp_path / "cpu"))
    cli("restore", venv, "--yes", expect=0)
    assert venv.run("import torch; print(torch.version.__version__)") == "1.13.1+cu117"


@pytest.mark.parametrize("source", [release.LATEST], indirect=True)  # the first had no guard, and saved only torch
def test_a_releases_guard_and_its_point_of_all_packages_go_on_working(source, cpu_venv, wheel_folder):
    def installed():
        return [path.name for path in cpu_venv.site.glob("gguf-*")]

    cpu_venv.install(wheels.wheel(wheel_folder, "gguf", "0.17"))
    cli("keep", cpu_venv, expect=0, PYTHONPATH=source)
    cli("guard", cpu_venv, "on", "--yes", expect=0, PYTHONPATH=source)
    guard = api.guard(cpu_venv)
    assert (guard.is_on, guard.works, guard.held) == (True, True, {"torch": "2.13.0+cpu"})
    cli("undo", cpu_venv, "--yes", expect=0)
    assert not list(cpu_venv.site.glob("*torchkeeper*"))
    cpu_venv.reinstall(wheels.wheel(wheel_folder, "gguf", "0.10"))
    cli("restore", cpu_venv, "--all", "--yes", expect=0)
    assert installed() == ["gguf-0.17.dist-info"]


@pytest.fixture
def updated_since_release(source, cpu_venv, wheel_folder):
    cli("keep", cpu_venv, expect=0, PYTHONPATH=source)
    cpu_venv.reinstall(wheels.torch(wheel_folder, "2.14.1+cpu"))
    return cpu_venv


def test_a_release_killed_among_its_renames_is_rolled_back(source, updated_since_release, tmp_path, is_large):
    venv = updated_since_release
    before = venv.snapshot()
    (tmp_path / "killer").mkdir()
    (tmp_path / "killer/sitecustomize.py").write_text(KILLER)
    path = os.pathsep.join([str(tmp_path / "killer"), str(source)])
    killed = 0
    for step in itertools.count(2) if is_large else [3]:
        # A data folder of its own, since a release refuses a history that today's code has migrated.
        home = shutil.copytree(os.environ["TORCHKEEPER_HOME"], tmp_path / f"home {step}")
        ran = cli("restore", venv, "--yes", PYTHONPATH=path, KILL_AT_RENAME=str(step), TORCHKEEPER_HOME=home)
        if ran.status != -signal.SIGKILL:
            assert ran.status == 0, ran.text
            break
        killed += 1
        (change,) = journal.change_folders(venv.environment)
        assert (change.state(), stored_format(change)) == ("applying", 1)
        assert venv.snapshot() != before
        assert any((change.path / "new").rglob("*.*"))  # some files have left, and not all have arrived
        assert "interrupted" in cli("history", venv, expect=0, TORCHKEEPER_HOME=home).out
        assert venv.snapshot() == before
        assert journal.change_folders(venv.environment) == []
    assert killed >= (3 if is_large else 1)


def test_a_change_that_a_release_left_unfinished_is_rolled_back_around_the_users_file(source, updated_since_release):
    venv = updated_since_release
    before = venv.snapshot()
    cli("restore", venv, "--yes", expect=0, PYTHONPATH=source)
    journal.applied(venv.environment)[-1].advance("applying")
    (venv.site / "torch/mine.py").write_text("mine")
    assert "mine.py" in cli("history", venv, expect=0).out
    assert venv.snapshot() == before
    cli("keep", venv, expect=0)  # its number must come after the first release's, which was a time
    points = cli("history", venv, "--json", expect=0).json["restore_points"]
    assert [point["torch"] for point in points] == ["2.14.1+cpu", "2.13.0+cpu"]
