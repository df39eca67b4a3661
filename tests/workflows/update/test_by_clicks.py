"""What a client's clicks send, through the real service."""

from tests.daemon.steps import take
from tests.support import updates
from tests.support.updates import NEXT_APP
from torchkeeper.protocol import client
from torchkeeper.protocol.changes import UndoChange, Update
from torchkeeper.protocol.requests import ApplyChange

pytestmark = updates.needs_git


def test_the_preview_comes_beside_the_open_app_and_only_a_confirmed_plan_is_applied(app, service):
    app.publish("frontend==2.0")
    app.clone.release(NEXT_APP)
    service.start()
    key = app.venv.environment.id

    def answer_to(offer):
        take(key, offer)
        return service.next_notice()

    with app.open() as running:
        running.stdout.readline()
        client.send(ApplyChange(key, Update()))
        held = service.next_notice()
        running.communicate("\n")
    assert held.title == "ComfyUI: better not update yet" and "Video would stop loading" in held.body
    assert (held.offer, held.other_offer.verb) == (None, "Update, and switch it off")

    offer = answer_to(held.other_offer).offer
    assert "Switch Video off" in offer.steps[0] and "Replace frontend 1.0 with 2.0" in offer.steps[1]
    newest = app.clone.release({"comfyui_version.py": '__version__ = "0.34.0"'})
    again = answer_to(offer)
    assert "0.3.64 -> 0.34.0" in again.body and app.clone.is_at(app.clone.first)

    done = answer_to(again.offer)
    assert done.title == "ComfyUI: updated" and app.clone.is_at(newest) and app.truth() == (True, set())
    client.send(ApplyChange(key, UndoChange(done.undo.id)))
    assert service.next_notice().kind == "undone"
    assert app.clone.is_at(app.clone.first) and app.version("frontend") == "1.0"
