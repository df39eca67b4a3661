"""Runs jobs again and again, one at a time on a thread of their own."""

import logging
import threading
import time
from collections.abc import Callable

log = logging.getLogger(__name__)


class Timers:
    """Jobs with intervals, by the wall clock. After the PC has slept, or the clock was set back, each runs once."""

    def __init__(self) -> None:
        self._jobs: dict[Callable[[], None], tuple[float, float]] = {}  # the interval, and when it began
        self._stopping = threading.Event()

    def repeat(self, job: Callable[[], None], seconds: float) -> None:
        """Runs a job at this interval from now on. Call it before `start`, or from a job."""
        self._jobs[job] = seconds, time.time()

    def _seconds_left(self, job: Callable[[], None]) -> float:
        seconds, began = self._jobs[job]
        passed = time.time() - began
        return seconds - passed if 0 <= passed < seconds else 0

    def _run(self, job: Callable[[], None]) -> None:
        self.repeat(job, self._jobs[job][0])
        try:
            job()
        except Exception:
            log.exception("A timed job failed")

    def _work(self) -> None:
        while not self._stopping.wait(min(map(self._seconds_left, self._jobs))):
            for job in list(self._jobs):
                if not self._seconds_left(job):
                    self._run(job)

    def start(self) -> None:
        threading.Thread(target=self._work, name="timers", daemon=True).start()

    def stop(self) -> None:
        self._stopping.set()
