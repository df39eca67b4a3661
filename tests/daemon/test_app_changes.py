"""The service notices whatever can break the app, checks once, and leaves the speed test alone."""

import shutil
import subprocess
import time

import pytest

from tests.daemon.steps import assert_settles_at, watching
from tests.support.running import write_settings
from torchkeeper.daemon.child.changes import question
from torchkeeper.protocol.changes import Restore
from torchkeeper.protocol.messages import Offer


def test_a_node_managers_burst_gives_one_check_and_no_speed_test(service, small_app):
    app = small_app
    write_settings(installs_over_s=6)
    watching(service, app.venv)
    timed = service.checks(app.venv)[0].checked_at
    app.node("New", "import first, second")
    for name in ("first", "second"):
        time.sleep(2)  # longer than it takes for one install to count as ended
        app.venv.install(app.wheel(f"{name}==1"))
    result = assert_settles_at(service, app.venv, 2)
    assert (result.findings, result.app.loading, result.timed_at) == ((), 3, timed)
    assert service.take_notices() == []


def test_a_burst_that_is_broken_half_way_raises_no_alarm(service, small_app):
    write_settings(installs_over_s=12)  # time for a slow pip
    watching(service, small_app.venv)
    halves = [small_app.wheel(pin) for pin in ("numpy==1.26.4", "opencv-python==4.8.1.78")]
    for wheel in halves:
        small_app.venv.reinstall(wheel)
        time.sleep(2)
    assert assert_settles_at(service, small_app.venv, 2).findings == ()
    assert service.take_notices() == []


@pytest.mark.skipif(shutil.which("git") is None, reason="needs git")
def test_a_pull_a_node_and_a_requirement_are_each_noticed(service, small_app):
    app = small_app

    def git(*arguments):
        subprocess.run(
            ["git", "-c", "user.name=t", "-c", "user.email=t@localhost", *arguments], cwd=app.folder, check=True
        )

    git("init", "-q", "-b", "old")
    git("add", "comfy")
    git("commit", "-qm", "old")
    git("checkout", "-qb", "new")
    app.write("comfy/utils.py", "def resize(): pass")
    git("commit", "-qam", "new")
    git("checkout", "-q", "old")
    watching(service, app.venv)

    git("pull", "-q", "--ff-only", ".", "new")
    assert service.next_notice().title.endswith("removed something that it needs")
    shutil.rmtree(app.folder / "custom_nodes/Video")
    assert service.wait_for_checks(app.venv, 3)[-1].findings == ()
    (app.folder / "requirements.txt").write_text("frontend==2.0\n")
    assert service.next_notice().title == "ComfyUI asks for another version of frontend"


def test_each_caution_of_a_question_is_a_sentence_of_its_own(cpu_venv):
    cautions = ("Remove torchvision 0.28.0", "spandrel asks for torchvision")
    lines = question(cpu_venv.environment, Offer(Restore(), "Go back", "ask"), cautions).body.splitlines()
    assert lines[1:] == ["Remove torchvision 0.28.0.", "spandrel asks for torchvision."]
