"""Each kind of change, made in a real browser against the real service."""

import threading

import pytest

from tests.support import updates, wheels
from tests.support.running import idle_python, wait_until
from tests.support.small_app import OPTIONS
from tests.support.updates import NEXT_APP, needs_git
from torchkeeper import api
from torchkeeper.api import watch_list
from torchkeeper.protocol import client
from torchkeeper.protocol.requests import Look, Looked
from torchkeeper.store import history


def fixes_in(app):
    return [event.kind for event in history.events(app.venv.environment.id)]


def open_install(service, tab, *clicks):
    service.start()
    tab.open().click("Details", *clicks)


@needs_git
def test_an_update_that_broke_a_node_is_explained_taken_back_and_undone(cloned_app, service, tab):
    service.start()
    tab.open().sees("All is well")
    tab.inspect("home")
    cloned_app.clone.pull(NEXT_APP)
    cloned_app.install("frontend==2.0")
    tab.sees("Video")  # with no click
    tab.waits_for_rest()
    tab.inspect("home-problem")
    tab.click("Details")
    tab.sees("0.33.0", "Switch Video off")
    tab.unfold("Details")
    tab.sees("upscale")
    tab.inspect("problem")

    tab.click("Go back…")
    tab.sees("You can undo it")
    tab.inspect("confirm")
    assert fixes_in(cloned_app) == []
    tab.click("Go back")
    tab.sees("Fixed", "All is well")
    tab.inspect("fixed")
    assert cloned_app.truth() == (True, set())
    assert [notice.kind for notice in client.view().notices] == []  # the window has said it

    tab.click("Timeline")
    tab.sees("ComfyUI 0.3.64 -> 0.33.0", "Fixed:", "A restore point was saved")
    tab.inspect("timeline")
    tab.click("Undo")
    tab.sees("was taken back")
    assert cloned_app.truth() == (True, {"Video"})


def test_going_back_to_a_point_says_what_differs_and_can_be_declined(healthy_app, service, tab):
    healthy_app.install("gguf==0.10")
    api.check(healthy_app)
    open_install(service, tab, "Timeline", "Save a restore point")
    tab.sees("You saved a restore point", "Unlike now, it has gguf 0.17")
    tab.click("Go back to here")
    tab.sees("Nothing changes until you agree")
    tab.inspect("go-back")
    tab.click("Check now")
    tab.sees("Nothing changes until you agree")  # a check leaves the question standing
    tab.click("Not now")
    assert "Nothing changes until" not in tab.text and healthy_app.version("gguf") == "0.10"
    tab.click("Go back to here")
    tab.sees("Nothing changes until you agree")
    tab.click(tab.exactly("Go back"))
    tab.sees("Gone back")
    assert healthy_app.version("gguf") == "0.17"


def test_a_node_is_searched_and_switched_by_keyboard_and_no_reload_or_second_tab_repeats_it(healthy_app, service, tab):
    open_install(service, tab, "Nodes")
    tab.inspect("nodes")
    second = tab.another()
    second.page.route("**/pulse*", lambda route: None)  # so that it stays as it was
    tab.page.get_by_label("Search the nodes").fill("qua")
    assert "Video" not in tab.text
    tab.page.keyboard.press("Tab")
    with tab.page.expect_navigation():
        tab.page.keyboard.press("Space")
    tab.page.reload()
    tab.sees("Switched off")
    assert tab.control(tab.exactly("Quant")).get_attribute("aria-checked") == "false"
    assert "Switched off" in tab.page.get_by_role("status").text_content()
    tab.click("Undo")
    tab.sees("was taken back")

    second.click(tab.exactly("Quant"))
    second.sees("out of date")
    tab.page.reload()
    assert fixes_in(healthy_app) == ["fixed", "undone"]
    assert tab.control(tab.exactly("Quant")).get_attribute("aria-checked") == "true"


def test_a_change_waits_for_an_open_app_and_can_be_cancelled_meanwhile(healthy_app, service, tab):
    open_install(service, tab, "Nodes")
    with idle_python(healthy_app.venv.python, first="import torch") as app:
        tab.click("Video")
        tab.sees("is in use")
        tab.inspect("in-use")
        tab.click("Go ahead when it closes")
        tab.sees("Close the app when you are ready")
        tab.inspect("waiting")
        tab.click("Cancel", "Video")
        tab.click("Go ahead when it closes")
        tab.sees("Close the app when you are ready")
        assert fixes_in(healthy_app) == []
        app.communicate(b"\n")
    tab.sees("Switched off")
    assert fixes_in(healthy_app) == ["fixed"]


def test_to_stop_watching_drops_a_change_that_waits(healthy_app, service, tab):
    open_install(service, tab, "Nodes")
    with idle_python(healthy_app.venv.python, first="import torch"):
        tab.click("Video", "Go ahead when it closes", "Update and tune")
        assert client.ask(Look(), Looked).tasks
        tab.unfold("Stop watching")
        tab.click("Stop watching")
        wait_until(lambda: not client.ask(Look(), Looked).tasks, "the change to be dropped", 30)
    assert fixes_in(healthy_app) == []


@pytest.fixture
def old_cudnn(old_cudnn_venv, machine, index):
    machine.nvidia()
    watch_list.watch([old_cudnn_venv.environment])
    api.check(old_cudnn_venv)
    return old_cudnn_venv


def test_a_fix_that_fails_says_why_and_its_finding_can_be_dismissed(old_cudnn, index, service, tab):
    before = old_cudnn.snapshot()
    service.start()
    tab.open().click("Fix…")
    tab.sees("It downloads about")
    tab.click(tab.exactly("Fix"))
    tab.sees("Not fixed")
    tab.inspect("failed")
    assert old_cudnn.snapshot() == before
    tab.click("Close")
    tab.unfold("Details")
    tab.click("Dismiss")
    tab.sees("apart from what you dismissed")
    wheels.cudnn(index.folder, "8.7.0.84")
    tab.unfold("note")
    tab.click("Fix… Try again", tab.exactly("Fix"))
    tab.sees("Undo")
    assert old_cudnn.cudnn_version() == "8.7.0"


def test_a_download_shows_its_progress_and_is_cancelled(old_cudnn, index, service, tab):
    wheels.cudnn(index.folder, "8.7.0.84")
    before = old_cudnn.snapshot()
    has_begun, may_go_on = threading.Event(), threading.Event()
    index.on_download = lambda name: (has_begun.set(), may_go_on.wait(300))
    service.start()
    tab.open().click("Fix…", tab.exactly("Fix"))
    tab.sees("Fixing…")
    cancel = tab.control("Cancel").element_handle()
    assert has_begun.wait(90)
    tab.sees("Downloading")
    assert cancel.evaluate("button => button.isConnected")  # or a click during a redraw would be lost
    tab.inspect("progress")
    assert tab.control("Check now").is_disabled()
    tab.click("Cancel")
    tab.sees("Cancelled. Nothing was changed.")
    may_go_on.set()
    assert old_cudnn.snapshot() == before


@needs_git
def test_an_update_is_previewed_held_back_and_made_without_the_node(cloned_app, index, service, tab):
    cloned_app.clone.release({name: text for name, text in NEXT_APP.items() if name != "requirements.txt"})
    open_install(service, tab, "Update and tune", "Preview the update")
    tab.sees("Better not update yet", "Video")
    tab.inspect("held-back")
    tab.click("Update, and switch it off")
    tab.sees("An update is ready")
    tab.inspect("preview")
    assert cloned_app.clone.head() == cloned_app.clone.first
    tab.click(tab.exactly("Update"))
    tab.sees("Updated")
    assert cloned_app.clone.head() == updates.git(cloned_app.clone.remote, "rev-parse", "HEAD")
    assert cloned_app.truth() == (True, set())


def test_flags_the_guard_and_unwatching(healthy_app, service, tab):
    healthy_app.write("comfy/cli_args.py", OPTIONS)
    open_install(service, tab, "Update and tune")
    tab.unfold("Add a flag")
    tab.page.get_by_label("Flag", exact=True).fill("--reserve-vran 2")
    tab.click(tab.exactly("Add"))
    tab.sees("Did you mean --reserve-vram?")
    tab.unfold("Add a flag")
    tab.page.get_by_label("Flag", exact=True).fill("--reserve-vram 2")
    tab.click(tab.exactly("Add"))
    tab.sees("is added by torchkeeper")
    assert api.flags(healthy_app).added == ("--reserve-vram 2",)
    tab.click("Turn the guard on")
    tab.sees("Guard torch: on")
    tab.waits_for_rest()
    tab.inspect("tools")
    assert api.guard(healthy_app).works
    tab.click("Remove")
    tab.sees("The launch flags are set")
    assert api.flags(healthy_app).added == ()
    tab.click("Measure")
    tab.sees("the app runs on the processor")
    tab.unfold("Stop watching")
    tab.click("Stop watching")
    tab.sees("Welcome")


def test_torch_is_upgraded_after_a_preview(cpu_venv, index, service, tab):
    wheels.torch(index.folder / "cpu", "2.14.1+cpu")
    watch_list.watch([cpu_venv.environment])
    api.check(cpu_venv)
    open_install(service, tab, "Update and tune", "Look for a newer torch")
    tab.sees("There is a newer torch", "2.14.1")
    tab.inspect("upgrade")
    tab.click(tab.exactly("Update"))
    tab.sees("Torch is updated")
    assert cpu_venv.torch_version() == "2.14.1+cpu"
