from dataclasses import replace

import pytest

from tests.tray.views import SWAP, entry, problem, view
from torchkeeper.protocol.changes import OfferedFix, SetGuard
from torchkeeper.protocol.messages import Activity, Offer, Point, Undo
from torchkeeper.protocol.requests import Accept, ApplyChange, Cancel
from torchkeeper_tray import menu
from torchkeeper_tray.actions import Confirm, GoBack, ShowSteps


def top(shown):
    return menu.face(shown, starts_at_login=False).menu


def everything(items):
    return [each for item in items for each in (item, *everything(item.children))]


def row(items, start):
    return next(item for item in items if item.label.strip().startswith(start))


def test_errors_come_before_warnings_and_each_has_its_fix_below_it():
    items = top(view(entry("A", problem()), entry("B", problem(severity="error", title="torch is broken")), entry("C")))
    fix = "Fix: Swap in cuDNN 8.9.7 (700 MB download)"
    labels = [item.label.strip() for item in items if item.label]
    assert labels[:5] == ["2 problems found", "B: torch is broken", fix, "A: cuDNN 8.5 is too old for this card", fix]
    assert row(items, "Fix").action == ApplyChange("B", OfferedFix("swap"))


def test_a_fix_that_must_be_confirmed_shows_its_steps_and_size_first():
    offer = replace(SWAP, safety="ask", steps=("Removes torch 2.0.1",))
    action = row(top(view(entry("A", problem(offer)))), "Fix").action
    assert isinstance(action, Confirm) and action.request == ApplyChange("A", OfferedFix("swap"))
    assert "Removes torch 2.0.1" in action.text and "700 MB" in action.text


def test_a_manual_fix_only_shows_its_steps():
    items = everything(top(view(entry("A", problem(replace(SWAP, safety="manual"))))))
    assert isinstance(row(items, "Show the steps").action, ShowSteps)
    assert not [item for item in items if getattr(item.action, "change", None) == SWAP.change]


def test_an_environment_offers_only_what_can_be_done():
    def commands(shown):
        return [item.label for item in row(top(view(shown)), "ComfyUI").children if item.enabled]

    assert commands(entry()) == [
        *("Check now", "Details", "Save a restore point"),
        *("Make it faster…", "Update torch…", "Guard torch from other installs", "Stop watching"),
    ]
    assert commands(replace(entry(), torch=None)) == ["Check now", "Details", "Save a restore point", "Stop watching"]
    changed = entry(undo=Undo("7", "Swap cuDNN"), last_good="2.0.0")
    assert commands(changed)[2:4] == ["Undo: Swap cuDNN", "Go back to last good (torch 2.0.0)…"]


@pytest.mark.parametrize("count", [6, 7, 30, 200])
def test_many_environments_fit_a_small_screen_and_each_fix_can_be_reached(count):
    watched = [entry(f"env{number:03}", problem()) for number in range(count)]
    items = top(view(*watched, found=tuple(watched), activity=Activity("fix", "env000: downloading")))
    menus = [items, *(item.children for item in everything(items))]
    assert max(len([item for item in each if item.label]) for each in menus) <= 24
    actions = {item.action for item in everything(items)}
    assert {ApplyChange(each.id, OfferedFix("swap")) for each in watched} <= actions
    assert {Accept((each.id,)) for each in watched} <= actions


def test_a_long_name_is_cut_to_one_line_and_stays_out_of_the_tooltip():
    name = "two\nlines\t\udce9" + "long" * 500
    face = menu.face(view(entry(name, problem(replace(SWAP, summary=name))), activity=Activity("check", name)), False)
    assert all(
        len(item.label) <= 100 and item.label.replace(menu.INDENT, "").isprintable() for item in everything(face.menu)
    )
    assert "(700 MB download)" in row(face.menu, "Fix").label
    assert face.tooltip == "torchkeeper: Checking…"


def test_a_running_fix_shows_its_progress_and_can_be_cancelled():
    progress, cancel = top(view(entry(), activity=Activity("fix", "ComfyUI: downloading", "ComfyUI", 0.42)))[:2]
    assert (progress.label, cancel.action) == ("ComfyUI: downloading 40%", Cancel())


@pytest.mark.parametrize(
    ("shown", "status"),
    [
        (view(), "Nothing is watched yet"),
        (view(entry()), "All is well in 1 environment"),
        (view(entry(waiting="pip is running")), "Waiting to check 1 environment"),
        (view(entry(), paused=True), "Paused"),
        (view(entry("A", problem()), paused=True), "Paused, with 1 problem"),
    ],
)
def test_the_tooltip(shown, status):
    assert menu.face(shown, False).tooltip == f"torchkeeper: {status}"


def test_a_long_verdict_on_the_speed_is_shown_whole():
    said = "This RTX 4090 Laptop runs at 35% of its rated speed, as it keeps to 900 of 2520 MHz to save power."
    (submenu,) = (item for item in menu.face(view(entry(speed=said)), False).menu if item.label == "ComfyUI")
    assert said in " ".join(item.label for item in submenu.children)


def test_each_cancel_names_its_own_task():
    waits = entry("Forge", waiting="The fix waits.", fix_waits=True, waiting_task="b")
    items = top(view(entry(), waits, activity=Activity("fix", "ComfyUI: downloading", "ComfyUI", task="a")))
    cancels = [item.action for item in everything(items) if "Cancel" in item.label]
    assert cancels == [Cancel("a"), Cancel("b")]


@pytest.mark.parametrize(
    ("shown", "status", "line"),
    [
        (view(entry(unchecked=("The speed was not measured.",))), "1 environment not fully checked", "not measured"),
        (view(entry(fault="The last check failed: no space")), "Could not check 1 environment", "no space"),
        (view(fault="lost"), "The watch list was lost", "add your installs again"),
    ],
)
def test_what_could_not_be_checked_is_never_all_is_well(shown, status, line):
    face = menu.face(shown, False)
    assert status in face.tooltip
    assert any(line in item.label for item in everything(face.menu))


def test_each_fix_of_a_finding_and_of_a_note_has_a_row():
    second = Offer(OfferedFix("missing"), "Install what is missing", "safe")
    shown = entry(
        "A",
        replace(problem(), other_offers=(second,)),
        notes=(problem(replace(second, change=OfferedFix("note")), "info"),),
    )
    rows = row(top(view(shown)), "A (").children
    assert [item.action.change.id for item in rows if item.label.startswith(menu.INDENT)] == ["swap", "missing", "note"]


def test_a_point_is_chosen_by_its_date_and_what_differs():
    points = (Point("a1", "2026-03-15T12:00:00+00:00", "av 15.0", True), Point("b2", "2026-02-15T12:00:00+00:00", "x"))
    rows = row(everything(top(view(entry(points=points)))), "Go back to a point").children
    assert [item.action for item in rows] == [GoBack("ComfyUI", "ComfyUI", point.id) for point in points]
    assert rows[0].label.startswith("2026-03-1") and rows[0].label.endswith(", kept: av 15.0…")


def test_all_is_well_says_where_the_app_was_not_tested():
    assert top(view(entry("A"), entry("B")))[0].label == "All is well in 2 environments"
    assert top(view(entry("A"), entry("B", is_app_untested=True)))[0].label.endswith("(app not tested in 1)")


def test_the_apps_name_is_not_said_twice():
    assert row(top(view(entry("ComfyUI", problem(title="ComfyUI is ill")))), "ComfyUI").label == "ComfyUI is ill"


@pytest.mark.parametrize("is_guarded", [False, True])
def test_the_guards_tick_shows_its_state_and_asks_for_the_other(is_guarded):
    tick = row(everything(top(view(entry("A", is_guarded=is_guarded)))), "Guard torch")
    assert (tick.checked, tick.action) == (is_guarded, ApplyChange("A", SetGuard(not is_guarded)))
