"""What the buttons and forms send. Each ends in a redirect, so that reloading sends nothing again."""

import json
import secrets
import shutil
import tempfile
from pathlib import Path

import msgspec
from flask import Blueprint, flash, redirect, request, url_for
from flask.typing import ResponseReturnValue

from torchkeeper import wording
from torchkeeper.errors import BadInput
from torchkeeper.protocol import client, pages, requests
from torchkeeper.protocol.changes import EditFlags
from torchkeeper.system import paths
from torchkeeper_window import views
from torchkeeper_window.views import PATIENCE_S

_ANSWERS_KEPT = 10
_OnButtons = (
    requests.Work
    | requests.Cancel
    | requests.CloseOutcome
    | requests.Dismiss
    | requests.Accept
    | requests.Unwatch
    | requests.Scan
    | requests.Pause
    | requests.Resume
    | requests.StartAtLogin
)

routes = Blueprint("forms", __name__)


def go_to(endpoint: str, **values: str) -> ResponseReturnValue:
    return redirect(url_for(endpoint, **values), 303)  # type: ignore[arg-type]


def go_back() -> ResponseReturnValue:
    back = request.form.get("back", "")
    return redirect(back, 303) if back.startswith(url_for("views.home")) else go_to("views.home")


def _ask_once(work: requests.Work) -> None:
    client.send(requests.Once(work, request.form["ticket"]), PATIENCE_S)


@routes.post("/send")
def send() -> ResponseReturnValue:
    try:
        asked = msgspec.convert(json.loads(request.form["request"]), _OnButtons)
    except ValueError:
        raise BadInput("That button is not one of torchkeeper's.") from None
    if isinstance(asked, requests.Work):
        _ask_once(asked)
    else:
        client.send(asked, PATIENCE_S)
    if isinstance(asked, requests.Scan):
        flash("Looking for installs. Any that are new will show here.", "done")
    return go_back()


@routes.post("/install/<key>/flags")
def flags(key: str) -> ResponseReturnValue:
    _ask_once(requests.ApplyChange(key, EditFlags((request.form["flag"],), is_trial="trial" in request.form)))
    return go_back()


@routes.post("/add")
def add() -> ResponseReturnValue:
    # Windows' "Copy as path" puts quotes around it.
    added = client.ask(requests.AddFolder(request.form["folder"].strip().strip('"')), requests.Added, PATIENCE_S)
    flash(f"Now watching {wording.listing([wording.one_line(name, 40) for name in added.names])}.", "done")
    return go_to("views.home")


@routes.post("/explain")
def explain() -> ResponseReturnValue:
    descriptor, name = tempfile.mkstemp(prefix=paths.OWN_PREFIX, dir=paths.subfolder("scratch"))
    try:
        with open(descriptor, "wb") as text:
            if dropped := request.files.get("file"):
                shutil.copyfileobj(dropped.stream, text)
            else:
                text.write(request.form.get("text", "").encode("utf-8-sig"))
        page = client.ask(requests.Explain(Path(name).name), pages.Explanation, PATIENCE_S)
    finally:
        Path(name).unlink()
    answer = secrets.token_hex(6)
    views.explanations[answer] = page
    for old in list(views.explanations)[:-_ANSWERS_KEPT]:
        views.explanations.pop(old, None)
    return go_to("views.answer", name=answer)


@routes.post("/settings")
def settings() -> ResponseReturnValue:
    """Only what the user has changed is sent: another tab or an editor may have changed the rest."""
    shown = {name.removeprefix("was-"): text for name, text in request.form.items() if name.startswith("was-")}
    entered = {name: request.form.get(name, "false") for name in shown}  # a box that is not ticked sends nothing
    client.send(
        requests.SaveSettings({name: text for name, text in entered.items() if text != shown[name]}), PATIENCE_S
    )
    flash("The settings are saved.", "done")
    return go_back()


@routes.post("/start")
def start() -> ResponseReturnValue:
    client.end_if_stuck()
    if client.start():
        client.start_tray()
    return go_back()
