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

# Each row loads its own part of cuBLAS or cuDNN.
_REHEARSALS = (
    ("matmul-fp16",),
    ("matmul-bf16",),
    ("matmul-fp32",),
    ("conv2d-vae", "conv2d-unet", "conv2d-unet-nhwc", "conv2d-upscaler"),
    ("conv2d-vae-fp32", "conv3d-video", "block-vae"),
)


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

    def rehearse(self, small: dict[str, Job], accuracy: Any, elementwise: Job, attention: dict[str, Job]) -> None:
        """`small` builds each piece of work at a small size. `attention` makes its attention calls at full size."""

        def once(name: str) -> Job:
            return lambda: accuracy(work := small[name](), work.run())

        self._threads = {name: ThreadPoolExecutor(1) for name in attention}
        planning = [self._threads[name].submit(_attempt, job) for name, job in attention.items()]
        with ThreadPoolExecutor(len(_REHEARSALS) + 1) as pool:
            pool.submit(_attempt, elementwise)
            for names in _REHEARSALS:
                pool.submit(_attempt, *map(once, names))
        for future in planning:
            future.result()

    def run(self, name: str, job: Job) -> Any:
        """torch keeps an attention plan for the thread that made it, so that thread does the timing too."""
        return self._threads[name].submit(job).result() if name in self._threads else job()
