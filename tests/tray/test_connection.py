import asyncio

import pytest

from torchkeeper.errors import TorchkeeperError
from torchkeeper.protocol import client
from torchkeeper_tray import connection


def test_a_service_that_cannot_start_is_tried_less_and_less_often(monkeypatch):
    pauses, reasons = [], []

    def fail():
        raise TorchkeeperError("It did not start.")

    async def pause(seconds):
        pauses.append(seconds)
        if len(pauses) == 12:
            raise TimeoutError

    monkeypatch.setattr(client, "start", fail)
    monkeypatch.setattr(asyncio, "sleep", pause)
    with pytest.raises(TimeoutError):
        asyncio.run(connection.follow(pytest.fail, lambda count, reason: reasons.append((count, reason))))
    assert pauses[:4] == [0.5, 1, 2, 4] and pauses[-2:] == [300, 300]
    assert reasons[2] == (3, "It did not start.")
