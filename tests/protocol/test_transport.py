import json
import os
import shutil
import subprocess
import sys
import tempfile
import threading
from contextlib import ExitStack, closing
from pathlib import Path

import pytest

from torchkeeper.errors import BadInput, TorchkeeperError
from torchkeeper.protocol import transport
from torchkeeper.system import paths


def handle(message):
    if message["op"] == "decline":
        raise BadInput("no, é")
    return {"echo": message["op"]}


@pytest.fixture
def contact(monkeypatch, home):
    monkeypatch.setenv("TORCHKEEPER_HOME", str(home / ("longer than a socket's path may be " * 3).strip()))
    monkeypatch.setattr(transport, "STALL_TIMEOUT_S", 0.5)
    with closing(transport.Server(handle)):
        yield json.loads((paths.home() / "service.json").read_text())


def exchange(contact, raw):
    with closing(transport._connect(contact["address"], 10)) as channel:
        channel.send(raw, 10)
        return json.loads(channel.receive(10**6, 10))


def test_answers_and_refusals_come_back(contact):
    assert transport.request("hello")["echo"] == "hello"
    with pytest.raises(TorchkeeperError, match="no, é"):
        transport.request("decline")


def test_with_no_service_the_error_says_how_to_start_one():
    with pytest.raises(transport.ServiceDown, match="torchkeeper start"):
        transport.request("hello")


def test_malformed_requests_and_wrong_tokens_are_refused(contact):
    good = {"version": 1, "token": contact["token"], "op": "hello"}
    changes = ({"token": "guess"}, {"token": "é"}, {"token": None}, {"version": 2})
    for raw in (b"\xff", b"[]", b"[" * 20000, b"{}", *(json.dumps(good | change).encode() for change in changes)):
        reply = exchange(contact, raw)
        assert "error" in reply
        assert "echo" not in reply
    assert exchange(contact, json.dumps(good).encode())["echo"] == "hello"


def test_a_request_too_long_to_send_says_so(contact):
    with pytest.raises(BadInput, match="too long"):
        transport.request("hello", padding="x" * transport.MAX_REQUEST_BYTES)


def test_an_oversized_request_is_dropped_without_harm(contact, monkeypatch):
    # Wine 8 kills a thread that writes over 64 KB to a pipe while another process reads its command line.
    monkeypatch.setattr(transport, "MAX_REQUEST_BYTES", 1000)
    good = json.dumps({"version": 1, "token": contact["token"], "op": "hello"}).encode()
    with pytest.raises((OSError, EOFError)) as dropped:
        exchange(contact, good.ljust(1001))
    assert not isinstance(dropped.value, TimeoutError)
    assert exchange(contact, good.ljust(999))["echo"] == "hello"


def test_stalled_requests_are_dropped_without_harm(contact):
    with ExitStack() as stack:
        stalled = [
            stack.enter_context(closing(transport._connect(contact["address"], 10)))
            for _ in range(transport.MAX_CONNECTIONS)
        ]
        assert transport.request("hello")["echo"] == "hello"
        with pytest.raises((OSError, EOFError)) as dropped:
            stalled[0].receive(100, 30)
        assert not isinstance(dropped.value, TimeoutError)


@pytest.mark.skipif(sys.platform == "win32" or os.geteuid() != 0, reason="needs root, to act as another user")
def test_another_user_can_neither_connect_nor_read(monkeypatch):
    with tempfile.TemporaryDirectory(dir="/tmp") as folder:
        os.chmod(folder, 0o755)
        Path(folder, "public").touch(0o644)
        Path(folder, "home").mkdir(0o755)
        monkeypatch.setenv("TORCHKEEPER_HOME", f"{folder}/home")
        with closing(transport.Server(handle)):

            def allowed(test, name):
                return (
                    subprocess.run([shutil.which("test"), test, f"{folder}/{name}"], user=65534, group=65534).returncode
                    == 0
                )

            assert allowed("-r", "public")
            assert not allowed("-w", "home/service.sock")
            assert not allowed("-r", "home/service.json")


def test_a_slow_service_is_not_called_stopped():
    released = threading.Event()
    with closing(transport.Server(lambda message: {"waited": released.wait(60)})):
        with pytest.raises(transport.ServiceSlow):
            transport.request("add", timeout=0.05)
        released.set()
