"""Turns a burst of changes to an environment into one call, once the environment has settled.

Silence does not tell: pip can work for 14 seconds without touching site-packages' top level. It has settled
when no installer's process is aimed at it and every package of the torch stack has its final record.
"""

import logging
import threading
import time
from collections.abc import Callable

from torchkeeper.model import Environment
from torchkeeper.observe.environments import activity, locate
from torchkeeper.observe.installs.sighting import Sightings
from torchkeeper.observe.packages.fingerprinting import is_unfinished
from torchkeeper.system import processes

QUIET_S = 1.5  # bridges the gap between one installer and the next in a script
_POLL_S = 0.25
log = logging.getLogger(__name__)


class Debouncer:
    def __init__(
        self,
        find: Callable[[str], Environment | None],
        on_settled: Callable[[Environment], None],
        timeout_s: Callable[[], float],
    ) -> None:
        self._find = find
        self._on_settled = on_settled
        self._timeout_s = timeout_s
        self._last_change: dict[str, float] = {}
        self._sightings = Sightings()
        self._changed = threading.Condition()
        threading.Thread(target=self._run, name="debouncer", daemon=True).start()

    def touch(self, key: str) -> None:
        """Notes that the environment with this id may be changing. `on_settled` follows when it no longer is."""
        with self._changed:
            self._last_change[key] = time.monotonic()
            self._changed.notify()

    def is_pending(self, key: str) -> bool:
        return key in self._last_change

    def _has_settled(self, environment: Environment, changed_at: float, running: list[processes.Process]) -> bool:
        self._sightings.look(environment, running)
        if activity.installer(environment, running):
            self.touch(environment.id)
            return False
        quiet = time.monotonic() - changed_at
        # An installer that we cannot see may still be at work. After the time-out it counts as interrupted.
        return quiet >= QUIET_S and (quiet >= self._timeout_s() or not is_unfinished(environment))

    def _poll(self, key: str, changed_at: float, running: list[processes.Process]) -> None:
        environment = self._find(key)
        if environment:
            environment = locate.refreshed(environment) or environment
            if not self._has_settled(environment, changed_at, running):
                return
        with self._changed:
            if self._last_change[key] != changed_at:
                return
            del self._last_change[key]
        if environment:
            self._on_settled(environment)

    def _run(self) -> None:
        while True:
            with self._changed:
                self._changed.wait_for(lambda: self._last_change)
                pending = dict(self._last_change)
            running = processes.python_processes()
            for key, changed_at in pending.items():
                try:
                    self._poll(key, changed_at, running)
                except Exception:
                    log.exception("Could not look at an environment")
                    self._last_change.pop(key, None)
            time.sleep(_POLL_S)
