"""Runs tasks in two lanes.

Automatic tasks run one at a time. What the user asks for starts at once, beside the rest, and waits only for what the
user has asked for in the same environment.
"""

import logging
import os
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import NamedTuple

from torchkeeper.errors import Cancelled
from torchkeeper.protocol.requests import Scan, Work

log = logging.getLogger(__name__)


class Later(Exception):
    """Raised by a task that cannot be done now. It is tried again."""

    def __init__(self, reason: str, seconds: float = 3) -> None:
        super().__init__(reason)
        self.seconds = seconds


class TaskKey(NamedTuple):
    """Two tasks with the same key do the same."""

    request: Work | Scan
    by_user: bool

    @property
    def environment(self) -> str | None:
        return None if isinstance(self.request, Scan) else self.request.environment


@dataclass(eq=False)
class Task:
    key: TaskKey
    run: Callable[["Task"], None]
    id: str = field(default_factory=lambda: os.urandom(6).hex())  # never that of another, even after a restart
    made_at: float = field(default_factory=time.monotonic)
    not_before: float = 0.0
    attempts: int = 0
    is_cancelled: bool = False
    is_preempted: bool = False  # by a click, during this attempt

    def stop_if_cancelled(self) -> None:
        if self.is_cancelled:
            raise Cancelled


class Worker:
    def __init__(self, on_idle: Callable[[], None]) -> None:
        """`on_idle` is called when a task ends, and no automatic one is running or ready to."""
        self._on_idle = on_idle
        self._waiting: dict[TaskKey, Task] = {}
        self._running: list[Task] = []
        self._clicked: list[str | None] = []  # the environments that have precedence
        self._changed = threading.Condition()
        self._paused = False
        self._stopping = False
        threading.Thread(target=self._dispatch, name="worker", daemon=True).start()

    def add(self, task: Task) -> str:
        """Returns the id of the task that will do it: a second click joins the first."""
        with self._changed:
            if task.key.by_user:
                for other in (*self._running, *self._waiting.values()):
                    if other.key == task.key and not other.is_cancelled:
                        return other.id
            self._waiting[task.key] = task
            self._changed.notify_all()
            return task.id

    def users_tasks(self) -> list[Task]:
        """Those that are not done yet, the running ones last."""
        with self._changed:
            return [task for task in (*self._waiting.values(), *self._running) if task.key.by_user]

    def set_paused(self, paused: bool) -> None:
        with self._changed:
            self._paused = paused
            self._changed.notify_all()

    def cancel(self, wanted: Callable[[Task], bool]) -> list[Task]:
        """Cancels the running and waiting tasks that match, and returns them."""
        with self._changed:
            cancelled = [task for task in (*self._running, *self._waiting.values()) if wanted(task)]
            for task in cancelled:
                task.is_cancelled = True
            self._waiting = {key: task for key, task in self._waiting.items() if not task.is_cancelled}
            return cancelled

    def stop(self) -> None:
        """Ends the worker. A change under way is rolled back first."""
        with self._changed:
            self._stopping = True
            self.cancel(lambda task: True)
            self._changed.notify_all()
            self._changed.wait_for(lambda: not self._running)

    @contextmanager
    def precedence(self, environment: str | None) -> Iterator[None]:
        """For the work that a click starts. It preempts the automatic task, and keeps others off the environment."""
        with self._changed:
            self._clicked.append(environment)
            if automatic := self._running_automatic():
                automatic.is_preempted = True
                if environment and automatic.key.environment == environment:
                    self._changed.wait_for(lambda: automatic not in self._running)
        try:
            yield
        finally:
            with self._changed:
                self._clicked.remove(environment)
                self._changed.notify_all()

    def is_serving_a_click(self) -> bool:
        return bool(self._clicked)

    def _running_automatic(self) -> Task | None:
        return next((task for task in self._running if not task.key.by_user), None)

    def _has_free_lane(self, task: Task) -> bool:
        environment = task.key.environment
        if task.key.by_user:
            return not any(other.key.by_user and other.key.environment == environment for other in self._running)
        return not (self._paused or self._running_automatic() or environment in self._clicked)

    def _next(self) -> Task | None:
        now = time.monotonic()
        allowed = filter(self._has_free_lane, self._waiting.values())
        return min(allowed, key=lambda task: (max(task.not_before, now), not task.key.by_user), default=None)

    def _dispatch(self) -> None:
        with self._changed:
            while not self._stopping:
                task = self._next()
                if task is None:
                    self._changed.wait()
                elif task.not_before > time.monotonic():
                    self._changed.wait(task.not_before - time.monotonic())
                else:
                    task.is_preempted = False
                    self._running.append(self._waiting.pop(task.key))
                    threading.Thread(target=self._attempt, args=(task,), name="task", daemon=True).start()

    def _attempt(self, task: Task) -> None:
        retry_s = None
        try:
            task.run(task)
        except Later as later:
            retry_s = later.seconds
        except Cancelled:
            log.info("Cancelled: %s", task.key.request)
        except Exception:
            log.exception("Failed: %s", task.key.request)
        with self._changed:
            self._running.remove(task)
            if retry_s is not None and not task.is_cancelled:
                task.not_before = time.monotonic() + retry_s
                task.attempts += 1
                self._waiting.setdefault(task.key, task)
            self._changed.notify_all()
            upcoming = self._next()
            is_more_ready = upcoming is not None and upcoming.not_before <= time.monotonic()
            is_idle = not (is_more_ready or self._running_automatic())
        if is_idle:
            try:
                self._on_idle()
            except Exception:
                log.exception("Could not announce the problems")
