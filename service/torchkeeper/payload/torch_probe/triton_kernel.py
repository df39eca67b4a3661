"""The smallest Triton kernel. Triton reads a kernel's source from its file, and needs these names to be global."""

from typing import Any

import triton
import triton.language as tl

_TILE = 1024


@triton.jit  # type: ignore[untyped-decorator]
def _double(source, target, tile: tl.constexpr):  # type: ignore[no-untyped-def]
    places = tl.program_id(0) * tile + tl.arange(0, tile)
    tl.store(target + places, 2 * tl.load(source + places))


def doubled(numbers: Any) -> Any:
    result = numbers.new_empty(numbers.shape)
    _double[(numbers.numel() // _TILE,)](numbers, result, _TILE)
    return result
