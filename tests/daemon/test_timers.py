import threading
import time

import pytest

from tests.support.running import wait_until
from torchkeeper.daemon.timers import Timers


@pytest.fixture
def timers():
    made = Timers()
    yield made
    made.stop()


def test_a_job_that_raises_is_logged_and_runs_again(timers, caplog):
    timers.repeat(lambda: 1 / 0, 0.01)
    timers.start()
    assert wait_until(lambda: caplog.text.count("A timed job failed") >= 3)


def test_a_job_gives_another_a_new_interval(timers):
    ran = threading.Event()
    timers.repeat(ran.set, 3600)
    timers.repeat(lambda: timers.repeat(ran.set, 0.001), 0.05)
    timers.start()
    assert ran.wait(60)


@pytest.mark.parametrize("hours", [10, -2], ids=["sleep", "clock-set-back"])
def test_after_a_jump_of_the_clock_a_job_runs_once_and_the_others_go_on(monkeypatch, hours):
    slept, hourly, often, clock = [], [], [], time.time
    monkeypatch.setattr(time, "time", lambda: clock() + sum(slept))
    timers = Timers()
    timers.repeat(lambda: hourly.append(1), 3600)
    timers.repeat(lambda: often.append(1), 0.01)
    timers.start()
    slept.append(hours * 3600)
    wait_until(lambda: hourly and len(often) > 20)
    timers.stop()
    assert hourly == [1]
