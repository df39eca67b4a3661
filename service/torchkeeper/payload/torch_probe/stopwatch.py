"""Times a piece of work."""

from __future__ import annotations

import math
import sys
import time
from typing import Any, Callable

SAMPLES = 9  # about the fewest that can give p < 0.001
SAMPLE_S = 0.002  # each sample is a batch of calls this long
# Long enough that the cost of waiting for the card drops out. Some 30 ms of matrix maths take an H200 to its power
# limit, and a timing that crosses that moment is uneven.
CARD_SAMPLE_S = 0.001
_STALL_S = 0.0005  # longer than an interrupt, and shorter than another program's turn on the core
_STOPPED_CLOCK = 1000  # equal readings in a row, after which there is no end to wait for
TOLERANCE = 0.05  # rounding in bf16 gives under 0.01; a broken kernel gives about 1


class HostWatch:
    """Tells whether other programs are taking the processor from this thread.

    It reads the clock without a pause, so a gap between two readings is time in which the thread did not run. That
    works alike on Windows, in containers and in virtual machines, where the system's own figures do not.
    """

    def __init__(self) -> None:
        self._watched_s = self._stalled_s = 0.0

    def watch(self, seconds: float) -> None:
        clock, equal_readings = time.perf_counter, 0
        started = latest = clock()
        while latest - started < seconds and equal_readings < _STOPPED_CLOCK:
            before, latest = latest, clock()
            equal_readings = equal_readings + 1 if latest == before else 0
            if latest - before > _STALL_S:
                self._stalled_s += latest - before
        self._watched_s += latest - started

    @property
    def stalled_share(self) -> float:
        return round(self._stalled_s / self._watched_s, 3) if self._watched_s else 0.0


class Stopwatch:
    def __init__(self, run: Callable[[], Any], synchronize: Callable[[], None] | None) -> None:
        self._run, self._synchronize = run, synchronize or (lambda: None)
        # CPU work runs on this thread, and its own clock stops while other programs run. Windows' is too coarse.
        self._clock = time.perf_counter if synchronize or sys.platform == "win32" else time.thread_time
        self._on_card = synchronize is not None
        self._calls = 1
        self.samples: list[float] = []
        self._host_shares: list[float] = []

    def first_call(self) -> tuple[Any, float]:
        """The first call's output and time, in which compilation and kernel searches show."""
        self._synchronize()
        started = time.perf_counter()
        output = self._run()
        self._synchronize()
        return output, time.perf_counter() - started

    def _batch(self) -> tuple[float, float]:
        run, started = self._run, self._clock()
        for _ in range(self._calls):
            run()
        queued = self._clock()
        self._synchronize()
        total = max(self._clock() - started, 1e-9)
        return total / self._calls, (queued - started) / total

    def warm_up(self, seconds: float) -> None:
        deadline, sample_s = time.perf_counter() + seconds, CARD_SAMPLE_S if self._on_card else SAMPLE_S
        for _ in range(1000):
            self._calls = min(max(math.ceil(sample_s / self._batch()[0]), 1), self._calls * 10, 2000)
            if time.perf_counter() > deadline:
                break

    def sample(self) -> None:
        seconds, host_share = self._batch()
        self.samples.append(float(f"{seconds:.4g}"))
        self._host_shares.append(host_share)

    @property
    def host_share(self) -> float:
        """How much of the time went into handing the work out to a card."""
        return sorted(self._host_shares)[len(self._host_shares) // 2] if self._on_card else 0.0


def accuracy(work: Any, output: Any) -> dict[str, Any]:
    if work.corner is None:
        return {}
    got, expected = work.corner(output)
    error = float((got.cpu().double() - expected).abs().max()) / float(expected.abs().max())
    if not (math.isfinite(error) and math.isfinite(float(output.max()))):
        return {"wrong": True}
    return {"error": float(f"{error:.3g}"), "wrong": error > TOLERANCE}
