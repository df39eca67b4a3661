"""What a change in the kernels means for the models that people run."""

import math
from collections.abc import Sequence

from torchkeeper.model import Shift
from torchkeeper.payload.torch_probe.kernels import SPECS
from torchkeeper.wording import felt_line, is_block, sentence, shift_line

NOTICEABLE = 1.05
# No block does the work of the other kernels: upscalers, video, fp32 and uploads.
_USED_BY = {spec.name: spec.used_by for spec in SPECS if spec.used_by}


def _size(shift: Shift) -> float:
    return abs(math.log(shift.ratio))


def felt(moved: Sequence[Shift], blocks: Sequence[Shift]) -> list[Shift]:
    """The blocks that moved, by themselves or along with a kernel of theirs. The largest change comes first."""
    found = {}
    for shift in moved:
        for block in blocks:
            uses_kernel = block.kernel in _USED_BY.get(shift.kernel, ())
            is_same_way = (block.ratio > 1) == (shift.ratio > 1)
            if uses_kernel and is_same_way and _size(block) >= math.log(NOTICEABLE):
                found[block.kernel] = block
    found |= {shift.kernel: shift for shift in moved if is_block(shift.kernel)}
    return sorted(found.values(), key=_size, reverse=True)


def goes_unfelt(moved: Sequence[Shift], blocks: Sequence[Shift]) -> bool:
    """Whether the models are known to be as fast as before.

    Only if each kernel has blocks, and all of those were timed on both sides.
    """
    timed = {block.kernel for block in blocks}
    is_known = all(shift.kernel in _USED_BY and timed >= set(_USED_BY[shift.kernel]) for shift in moved)
    return is_known and not felt(moved, blocks)


def headline(moved: Sequence[Shift], blocks: Sequence[Shift]) -> Shift:
    """The block that moved most, or else the kernel."""
    return max(felt(moved, blocks) or moved, key=_size)


def evidence(moved: Sequence[Shift], blocks: Sequence[Shift], most: int | None = None) -> tuple[str, ...]:
    """What the user will feel, and then `most` of the kernels behind it."""
    kernels = [shift for shift in moved if not is_block(shift.kernel)][:most]
    return (
        *(f"{felt_line(shift)}." for shift in felt(moved, blocks)),
        *(sentence(shift_line(shift)) for shift in kernels),
    )
