"""The service asks before going back costs anything, cancels only what was meant, and tells only what is true."""

import pytest

from tests.daemon.steps import take
from tests.support import wheels
from tests.support.interfering import interrupt_restore
from tests.support.running import cli, idle_python, wait_until
from torchkeeper.api import watch_list
from torchkeeper.protocol import client
from torchkeeper.protocol.changes import Restore, UndoChange
from torchkeeper.protocol.requests import ApplyChange, Cancel, Pause
from torchkeeper.system import paths


@pytest.fixture
def watched(service, updated):
    watch_list.watch([updated.environment])
    service.start().wait_for_checks(updated, 2)
    service.take_notices()
    return updated.environment.id


def test_going_back_names_its_cost_first_and_asks_again_if_that_changes(service, updated, watched, wheel_folder):
    client.send(Pause())
    updated.install(wheels.wheel(wheel_folder, "nodes", "1.0", requires=["torch>=2.14"]))
    (updated.site / "torch/mine.py").write_text("mine")
    client.send(ApplyChange(watched, Restore()))
    offer = service.next_notice().offer
    assert any(step.endswith("by hand: mine.py") for step in offer.steps)
    assert offer.steps[0] == "nodes asks for torch>=2.14, and may stop working"
    updated.install(wheels.wheel(wheel_folder, "more-nodes", "1.0", requires=["torch>=2.14"]))
    for confirmed_plan in (None, offer.confirmed_plan):
        client.send(ApplyChange(watched, offer.change, confirmed_plan))
        question = service.next_notice()
        assert ("more-nodes asks" in question.body, updated.torch_version()) == (True, "2.14.1+cpu")
    take(watched, question.offer)
    fixed = service.next_notice()
    assert (fixed.kind, updated.torch_version()) == ("fixed", "2.13.0+cpu")

    updated.install(wheels.wheel(wheel_folder, "older-nodes", "1.0", requires=["torch<2.14"]))
    client.send(ApplyChange(watched, UndoChange(fixed.undo.id)))
    question = service.next_notice()
    assert "older-nodes asks for torch<2.14" in question.body
    take(watched, question.offer)
    assert (service.next_notice().kind, updated.torch_version()) == ("undone", "2.14.1+cpu")


def test_cancel_ends_only_the_task_that_it_names(service, make_venv, wheel_folder):
    venvs = [make_venv(f"{name}/venv", wheels.torch(wheel_folder)) for name in "ab"]
    for venv in venvs:
        (venv.site / "torch-1.0.dist-info").mkdir()
    watch_list.watch(venv.environment for venv in venvs)
    service.start()
    wait_until(lambda: all(entry.problems for entry in client.view().watched), "both findings")
    with idle_python(venvs[0].python), idle_python(venvs[1].python):
        for entry in client.view().watched:
            take(entry.id, entry.problems[0].offer, wait=True)
        wait_until(lambda: all(entry.waiting_task for entry in client.view().watched), "both fixes to be queued")
        client.send(Cancel("one that has ended"))
        client.send(Cancel(client.view().watched[0].waiting_task))
        wait_until(
            lambda: [bool(entry.waiting_task) for entry in client.view().watched] == [False, True], "one to be dropped"
        )
    wait_until(lambda: not client.view().watched[1].problems, "the other fix")
    assert [(venv.site / "torch-1.0.dist-info").exists() for venv in venvs] == [True, False]


def test_a_withdrawn_notice_does_not_come_back_with_the_next_problem(service, updated, watched, wheel_folder):
    def titles():
        return [notice.title for notice in client.view().notices if notice.kind == "problem"]

    for knobs, expected in (
        ({"on_import": "1 / 0"}, ["studio: torch fails while loading"]),
        ({}, []),
        ({"on_import": "", "nan": "conv"}, ["wrong"]),
    ):
        count = len(service.checks(updated))
        updated.reinstall(wheels.torch(wheel_folder, "2.14.1+cpu", **knobs))
        service.wait_for_checks(updated, count + 1)
        wait_until(lambda: len(titles()) >= len(expected), "the notice")  # noqa: B023
        assert len(titles()) == len(expected)
        assert all(part in title for part, title in zip(expected, titles(), strict=True))


def test_an_unfinished_change_shows_until_the_app_closes_and_is_then_taken_back(service, updated):
    watch_list.watch([updated.environment])
    interrupt_restore(updated)
    with idle_python(updated.python):
        service.start()
        assert "cannot be taken back while" in wait_until(lambda: client.view().watched[0].fault, "the fault")
        assert (client.view().state, updated.torch_version()) == ("attention", "2.13.0+cpu")
    wait_until(lambda: not client.view().watched[0].fault, "the recovery")
    assert updated.torch_version() == "2.14.1+cpu"


def test_a_change_made_from_the_terminal_can_be_undone_from_the_tray(service, updated, watched):
    cli("restore", updated, "--yes", expect=0)
    undo = wait_until(lambda: client.view().watched[0].undo, "the Undo row")
    service.stop()
    service.start()
    assert wait_until(lambda: client.view().watched[0].undo, "the row after a restart") == undo


def test_a_lost_watch_list_shows_in_the_tray(service):
    (paths.home() / "environments.json").write_text("{")
    service.start()
    assert "lost its watch list" in service.next_notice().title
    assert (client.view().state, bool(client.view().fault)) == ("attention", True)
