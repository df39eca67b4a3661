import asyncio
import time
from contextlib import closing

from tests.tray.views import view
from torchkeeper import codec
from torchkeeper.errors import TorchkeeperError
from torchkeeper.protocol import client, transport
from torchkeeper_tray import connection


def test_a_service_that_cannot_start_is_tried_less_and_less_often_and_followed_once_it_does(monkeypatch):
    tries, losses, seen = [], [], []
    views = [view(), view(paused=True), view(stopping=True)]

    def start():
        tries.append(time.monotonic())
        if len(tries) <= 5:
            raise TorchkeeperError("It did not start.")

    monkeypatch.setattr(client, "start", start)
    monkeypatch.setattr(connection, "FIRST_PAUSE_S", 0.02)
    with closing(transport.Server(lambda request: {"view": codec.to_plain(views.pop(0))})):
        asyncio.run(connection.follow(seen.append, lambda count, reason: losses.append((count, reason))))
    assert losses == [(count, "It did not start.") for count in range(1, 6)]
    assert tries[-1] - tries[-2] > 8 * connection.FIRST_PAUSE_S
    assert [each.paused for each in seen] == [False, True]
