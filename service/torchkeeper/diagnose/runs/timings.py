"""Tells from the times of like jobs whether a change has made them slower.

Noise only ever adds time. So a slowdown needs every job since the change to be slow, and one quick job ends it.
"""

from dataclasses import replace
from statistics import median

from torchkeeper.model import Moment, Sample, Series, Start, Timing

FEWEST_BEFORE = 3
FEWEST_AFTER = 4
_MOST_KEPT = 9
_EACH_SLOWER = 1.15
_MEDIAN_SLOWER = 1.25
_LEAST_LOSS_S = 0.5
SLOWER_COMPUTER = 1.15
_SLOW_NODE_S = 3


def seconds_of(series: Series) -> float:
    return median(sample.seconds for sample in series.samples)


def _with(series: Series, sample: Sample) -> tuple[Sample, ...]:
    return (*series.samples, sample)[-_MOST_KEPT:]


def _slow_from(usual: Series) -> float:
    """Where the times have varied, it goes by the slower ones."""
    second_slowest = sorted(sample.seconds for sample in usual.samples)[-2]
    return _EACH_SLOWER * max(seconds_of(usual), second_slowest)


def is_slowed(timing: Timing) -> bool:
    if timing.slow is None or len(timing.slow.samples) < FEWEST_AFTER:
        return False
    before, after = seconds_of(timing.usual), seconds_of(timing.slow)
    return after >= _MEDIAN_SLOWER * before and after - before >= _LEAST_LOSS_S


def with_sample(timing: Timing | None, moment: Moment, sample: Sample) -> Timing:
    alone = Timing(Series(moment, (sample,)))
    if timing is None:
        return alone
    usual = timing.usual
    as_usual = Timing(Series(moment, _with(usual, sample)))
    if moment.is_same_setup(usual.moment) and not is_slowed(timing):
        return as_usual
    if len(usual.samples) < FEWEST_BEFORE:
        return alone
    if sample.seconds <= _slow_from(usual):
        has_sped_up = sample.seconds * _MEDIAN_SLOWER < seconds_of(usual)
        return alone if has_sped_up else as_usual
    if sample.pace_s > SLOWER_COMPUTER * median(each.pace_s for each in usual.samples):
        return timing
    slow = replace(timing.slow, samples=_with(timing.slow, sample)) if timing.slow else Series(moment, (sample,))
    later = Timing(usual, slow, moment)
    if len(slow.samples) == _MOST_KEPT and not is_slowed(later):  # by too little to tell the user
        return Timing(replace(slow, moment=moment))
    return later


def slow_nodes(start: Start | None) -> dict[str, float]:
    """Those that hold up the start, the slowest first. One slow start of two may have been a cold disk."""
    if start is None:
        return {}
    times = {part: min(seconds, start.seconds_before.get(part, seconds)) for part, seconds in start.seconds.items()}
    return {part: times[part] for part in sorted(times, key=lambda part: -times[part]) if times[part] >= _SLOW_NODE_S}
