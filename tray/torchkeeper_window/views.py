"""The pages. Each asks the service, and fills a template with the reply."""

from typing import Any, TypeVar

from flask import Blueprint, g, redirect, render_template, request, url_for
from flask.typing import ResponseReturnValue

from torchkeeper.errors import BadInput, TorchkeeperError
from torchkeeper.protocol import client, pages, requests, transport
from torchkeeper.protocol.changes import OfferedFix
from torchkeeper.protocol.messages import Entry
from torchkeeper.system import paths

T = TypeVar("T")
SLOW_S = 5  # the service answers a Look from memory
PATIENCE_S = 120
_TABS: dict[Any, type] = {
    "overview": pages.Overview,
    "timeline": pages.Timeline,
    "speed": pages.Speed,
    "nodes": pages.Nodes,
    "tools": pages.Tools,
}

routes = Blueprint("views", __name__)
explanations: dict[str, pages.Explanation] = {}  # the latest few, so that reloading an answer sends nothing again


def _look(in_sight: str | None = None) -> requests.Looked:
    looked = g.looked = client.ask(requests.Look(in_sight), requests.Looked, SLOW_S)
    return looked


def _read(asked: requests.ForReader, reply: type[T]) -> T:
    return client.ask(asked, reply, PATIENCE_S)


def _is_refresh() -> bool:
    """Whether the page's script asks, to bring it up to date."""
    return "X-Refresh" in request.headers


def _entry(key: str) -> Entry | None:
    looked = _look(None if _is_refresh() else key)
    return next((entry for entry in looked.view.watched if entry.id == key), None)


def stamp_without_service(error: TorchkeeperError) -> str:
    return type(error).__name__


def render(template: str, **values: object) -> bytes:
    looked: requests.Looked | None = g.get("looked")
    common = {"looked": looked, "stamp": looked.stamp if looked else "", "is_refresh": _is_refresh(), "entry": None}
    # A file name that is not valid UTF-8 reaches Python as lone surrogates, which no page can hold.
    return render_template(template, **{**common, **values}).encode("utf-8", "replace")


@routes.get("/pulse")
def pulse() -> ResponseReturnValue:
    try:
        return {"stamp": _look(request.args.get("install")).stamp}
    except (transport.ServiceDown, transport.ServiceSlow) as error:
        return {"stamp": stamp_without_service(error)}


@routes.get("/")
def home() -> ResponseReturnValue:
    return render("home.jinja", view=_look().view)


@routes.get("/add")
def add() -> ResponseReturnValue:
    _look()
    return render("add.jinja", page=_read(requests.ReadFolder(request.args.get("folder")), pages.Folder))


@routes.get("/install/<key>/", defaults={"tab": "overview"})
@routes.get("/install/<key>/<any(timeline, speed, nodes, tools):tab>")
def install(key: str, tab: Any) -> ResponseReturnValue:
    entry = _entry(key)
    if entry is None:
        return redirect(url_for(".home"))
    return render(f"{tab}.jinja", entry=entry, tab=tab, page=_read(requests.ReadPage(key, tab), _TABS[tab]))


@routes.get("/install/<key>/fix/<fix_id>")
def fix(key: str, fix_id: str) -> ResponseReturnValue:
    entry = _entry(key)
    if entry is None:
        return redirect(url_for(".home"))
    for finding, offers in _read(requests.ReadPage(key, "overview"), pages.Overview).findings:
        for offer in offers:
            if offer.change == OfferedFix(fix_id):
                return render("fix.jinja", entry=entry, tab=None, finding=finding, offer=offer)
    return redirect(url_for(".install", key=key))


@routes.get("/explain")
def explain() -> ResponseReturnValue:
    return render("explain.jinja", view=_look().view)


@routes.get("/explain/<name>")
def answer(name: str) -> ResponseReturnValue:
    if name not in explanations:
        raise BadInput("That answer is no longer kept. Paste the text again.")
    page = explanations[name]
    watched = [entry for entry in _look().view.watched if entry.id in page.watched]
    return render("answer.jinja", page=page, watched=watched, entry=watched[0] if watched else None)


@routes.get("/bug-report")
def bug_report() -> ResponseReturnValue:
    _look()
    return render("bug_report.jinja", page=_read(requests.ReadBugReport(request.args.get("install")), pages.BugReport))


@routes.get("/settings")
def settings() -> ResponseReturnValue:
    view = _look().view
    page = _read(requests.ReadSettings(), pages.SettingsForm)
    return render("settings.jinja", view=view, page=page, own_folder=str(paths.home()))
