"""Decides when an environment has come to rest after a change.

Silence does not tell: pip can work for 14 seconds without touching site-packages' top level. An environment is at rest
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


class RestDetector:
    def __init__(
        self,
        find: Callable[[str], Environment | None],
        on_rest: Callable[[Environment], None],
        timeout_s: Callable[[], float],
    ) -> None:
        self._find, self._on_rest, self._timeout_s = find, on_rest, timeout_s
        self._last_stir: dict[str, float] = {}
        self._sightings = Sightings()
        self._changed = threading.Condition()
        threading.Thread(target=self._run, name="rest detector", daemon=True).start()

    def stir(self, key: str) -> None:
        """Notes that the environment with this id may be changing. `on_rest` follows when it no longer is."""
        with self._changed:
            self._last_stir[key] = time.monotonic()
            self._changed.notify()

    def is_stirred(self, key: str) -> bool:
        return key in self._last_stir

    def _is_at_rest(self, environment: Environment, stirred: float, running: list[processes.Process]) -> bool:
        self._sightings.look(environment, running)
        if activity.installer(environment, running):
            self.stir(environment.id)
            return False
        quiet = time.monotonic() - stirred
        # An installer that we cannot see may still be at work. After the time-out it counts as interrupted.
        return quiet >= QUIET_S and (quiet >= self._timeout_s() or not is_unfinished(environment))

    def _poll(self, key: str, stirred: float, running: list[processes.Process]) -> None:
        listed = self._find(key)
        environment = listed and (locate.refreshed(listed) or listed)
        if environment and not self._is_at_rest(environment, stirred, running):
            return
        with self._changed:
            if self._last_stir[key] != stirred:
                return
            del self._last_stir[key]
        if environment:
            self._on_rest(environment)

    def _run(self) -> None:
        while True:
            with self._changed:
                self._changed.wait_for(lambda: self._last_stir)
                stirred = dict(self._last_stir)
            running = processes.python_processes()
            for key, moment in stirred.items():
                try:
                    self._poll(key, moment, running)
                except Exception:
                    log.exception("Could not look at an environment")
                    self._last_stir.pop(key, None)
            time.sleep(_POLL_S)
