"""Tells an app that is merely open from one that is working, by the CPU time of its processes.

Work on the card shows there too: the process that waits for the card spins. This asks the app nothing, so it holds
for any app, and never sees a prompt or a picture.
"""

import time
from collections import deque

from torchkeeper.model import Environment
from torchkeeper.observe.environments import activity
from torchkeeper.system import processes
from torchkeeper.system.processes import Process

WORKING_SHARE = 0.15  # of one core. A web server that is only asked for its status takes far less
# The share is taken over no less, so that one clock tick is no work, and no more, so that a short job still is.
_SHORTEST_WINDOW_S, _LONGEST_WINDOW_S = 1.0, 30.0
_BURST_S = 5  # an idle app may do this many seconds' housekeeping in one go
_SEARCH_S = 0.5


class AppWatch:
    """Follows whether an environment's app is working.

    Poll it with `look`. CPU time adds up, so work between two polls is not missed.
    """

    def __init__(self, environment: Environment) -> None:
        self._environment = environment
        self._polls: deque[tuple[float, dict[int, float]]] = deque()
        self._pids: set[int] = set()
        self._searched = -_SEARCH_S
        self.process: Process | None = None  # None while the app is closed
        self._quiet_since = time.monotonic()
        self._idle_share = 0.0
        self.interruptions = 0  # how often it has cut a speed test short

    def _search(self) -> None:
        found = activity.app_processes(self._environment)
        self.process = found[0] if found else None
        self._searched = time.monotonic()
        self._pids = processes.with_children({process.pid for process in found})

    def look(self) -> bool:
        """Whether the app has started or worked since the last poll."""
        if time.monotonic() - self._searched >= _SEARCH_S:
            self._search()
        now = time.monotonic()
        used = processes.cpu_seconds(self._pids)
        while len(self._polls) > 1 and now - self._polls[1][0] >= _SHORTEST_WINDOW_S:
            self._polls.popleft()
        then, earlier = self._polls[0] if self._polls else (now, {})
        spent = sum(seconds - earlier.get(pid, 0) for pid, seconds in used.items())
        has_opened = bool(used) and not earlier
        allowed = WORKING_SHARE * min(max(now - then, _SHORTEST_WINDOW_S), _LONGEST_WINDOW_S)
        if now - then < _BURST_S:
            allowed = max(allowed, self._idle_share * _BURST_S)
        elif spent <= allowed:
            self._idle_share = spent / (now - then)
        is_working = has_opened or spent > allowed
        if is_working:
            self.start_over()
            self._polls.clear()
        self._polls.append((now, used))
        return is_working

    def start_over(self) -> None:
        self._quiet_since = time.monotonic()

    def quiet_s(self) -> float:
        """How long it had been idle at the last poll."""
        return max(self._polls[-1][0] - self._quiet_since, 0) if self._polls else 0
