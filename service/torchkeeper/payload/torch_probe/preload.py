"""Loads NVIDIA libraries by full path, so that the loader finds them loaded and searches no further.

The .pth hook carries this file's text, so it must stay small and use the standard library alone.
"""

from __future__ import annotations

import contextlib
import ctypes
import os
import re

# Each needs those before it. Loaded out of order, one would pull in its needs from the search path.
ORDER = ("nvjitlink", "cublaslt", "cublas", "cudnn_graph", "cudnn_ops_infer", "cudnn_ops", "cudnn_cnn_infer",
         "cudnn_adv_infer", "cudnn_", "cudnn")  # fmt: skip


def preload(folders: list[str]) -> None:
    found: dict[str, tuple[int, str]] = {}
    for folder in filter(os.path.isdir, folders):
        for name in os.listdir(folder):
            stem = re.sub("^lib", "", name.lower())
            rank = next((index for index, start in enumerate(ORDER) if stem.startswith(start)), None)
            if rank is not None and re.search(r"\.so\.\d+$|\.dll$", stem):
                found.setdefault(stem, (rank, os.path.join(folder, name)))
    for _, path in sorted(found.values()):
        with contextlib.suppress(OSError):
            ctypes.CDLL(path)
