"""Does CUDA's one-off loading side by side, which would otherwise take longer than all the timing.

Errors are ignored here: the timed run meets them again, in a step that has a name.
"""

from __future__ import annotations

import contextlib
import ctypes
import os
from concurrent.futures import ThreadPoolExecutor
from typing import Any, Callable

Job = Callable[[], Any]


def _attempt(*jobs: Job) -> None:
    for job in jobs:
        with contextlib.suppress(Exception):
            job()


class HeadStart:
    def __init__(self, load_driver: Callable[[], Any]) -> None:
        """Opens the card while torch is being imported."""
        os.environ.setdefault("CUDA_MODULE_LOADING", "LAZY")  # as torch would, before it opens the card

        def open_card() -> None:
            driver = load_driver()
            driver.cuInit(0)
            driver.cuDevicePrimaryCtxRetain(ctypes.byref(ctypes.c_void_p()), 0)

        self._threads: dict[str, ThreadPoolExecutor] = {}
        ThreadPoolExecutor(1).submit(_attempt, open_card)

    def rehearse(self, loaders: list[list[Job]], attention: dict[str, Job]) -> None:
        """Each list of `loaders` gets a thread. `attention` makes each kernel's attention calls at full size."""
        self._threads = {name: ThreadPoolExecutor(1) for name in attention}
        planning = [self._threads[name].submit(_attempt, job) for name, job in attention.items()]
        with ThreadPoolExecutor(len(loaders)) as pool:
            for jobs in loaders:
                pool.submit(_attempt, *jobs)
        for future in planning:
            future.result()

    def run(self, name: str, job: Job) -> Any:
        """Runs a kernel's timing.

        torch keeps an attention plan for the thread that made it, so that thread does the timing too.
        """
        return self._threads[name].submit(job).result() if name in self._threads else job()
