"""Puts the window together: its pages, its forms, its templates, and what it shows when something is wrong."""

import logging
import mimetypes
from importlib import resources

import jinja2
from flask import Flask, Response, flash, request
from flask.typing import ResponseReturnValue
from markupsafe import Markup, escape
from werkzeug.exceptions import HTTPException, RequestEntityTooLarge

from torchkeeper import __version__, codec, wording
from torchkeeper.errors import TorchkeeperError
from torchkeeper.protocol import changes, requests, transport
from torchkeeper.protocol.messages import Notice
from torchkeeper.system import paths
from torchkeeper_window import forms, views
from torchkeeper_window.access import Gate

MOST_UPLOAD_BYTES = 8_000_000  # the service has a lower limit for a log, and words it
log = logging.getLogger(__name__)


def _as_value(asked: requests.Request) -> Markup:
    """A request, as the value of the button that sends it."""
    return escape(codec.dumps(asked))


def _lead_of(notice: Notice) -> list[str]:
    """The lines of its text that its offer does not repeat. A notification has room for only a few of the steps."""
    if notice.offer is None or notice.kind == "in-use":
        return notice.body.splitlines()
    said = {line.rstrip(".") for line in (notice.offer.summary, *notice.offer.steps)}
    return [line for line in notice.body.splitlines() if line.rstrip(".?") not in said and not line.endswith(" more.")]


def _style() -> Response:
    """The report's, and then what the window adds."""
    sheets = (resources.files("torchkeeper.report") / "html_page.css", resources.files(__package__) / "window.css")
    return Response("".join(sheet.read_text("utf-8") for sheet in sheets), mimetype="text/css")


def _without_service(error: TorchkeeperError) -> ResponseReturnValue:
    is_slow = isinstance(error, transport.ServiceSlow)
    if request.method == "POST":
        flash("torchkeeper did not answer. It may still do what you asked." if is_slow else "That was not done.")
        return forms.go_back()
    return views.render("stopped.jinja", is_slow=is_slow, stamp=views.stamp_without_service(error)), 503


def _complaint(error: Exception) -> ResponseReturnValue:
    status = 400
    if isinstance(error, RequestEntityTooLarge):
        flash("That text is far too long. Keep only its start and the error.")
        return forms.go_to("views.explain")
    if isinstance(error, TorchkeeperError):
        reason = str(error)
    elif isinstance(error, HTTPException):
        reason, status = "There is no such page.", error.code or 400
    else:
        log.error("A page failed", exc_info=error)
        reason, status = f"Something went wrong. The log in {paths.log_folder()} has the details.", 500
    if request.method == "POST" and isinstance(error, TorchkeeperError):
        flash(wording.one_line(reason, 600))
        return forms.go_back()
    return views.render("trouble.jinja", reason=reason), status


def make_app(gate: Gate) -> Flask:
    mimetypes.add_type("text/javascript", ".js")  # Windows' registry may call it plain text, which no browser runs
    app = Flask(__package__, static_url_path=f"{gate.root}/static")
    app.config.update(MAX_CONTENT_LENGTH=MOST_UPLOAD_BYTES, MAX_FORM_MEMORY_SIZE=MOST_UPLOAD_BYTES)
    app.jinja_options = {
        "loader": jinja2.ChoiceLoader(
            [jinja2.PackageLoader(__package__), jinja2.PackageLoader("torchkeeper.report", "")]
        ),
        "autoescape": True,
        "undefined": jinja2.StrictUndefined,
        "trim_blocks": True,
        "lstrip_blocks": True,
    }
    app.jinja_env.globals.update(wording=wording, requests=requests, changes=changes, version=__version__)
    app.jinja_env.filters.update(as_value=_as_value, lead=_lead_of)
    app.jinja_env.tests["undo"] = lambda change: isinstance(change, changes.UndoChange)
    gate.protect(app)
    app.register_blueprint(views.routes, url_prefix=gate.root)
    app.register_blueprint(forms.routes, url_prefix=gate.root)
    app.add_url_rule(f"{gate.root}/style.css", "style", _style)
    app.register_error_handler(transport.ServiceDown, _without_service)
    app.register_error_handler(transport.ServiceSlow, _without_service)
    app.register_error_handler(Exception, _complaint)
    return app
