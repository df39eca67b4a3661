"""Runs jobs again and again, one at a time on a thread of their own."""

import logging
import sched
import threading
import time
from collections.abc import Callable

log = logging.getLogger(__name__)


class Timers:
    """Jobs with intervals, by the wall clock: one that fell due while the PC slept runs once as it wakes."""

    def __init__(self) -> None:
        self._queue = sched.scheduler(time.time)
        self._next_runs: dict[Callable[[], None], sched.Event] = {}
        self._stopping = threading.Event()

    def repeat(self, job: Callable[[], None], seconds: float) -> None:
        """Runs a job at this interval from now on. Call it before `start`, or from a job."""
        if job in self._next_runs:
            self._queue.cancel(self._next_runs[job])
        self._next_runs[job] = self._queue.enter(seconds, 0, self._run, (job, seconds))

    def _run(self, job: Callable[[], None], seconds: float) -> None:
        del self._next_runs[job]
        self.repeat(job, seconds)
        try:
            job()
        except Exception:
            log.exception("A timed job failed")

    def _work(self) -> None:
        while not self._stopping.wait(self._queue.run(blocking=False)):
            pass

    def start(self) -> None:
        threading.Thread(target=self._work, name="timers", daemon=True).start()

    def stop(self) -> None:
        self._stopping.set()
