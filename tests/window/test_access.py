"""Who gets in, and how long the window's process lives."""

import http.client
import os
import re
import sys
import threading
import urllib.parse
from pathlib import Path

import psutil
import pytest

from tests.support import wheels
from tests.support.running import cli, wait_until
from torchkeeper import codec
from torchkeeper.protocol import client, transport, window
from torchkeeper.protocol.requests import Pause, Stop
from torchkeeper.system import locks, paths
from torchkeeper_window import access, main


class Visitor:
    def __init__(self, link):
        self.link = urllib.parse.urlsplit(link)
        self.origin = f"http://{self.link.netloc}"

    def ask(self, path, form=None, **headers):
        connection = http.client.HTTPConnection(self.link.netloc, timeout=90)
        headers["Content-Type"] = "application/x-www-form-urlencoded"
        connection.request("POST" if form else "GET", path, form and urllib.parse.urlencode(form), headers)
        reply = connection.getresponse()
        reply.text = reply.read().decode()
        connection.close()
        return reply

    def enter(self):
        reply = self.ask(self.link.path)
        self.root, self.setting = reply.headers["Location"], reply.headers["Set-Cookie"]
        self.cookie = self.setting.partition(";")[0]
        return self


@pytest.mark.wine
def test_only_the_owner_gets_in(service):
    link = cli("open", "--no-browser", expect=0, new_python=True).out.strip()
    assert re.fullmatch(r"http://127\.0\.0\.1:\d+/\S+", link)
    owner = Visitor(link).enter()
    home, send, cookie = owner.root, f"{owner.root}send", owner.cookie
    pause = {"request": codec.dumps(Pause()), "back": "//elsewhere.invalid"}
    assert "HttpOnly" in owner.setting and f"Path={home.rstrip('/')}" in owner.setting and home != "/"

    refused = [
        owner.ask(owner.link.path),  # used up
        owner.ask(f"{home}enter/guess/"),
        *(owner.ask(path) for path in ("/", home, f"{home}pulse", f"{home}static/window.js", f"{home}nothing")),
        owner.ask(home, Cookie="torchkeeper=eyJpc19vd25lciI6dHJ1ZX0"),
        owner.ask(home, Cookie=cookie, Host=f"rebound.invalid:{owner.link.port}"),
        owner.ask(home, Cookie=cookie, Origin="http://127.0.0.1:8188"),
        owner.ask(send, pause, Origin=owner.origin),
        owner.ask(send, pause, Cookie=cookie),
        *(owner.ask(send, pause, Cookie=cookie, Origin=other) for other in ("null", "http://127.0.0.1:8188")),
    ]
    assert [reply.status for reply in refused] == [403] * len(refused)
    assert not any(home in reply.text for reply in refused)
    assert owner.ask(f"{send}?{urllib.parse.urlencode(pause)}", Cookie=cookie).status == 405
    owner.ask(send, {"request": codec.dumps(Stop())}, Cookie=cookie, Origin=owner.origin)
    assert not client.view().paused

    page = owner.ask(f"{home}settings", Cookie=cookie)
    assert page.status == 200 and "Automatic checks are" in page.text
    assert page.headers["Content-Security-Policy"].startswith("default-src 'none'")
    assert "unsafe" not in page.headers["Content-Security-Policy"]
    assert owner.ask(f"{home}static/window.js", Cookie=cookie).headers["Content-Type"].startswith("text/javascript")
    assert owner.ask(send, pause, Cookie=cookie, Origin=owner.origin).headers["Location"] == home
    assert client.view().paused
    if not wheels.WINDOWS:
        listening = psutil.Process(transport.contact_of(window.NAME)["pid"]).net_connections()
        assert {each.laddr.ip for each in listening} == {"127.0.0.1"}
        assert not psutil.Process(transport.request("ping")["pid"]).net_connections()


@pytest.mark.skipif(wheels.WINDOWS, reason="the browser is a shell script")
@pytest.mark.parametrize("has_snaps", [False, True])
def test_the_browsers_command_line_holds_no_secret(service, home, tmp_path, has_snaps):
    if has_snaps:
        (home / "snap").mkdir()
    browser = tmp_path / "browser"
    browser.write_text(f'#!/bin/sh\necho "$1" > "{tmp_path}/given"\n')
    browser.chmod(0o755)
    service.start()
    with locks.hold("tray"):  # as if one were running
        assert cli("open", expect=0, new_python=True, BROWSER=browser, DISPLAY=":0").text == ""
    door = Path((tmp_path / "given").read_text().strip())
    assert (door.parent, door.stat().st_mode & 0o077) == (home if has_snaps else paths.home(), 0)
    link = re.search(r'href="(.*?)"', door.read_text())[1]
    process = psutil.Process(transport.contact_of(window.NAME)["pid"])
    assert process.cmdline() == [sys.executable, "-m", "torchkeeper_window"]
    assert Visitor(link).enter().cookie and not door.exists()


def test_with_no_desktop_the_link_is_printed(service, monkeypatch):
    if wheels.WINDOWS:
        pytest.skip("Windows always has one")
    for name in ("DISPLAY", "WAYLAND_DISPLAY"):
        monkeypatch.delenv(name, raising=False)
    assert Visitor(cli("open", expect=0).out.split()[-1]).enter().cookie


def test_it_ends_once_nobody_asks_and_its_unused_links_have_lapsed(monkeypatch):
    monkeypatch.setattr(main, "IDLE_S", 2)
    monkeypatch.setattr(access, "LINK_LASTS_S", 3)
    serving = threading.Thread(target=main.serve, args=(threading.Event(),), daemon=True)
    serving.start()
    window.link()
    transport.request_to(window.NAME, "door", 10, {"place": ""})
    wait_until(lambda: not serving.is_alive(), "the window to end")
    assert not [name for name in os.listdir(paths.home()) if name.startswith(("window", "torchkeeper-open"))]
