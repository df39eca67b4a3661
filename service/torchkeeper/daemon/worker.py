"""Does one piece of work at a time, the user's before our own."""

import logging
import os
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass, field

from torchkeeper.errors import Cancelled

log = logging.getLogger(__name__)


class Later(Exception):
    """Raised by a task that cannot be done now. It is tried again."""

    def __init__(self, reason: str, seconds: float = 3) -> None:
        super().__init__(reason)
        self.reason, self.seconds = reason, seconds


@dataclass
class Task:
    key: str  # a task replaces a waiting one with the same key
    run: Callable[["Task"], None]
    by_user: bool = False
    not_before: float = 0.0
    attempts: int = 0
    cancelled: threading.Event = field(default_factory=threading.Event)
    id: str = field(default_factory=lambda: os.urandom(6).hex())  # never that of another, even after a restart
    made_at: float = field(default_factory=time.monotonic)

    def stop_if_cancelled(self) -> None:
        if self.cancelled.is_set():
            raise Cancelled


class Worker:
    def __init__(self, on_idle: Callable[[], None]) -> None:
        self._on_idle = on_idle
        self._tasks: dict[str, Task] = {}
        self._running: Task | None = None
        self._changed = threading.Condition()
        self._paused = self._stopping = False
        self._thread = threading.Thread(target=self._work, name="worker", daemon=True)
        self._thread.start()

    def add(self, task: Task) -> None:
        with self._changed:
            is_second_click = task.by_user and self._running and self._running.key == task.key
            if not is_second_click:
                self._tasks[task.key] = task
                self._changed.notify()

    def set_paused(self, paused: bool) -> None:
        with self._changed:
            self._paused = paused
            self._changed.notify()

    def cancel(self, wanted: Callable[[Task], bool]) -> list[Task]:
        """Cancels the running and waiting tasks that match. Returns the waiting tasks that were dropped."""
        with self._changed:
            if self._running and wanted(self._running):
                self._running.cancelled.set()
            return [self._tasks.pop(key) for key, task in list(self._tasks.items()) if wanted(task)]

    def stop(self) -> None:
        """Ends the worker. A change under way is taken back first."""
        with self._changed:
            self._stopping = True
            self.cancel(lambda task: True)
            self._changed.notify()
        self._thread.join()

    def _next(self) -> Task | None:
        allowed = (task for task in self._tasks.values() if task.by_user or not self._paused)
        now = time.monotonic()
        return min(allowed, key=lambda task: (max(task.not_before, now), not task.by_user), default=None)

    def _take(self) -> Task | None:
        with self._changed:
            while not self._stopping:
                task = self._next()
                if task and task.not_before <= time.monotonic():
                    self._running = self._tasks.pop(task.key)
                    return task
                self._changed.wait(task.not_before - time.monotonic() if task else None)
        return None

    def _attempt(self, task: Task) -> None:
        try:
            task.run(task)
        except Later as later:
            task.not_before, task.attempts = time.monotonic() + later.seconds, task.attempts + 1
            with self._changed:
                if not task.cancelled.is_set():
                    self._tasks.setdefault(task.key, task)
        finally:
            self._running = None

    def _work(self) -> None:
        while task := self._take():
            try:
                try:
                    self._attempt(task)
                finally:
                    with self._changed:
                        upcoming = self._next()
                    if upcoming is None or upcoming.not_before > time.monotonic():
                        self._on_idle()
            except Cancelled:
                log.info("Cancelled: %s", task.key)
            except Exception:
                log.exception("Failed: %s", task.key)
