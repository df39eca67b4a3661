"""When two sets of timings really differ. docs/speed-method.md explains the thresholds."""

import math
from bisect import bisect_left, bisect_right
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from statistics import median, quantiles

from torchkeeper.diagnose.speed.felt import NOTICEABLE
from torchkeeper.model import Kernel, Measurement, Shift
from torchkeeper.wording import is_block

Runs = Mapping[str, Sequence[Kernel]]  # kernel name -> its timings from one or more processes
_SIGNIFICANCE = 0.001
_MOST_STALLED = 0.05


@dataclass(frozen=True)
class Thresholds:
    device: float  # the least ratio for a kernel that fills the device
    host: float  # the least ratio for one that waits on the CPU or the bus
    together: float  # the least ratio when all kernels moved alike, as they do with heat or a busy neighbour
    spread: float  # the interquartile range, over the median, at which a kernel's samples are noise


# Over 30 healthy checks on an H100, the slowest run over the fastest was up to 1.06 for work that fills the card, and
# 1.55 for work that waits on the CPU. On two shared CPU cores it was up to 2.0.
GPU = Thresholds(device=1.12, host=2.5, together=1.3, spread=0.25)
CPU = Thresholds(device=1.5, host=3.5, together=3.0, spread=0.5)


def thresholds(measurement: Measurement) -> Thresholds:
    return GPU if measurement.on_gpu else CPU


def chance_of_no_shift(smaller: Sequence[float], larger: Sequence[float]) -> float:
    """The one-sided p-value of the Mann-Whitney U test, by its normal approximation. Ties count half."""
    ordered = sorted(smaller)
    pairs = len(smaller) * len(larger)
    if not pairs:
        return 1.0
    wins = sum(bisect_left(ordered, value) + bisect_right(ordered, value) for value in larger) / 2
    deviation = math.sqrt(pairs * (len(smaller) + len(larger) + 1) / 12)
    return math.erfc((wins - pairs / 2 - 0.5) / deviation / math.sqrt(2)) / 2


def spread(samples: Sequence[float]) -> float:
    low, middle, high = quantiles(samples, n=4) if len(samples) > 1 else (0, 1, 0)
    return (high - low) / middle if middle else 0.0


def is_noisy(measurement: Measurement) -> bool:
    limit = thresholds(measurement).spread
    spreads = [spread(kernel.samples) for kernel in measurement.kernels.values() if kernel.bound == "device"]
    return sum(value > limit for value in spreads) * 2 > len(spreads)


def was_host_busy(measurement: Measurement) -> bool:
    """Such a timing can show that nothing is slower. It proves no slowdown, and is no yardstick for later ones."""
    return measurement.stalled_share > _MOST_STALLED


def level(runs: Sequence[Kernel]) -> float:
    return median(run.median_s for run in runs)


def _common_drift(ratios: list[float]) -> float:
    """What nearly every kernel moved by. The second smallest, so that a fault that hits most still stands out."""
    return max(sorted(ratios)[1], 1.0) if len(ratios) > 2 else 1.0


def _own_ratio(before: Sequence[Kernel], after: Sequence[Kernel]) -> float:
    """A block's change, less all that a slower CPU can explain.

    The card waits for a block's first small operations. A program on the other half of the same core slows those
    without ever stalling our thread.
    """
    host_before = median(run.host_s or 0.0 for run in before)
    host_after = median(run.host_s or 0.0 for run in after)
    return (level(after) - max(host_after - host_before, 0.0)) / max(level(before), 1e-12)


def _slower(before: Runs, after: Runs, limits: Thresholds) -> list[str]:
    names = [name for name in before if name in after and before[name] and after[name]]
    ratios = {name: level(after[name]) / max(level(before[name]), 1e-12) for name in names}
    # A fault can make a kernel wait on the host. It counts as what it is when it runs well.
    on_host = {name for name in names if any(run.bound == "host" for run in before[name])}
    # A block is near enough to waiting on the host that a busy CPU can tip it over.
    on_host |= {name for name in names if is_block(name) and any(run.bound == "host" for run in after[name])}
    drift = _common_drift([ratio for name, ratio in ratios.items() if name not in on_host])
    found = []
    for name, ratio in ratios.items():
        least = limits.host if name in on_host else limits.device
        if is_block(name) and name not in on_host:
            ratio = _own_ratio(before[name], after[name])
        stands_out = ratio >= max(least, limits.together) or ratio / drift >= least
        old = [sample for run in before[name] for sample in run.samples]
        new = [sample for run in after[name] for sample in run.samples]
        if stands_out and chance_of_no_shift(old, new) < _SIGNIFICANCE:
            found.append(name)
    return found


def as_runs(*measurements: Measurement) -> dict[str, tuple[Kernel, ...]]:
    names = dict.fromkeys(name for measurement in measurements for name in measurement.kernels)
    return {name: tuple(item.kernels[name] for item in measurements if name in item.kernels) for name in names}


def shifts(reference: Runs, *measurements: Measurement) -> tuple[tuple[Shift, ...], tuple[Shift, ...]]:
    """The kernels that are slower, and those that are faster, in every one of the measurements."""
    limits = thresholds(measurements[0])
    pooled = as_runs(*measurements)
    slower = set.intersection(*(set(_slower(reference, as_runs(item), limits)) for item in measurements))
    faster = set.intersection(*(set(_slower(as_runs(item), reference, limits)) for item in measurements))
    moved = [Shift(name, level(reference[name]), level(pooled[name])) for name in sorted(slower | faster)]
    moved.sort(key=lambda shift: -abs(math.log(shift.ratio)))
    losses = tuple(shift for shift in moved if shift.kernel in slower)
    gains = tuple(shift for shift in moved if shift.kernel in faster)
    return losses, gains


def block_shifts(reference: Runs, *measurements: Measurement) -> tuple[Shift, ...]:
    """Each block's least change over the measurements. None on the CPU, where a few percent cannot be told."""
    pooled = as_runs(*measurements)
    found = []
    for name in pooled:
        if not (is_block(name) and reference.get(name) and measurements[0].on_gpu):
            continue
        before = level(reference[name])
        after = min((run.median_s for run in pooled[name]), key=lambda seconds: abs(seconds - before))
        waits = [run.bound == "host" for run in (*reference[name], *pooled[name])]
        if not (any(waits) and NOTICEABLE <= max(before, after) / min(before, after) < GPU.together):
            found.append(Shift(name, before, after))
        elif all(waits):  # it never waited for the card, so a small change is the CPU's; otherwise it stays unknown
            found.append(Shift(name, before, before))
    return tuple(found)
