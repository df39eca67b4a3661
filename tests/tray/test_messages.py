from dataclasses import replace

from tests.tray.views import SWAP, entry, problem, view
from torchkeeper.protocol.changes import OfferedFix, Update
from torchkeeper.protocol.messages import Notice, Offer, Undo
from torchkeeper.protocol.requests import Accept, ApplyChange
from torchkeeper_tray import messages
from torchkeeper_tray.actions import OpenWindow

TROUBLED = view(entry("A", problem()))
PROBLEM = Notice("problem", "A: cuDNN 8.5 is too old for your NVIDIA GeForce RTX 4090", "It is slow.", "A", SWAP)


def test_a_title_that_a_desktop_would_cut_moves_into_the_body():
    message = messages.for_notice(PROBLEM, TROUBLED)
    assert (message.title, message.body) == ("A", "cuDNN 8.5 is too old for your NVIDIA GeForce RTX 4090.\nIt is slow.")


def test_a_click_beside_the_buttons_changes_nothing_unasked():
    found = messages.for_notice(Notice("found", "Found 1 PyTorch install", "A."), view(found=(entry("A"),)))
    assert found.on_click == OpenWindow()
    assert messages.for_notice(PROBLEM, TROUBLED).on_click == OpenWindow("install/A/")


def test_watching_all_covers_only_what_had_been_found_by_then():
    message = messages.for_notice(Notice("found", "Found 2", ""), view(found=(entry("A"), entry("B"))))
    assert message.buttons[0] == ("Watch them all", Accept(("A", "B")))


def test_an_app_in_use_gets_an_offer_to_wait():
    message = messages.for_notice(replace(PROBLEM, kind="in-use"), TROUBLED)
    assert message.buttons[0] == ("Fix when it closes", ApplyChange("A", OfferedFix("swap"), wait=True))


def test_an_undo_that_leaves_a_problem_says_so():
    undone = Notice("undone", "A: undone", "It was taken back.", "A")
    broken = replace(problem(), title="A will not start", severity="error")
    message = messages.for_notice(undone, view(entry("A", problem(), broken)))
    assert (message.icon, message.body) == ("problem", "It was taken back.\nNow: A will not start.")
    message = messages.for_notice(undone, view(entry("A")))
    assert (message.icon, message.body) == ("healthy", "It was taken back.")
    assert messages.still_applies(undone, TROUBLED) and not messages.still_applies(undone, view(entry("A")))


def test_a_notice_stops_applying_with_its_fix_or_its_undo():
    assert messages.still_applies(PROBLEM, TROUBLED)
    assert not messages.still_applies(PROBLEM, view(entry("A", problem(replace(SWAP, change=OfferedFix("another"))))))
    fixed = Notice("fixed", "A: fixed", "", "A", undo=Undo("1", "Swap"))
    assert messages.still_applies(fixed, view(entry("A", undo=fixed.undo)))
    assert not messages.still_applies(fixed, view(entry("A", undo=Undo("2", "A later change"))))


def test_one_action_is_proposed_and_the_guard_only_where_there_is_no_fix():
    def labels(notice, shown):
        return [label for label, _ in messages.for_notice(replace(notice, offers_guard=True), shown).buttons]

    healthy = Notice("healthy", "A: all is well", "", "A")
    assert labels(PROBLEM, TROUBLED) == ["Fix", "Details"]
    assert labels(healthy, view(entry("A"))) == ["Guard torch", "Details"]
    assert labels(healthy, view(entry("A", is_guarded=True))) == []


def test_a_stopped_install_leads_to_the_upgrade_while_the_guard_is_on():
    stopped, guarded = Notice("stopped", "A: install stopped", "", "A"), view(entry("A", is_guarded=True))
    assert messages.for_notice(stopped, guarded).buttons[0] == ("Update torch…", OpenWindow("install/A/tools"))
    assert messages.still_applies(stopped, guarded)
    assert not messages.still_applies(stopped, view(entry("A")))


def test_a_question_is_never_answered_from_its_notification():
    for offer in (Offer(Update(), "Update", "ask"), replace(SWAP, confirmed_plan="1")):
        question = messages.for_notice(Notice("preview", "A: it is ready", "", "A", offer), TROUBLED)
        assert {action for _, action in question.buttons} == {OpenWindow("install/A/")}
