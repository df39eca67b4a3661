"""Times a piece of work."""

from __future__ import annotations

import math
import sys
import time
from typing import Any, Callable

SAMPLES = 15
SAMPLE_S = 0.002  # each sample is a batch of calls this long, so the cost of waiting for the card drops out
TOLERANCE = 0.05  # rounding in bf16 gives under 0.01; a broken kernel gives about 1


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
        """Compilation and kernel searches show here."""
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
        deadline = time.perf_counter() + seconds
        for _ in range(1000):
            self._calls = min(max(math.ceil(SAMPLE_S / self._batch()[0]), 1), self._calls * 10, 2000)
            if time.perf_counter() > deadline:
                break

    def sample(self) -> None:
        seconds, host_share = self._batch()
        self.samples.append(float(f"{seconds:.4g}"))
        self._host_shares.append(host_share)

    def is_host_bound(self) -> bool:
        """Whether handing the work out took much of the time."""
        return self._on_card and sorted(self._host_shares)[len(self._host_shares) // 2] > 0.6


def accuracy(work: Any, output: Any) -> dict[str, Any]:
    if work.corner is None:
        return {}
    got, expected = work.corner(output)
    error = float((got.cpu().double() - expected).abs().max()) / float(expected.abs().max())
    if not (math.isfinite(error) and math.isfinite(float(output.max()))):
        return {"wrong": True}
    return {"error": float(f"{error:.3g}"), "wrong": error > TOLERANCE}
