from datetime import datetime, timedelta

import pytest

from tests.support.running import wait_until
from torchkeeper.daemon.scheduler import Every, follow_clock, new_scheduler

READ_THE_CLOCK = ("apscheduler.schedulers.base", "apscheduler.executors.base", "torchkeeper.daemon.scheduler")


@pytest.fixture
def scheduler():
    made = new_scheduler()
    yield made
    made.shutdown()


@pytest.fixture
def clock(monkeypatch):
    class Clock(datetime):
        ahead = timedelta()

        @classmethod
        def now(cls, tz=None):
            return datetime.now(tz) + cls.ahead

    for module in READ_THE_CLOCK:
        monkeypatch.setattr(f"{module}.datetime", Clock)
    return Clock


def test_a_job_that_raises_is_logged_and_runs_again(scheduler, caplog):
    scheduler.add_job(lambda: 1 / 0, Every(0.01))
    scheduler.start()
    assert wait_until(lambda: caplog.text.count("raised an exception") >= 3)


@pytest.mark.parametrize("hours", [10, 24 * 3650, -2], ids=["sleep", "flat-clock-battery", "clock-set-back"])
def test_after_a_jump_of_the_clock_a_job_runs_once_and_the_others_go_on(scheduler, clock, hours):
    hourly, often = [], []
    scheduler.add_job(lambda: hourly.append(1), Every(3600))
    scheduler.add_job(lambda: often.append(1), Every(0.01))
    scheduler.start()

    def runs_often():
        follow_clock(scheduler)
        return len(often) > 20

    wait_until(runs_often)
    assert hourly == []
    clock.ahead = timedelta(hours=hours)
    often.clear()
    wait_until(runs_often, seconds=30)
    assert hourly == [1]
