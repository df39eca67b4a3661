from dataclasses import replace

import pytest

from tests.tray.views import SWAP, entry, problem, view
from torchkeeper.protocol.changes import OfferedFix
from torchkeeper.protocol.messages import Activity
from torchkeeper.protocol.requests import ApplyChange, Cancel
from torchkeeper_tray import menu
from torchkeeper_tray.actions import OpenWindow


def top(shown):
    return menu.face(shown).menu[2:]  # below "Open torchkeeper"


def row(items, start):
    return next(item for item in items if item.label.strip().startswith(start))


def test_errors_come_before_warnings_and_each_has_its_fix_below_it():
    items = top(view(entry("A", problem()), entry("B", problem(severity="error", title="torch is broken")), entry("C")))
    fix = "Fix: Swap in cuDNN 8.9.7 (700 MB download)"
    labels = [item.label.strip() for item in items if item.label]
    assert labels[:5] == ["2 problems found", "B: torch is broken", fix, "A: cuDNN 8.5 is too old for this card", fix]
    assert row(items, "Fix").action == ApplyChange("B", OfferedFix("swap"))


@pytest.mark.parametrize(("safety", "label"), [("ask", "Fix"), ("manual", "Show the steps")])
def test_a_fix_that_has_to_be_read_first_opens_in_the_window(safety, label):
    items = top(view(entry("A", problem(replace(SWAP, safety=safety)))))
    assert row(items, label).action == OpenWindow("install/A/fix/swap")


def test_many_environments_fit_a_small_screen():
    watched = [entry(f"env{number:03}", problem()) for number in range(200)]
    items = top(view(*watched, found=tuple(watched), activity=Activity("fix", "env000: downloading")))
    assert len(items) <= 20 and row(items, "See 197 more problems").action == OpenWindow()


def test_a_long_name_is_cut_to_one_line_and_stays_out_of_the_tooltip():
    name = "two\nlines\t\udce9" + "long" * 500
    face = menu.face(view(entry(name, problem(replace(SWAP, summary=name))), activity=Activity("check", name)))
    assert all(len(item.label) <= 100 and item.label.replace(menu.INDENT, "").isprintable() for item in face.menu)
    assert "(700 MB download)" in row(face.menu, "Fix").label
    assert face.tooltip == "torchkeeper: Checking…"


def test_a_running_fix_shows_its_progress_and_can_be_cancelled():
    progress, cancel = top(view(entry(), activity=Activity("fix", "ComfyUI: downloading", "ComfyUI", 0.42, "a")))[:2]
    assert (progress.label, cancel.action) == ("ComfyUI: downloading 40%", Cancel("a"))


@pytest.mark.parametrize(
    ("shown", "status"),
    [
        (view(), "Nothing is watched yet"),
        (view(entry()), "All is well in 1 environment"),
        (view(entry(waiting="pip is running")), "Waiting to check 1 environment"),
        (view(entry(unchecked=("No speed.",))), "No problem found, but 1 environment not fully checked"),
        (view(entry(fault="The last check failed: no space")), "Could not check 1 environment"),
        (view(fault="lost"), "The watch list was lost: add your installs again"),
        (view(entry(), paused=True), "Paused"),
        (view(entry("A", problem()), paused=True), "Paused, with 1 problem"),
    ],
)
def test_the_tooltip(shown, status):
    assert menu.face(shown).tooltip == f"torchkeeper: {status}"


def test_all_is_well_says_where_the_app_was_not_tested():
    assert top(view(entry("A"), entry("B")))[0].label == "All is well in 2 environments"
    assert top(view(entry("A"), entry("B", is_app_untested=True)))[0].label.endswith("(app not tested in 1)")


def test_the_apps_name_is_not_said_twice():
    assert row(top(view(entry("ComfyUI", problem(title="ComfyUI is ill")))), "ComfyUI").label == "ComfyUI is ill"
