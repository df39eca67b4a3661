"""APScheduler, set up for a PC that sleeps and whose clock gets set."""

import logging
from datetime import datetime, timezone

from apscheduler.executors.pool import ThreadPoolExecutor
from apscheduler.schedulers.background import BackgroundScheduler
from apscheduler.triggers.interval import IntervalTrigger


class Every(IntervalTrigger):  # type: ignore[misc]
    """An interval that counts from the present. Otherwise each run that was missed in a week's sleep gets listed."""

    def __init__(self, seconds: float) -> None:
        super().__init__(seconds=seconds, timezone=timezone.utc)

    def get_next_fire_time(self, previous_fire_time: datetime | None, now: datetime) -> datetime:
        next_time: datetime = now + self.interval
        return next_time


def new_scheduler() -> BackgroundScheduler:
    """Its jobs run one at a time, however late."""
    logging.getLogger("apscheduler").setLevel(logging.ERROR)  # it warns of each run that a slow job makes it skip
    return BackgroundScheduler(
        executors={"default": ThreadPoolExecutor(1)}, job_defaults={"misfire_grace_time": None}, timezone=timezone.utc
    )


def follow_clock(scheduler: BackgroundScheduler) -> None:
    """To be called again and again. After the clock was set back, the jobs would wait until it had caught up."""
    for job in scheduler.get_jobs():
        next_run = job.next_run_time
        now = datetime.now(timezone.utc)
        if next_run - now > job.trigger.interval:
            job.modify(next_run_time=now)
