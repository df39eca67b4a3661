"""From the tray's menu, through the real service."""

from tests.support import updates
from tests.support.running import wait_until
from tests.support.updates import NEXT_APP
from torchkeeper.protocol import client
from torchkeeper_tray import menu, messages

pytestmark = updates.needs_git


def rows(items):
    for item in items:
        yield item
        yield from rows(item.children)


def test_the_preview_comes_beside_the_open_app_and_only_a_confirmed_plan_is_applied(app, service):
    app.publish("frontend==2.0")
    app.clone.release(NEXT_APP)
    service.start()

    def answer_to(request):
        client.send(request)
        return messages.for_notice(service.next_notice(), client.view())

    def in_menu():
        return next((row for row in rows(menu.face(client.view(), False).menu) if row.label == "Update safely…"), None)

    with app.open() as running:
        running.stdout.readline()
        held = answer_to(wait_until(in_menu).action)
        running.communicate("\n")
    assert held.title == "ComfyUI: better not update yet" and "Video would stop loading" in held.body
    ((label, despite),) = held.buttons
    assert label == "Update, and switch it off"

    ((label, question),) = answer_to(despite).buttons
    assert (
        label == "Update…" and "Switch Video off" in question.text and "Replace frontend 1.0 with 2.0" in question.text
    )
    newest = app.clone.release({"comfyui_version.py": '__version__ = "0.34.0"'})
    again = answer_to(question.request)
    assert "0.3.64 -> 0.34.0" in again.body and app.clone.is_at(app.clone.first)

    done = answer_to(again.buttons[0][1].request)
    assert done.title == "ComfyUI: updated" and app.clone.is_at(newest) and app.truth() == (True, set())
    answer_to(done.buttons[0][1])
    assert app.clone.is_at(app.clone.first) and app.version("frontend") == "1.0"
