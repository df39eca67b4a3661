"""Lets only the owner in: a link that works once is exchanged for a cookie.

Browsers send a cookie to every port of a host, and so would to ComfyUI or to another user's server. So all pages lie
below a random path, and the cookie is for that path alone.
"""

import os
import secrets
import tempfile
import threading
from dataclasses import dataclass
from pathlib import Path

from flask import Flask, Response, redirect, request, session
from flask.typing import ResponseReturnValue

from torchkeeper.system import paths

LINK_LASTS_S = 300
_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; style-src 'self'; script-src 'self'; img-src 'self'; connect-src 'self'; "
        "form-action 'self'; frame-ancestors 'none'; base-uri 'none'"
    ),
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",  # with no-referrer, a form's Origin would be "null"
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}
_REFUSAL = (
    "This link does not work in this browser, or has been used already.\n\n"
    "Open torchkeeper again: from your desktop's menu, from its tray icon, or with the command: torchkeeper open\n"
)


@dataclass
class _Invitation:
    seconds_left: int
    door: Path | None = None

    def withdraw(self) -> None:
        if self.door:
            self.door.unlink(missing_ok=True)


def _folder_for_doors() -> Path:
    """A browser from a snap, as on Ubuntu, may read no hidden folder, and ours is in one."""
    return Path.home() if (Path.home() / "snap").is_dir() else paths.home()


class Gate:
    def __init__(self) -> None:
        self.host = ""  # with the port, once there is one
        self.root = f"/{secrets.token_hex(8)}"
        self.idle_s = 0
        self._lock = threading.Lock()
        self._invitations: dict[str, _Invitation] = {}

    def _invite(self, invitation: _Invitation, place: str) -> str:
        key = secrets.token_urlsafe(24)
        with self._lock:
            self._invitations[key] = invitation
        return f"http://{self.host}{self.root}/enter/{key}/{place}"

    def link(self, place: str) -> str:
        return self._invite(_Invitation(LINK_LASTS_S), place)

    def door(self, place: str) -> Path:
        """A page that only the owner can read, and that leads to a link."""
        descriptor, name = tempfile.mkstemp(".html", f"{paths.OWN_PREFIX}open-", _folder_for_doors())
        link = self._invite(_Invitation(LINK_LASTS_S, Path(name)), place)
        with os.fdopen(descriptor, "w", encoding="utf-8") as page:
            page.write(f'<!doctype html><meta http-equiv="refresh" content="0;url={link}">')
            page.write(f'<title>torchkeeper</title><a href="{link}">Open torchkeeper</a>')
        return Path(name)

    def awaits_a_guest(self) -> bool:
        return bool(self._invitations)

    def pass_a_second(self) -> None:
        self.idle_s += 1
        with self._lock:
            for key, invitation in list(self._invitations.items()):
                invitation.seconds_left -= 1
                if invitation.seconds_left <= 0:
                    self._invitations.pop(key).withdraw()

    def close(self) -> None:
        with self._lock:
            while self._invitations:
                self._invitations.popitem()[1].withdraw()

    def protect(self, app: Flask) -> None:
        app.secret_key = secrets.token_bytes(32)
        # Lax, as the first visit comes from a file or a terminal. Origin guards the changes.
        app.config.update(
            SESSION_COOKIE_NAME="torchkeeper", SESSION_COOKIE_PATH=self.root, SESSION_COOKIE_SAMESITE="Lax"
        )
        app.add_url_rule(f"{self.root}/enter/<key>/", "enter", self._enter)
        app.add_url_rule(f"{self.root}/enter/<key>/<path:place>", "enter", self._enter)
        app.before_request(self._refusal)
        app.after_request(_with_headers)

    def _enter(self, key: str, place: str = "") -> ResponseReturnValue:
        with self._lock:
            invitation = self._invitations.pop(key, None)
        if invitation:
            invitation.withdraw()
            session["is_owner"] = True
        return redirect(f"{self.root}/{place}", 303) if session.get("is_owner") else _refused()

    def _refusal(self) -> Response | None:
        own = f"http://{self.host}"
        origin = request.headers.get("Origin", own if request.method in ("GET", "HEAD") else None)
        if request.headers.get("Host") != self.host or origin != own:
            return _refused()
        if session.get("is_owner"):
            self.idle_s = 0
        elif request.endpoint != "enter":
            return _refused()
        return None


def _refused() -> Response:
    return Response(_REFUSAL, 403, mimetype="text/plain")


def _with_headers(response: Response) -> Response:
    response.headers.update(_HEADERS)
    return response
