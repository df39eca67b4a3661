"""Lays out the speed test's timings and the user's job times as charts. A template does the drawing."""

import math
from bisect import bisect_left
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from datetime import datetime
from itertools import pairwise
from statistics import median
from typing import NamedTuple

from torchkeeper import wording
from torchkeeper.model import AppJob, Measurement, Result
from torchkeeper.model.shown import Chart, Dot, Mark, Moment, Series

MOST_DOTS = 40  # more would run together
MOST_WORKFLOWS = 24

Timed = tuple[str, Measurement]  # with the time of its check


class _Value(NamedTuple):
    position: int
    at: str
    seconds: float
    doubt: str | None = None
    jobs: int = 1


def _marked(moments: Iterable[Moment]) -> list[Moment]:
    """Those that can explain a step in a chart. An install that the guard stopped changed nothing."""
    return [moment for moment in moments if moment.kind in ("change", "fix")]


def of_speed_test(results: Sequence[Result], moments: Iterable[Moment]) -> list[Series]:
    """One for each measurement key, the most recently used first."""
    by_key: dict[str, list[Timed]] = {}
    for result in reversed(results):
        if result.measurement and result.measurement.kernels and not result.timed_at:
            by_key.setdefault(result.measurement.key, []).append((result.checked_at, result.measurement))
    marked = _marked(moments)
    return [_series(newest_first[:MOST_DOTS][::-1], marked) for newest_first in by_key.values()]


def _series(timed: Sequence[Timed], moments: Sequence[Moment]) -> Series:
    times = [at for at, _ in timed]
    marks = _marks(times, moments)
    charts = {}
    for name in dict.fromkeys(name for _, measurement in reversed(timed) for name in measurement.kernels):
        values = [
            _Value(position, at, measurement.kernels[name].median_s, measurement.inconclusive)
            for position, (at, measurement) in enumerate(timed)
            if name in measurement.kernels
        ]
        charts[name] = _chart(wording.sentence(wording.timing_label(name)), times, values, marks, wording.duration)
    order = sorted(charts, key=lambda name: (not wording.is_block(name), charts[name].is_flat))
    return Series(timed[-1][1].device, tuple(charts[name] for name in order))


def of_workflows(jobs: Sequence[AppJob], moments: Iterable[Moment]) -> list[Chart]:
    """One for each workflow with a finished job, the most recently used first."""
    by_workflow: dict[str | None, list[AppJob]] = {}
    for job in reversed(jobs):
        if job.outcome == "ok":
            by_workflow.setdefault(job.workflow, []).append(job)
    marked = _marked(moments)
    return [_of_workflow(newest_first[::-1], marked) for newest_first in list(by_workflow.values())[:MOST_WORKFLOWS]]


def _batches(jobs: Sequence[AppJob], moments: Iterable[Moment]) -> list[Sequence[AppJob]]:
    """The jobs that share a dot. None reaches across an update, which would blur the step."""
    size = math.ceil(len(jobs) / (MOST_DOTS * 3 // 4))  # each update costs one more dot
    updates = {
        bisect_left(jobs, datetime.fromisoformat(moment.at), key=lambda job: datetime.fromisoformat(job.ended_at))
        for moment in moments
    }
    periods = [jobs[start:end] for start, end in pairwise(sorted({0, *updates, len(jobs)}))]
    return [period[start : start + size] for period in periods for start in range(0, len(period), size)][-MOST_DOTS:]


def _as_seconds(seconds: float) -> str:
    """Minutes and seconds are too long for an axis."""
    return f"{seconds:.{0 if seconds >= 20 else 1}f} s"


def _of_workflow(jobs: Sequence[AppJob], moments: Sequence[Moment]) -> Chart:
    values = [
        _Value(position, batch[-1].ended_at, median(job.seconds for job in batch), jobs=len(batch))
        for position, batch in enumerate(_batches(jobs, moments))
    ]
    times = [value.at for value in values]
    chart = _chart(wording.workflow_name(jobs[-1]), times, values, _marks(times, moments), _as_seconds)
    note = wording.nonempty(wording.counted(len(jobs), "job"), wording.listing(jobs[-1].models, 2))
    return replace(chart, latest=wording.job_time(values[-1].seconds), note=", ".join(note))


def _x(position: float, count: int) -> float:
    """Dots are spaced evenly: by the clock, an upgrade and its fix a minute later would share a pixel."""
    return round(Chart.LEFT + (Chart.RIGHT - Chart.LEFT) * (position + 0.5) / count, 1)


def _marks(times: Sequence[str], moments: Sequence[Moment]) -> tuple[Mark, ...]:
    parsed = list(map(datetime.fromisoformat, times))
    gaps: dict[int, list[Moment]] = {}
    for moment in moments:
        if following := bisect_left(parsed, datetime.fromisoformat(moment.at)):
            gaps.setdefault(following, []).append(moment)
    return tuple(
        Mark(
            _x(following - 0.5, len(times)),
            "fix" if any(moment.kind == "fix" for moment in inside) else "change",
            "\n".join(f"{wording.local_time(moment.at)}: {moment.text}" for moment in inside[-5:]),
        )
        for following, inside in gaps.items()
    )


def _round_up(value: float) -> float:
    scale = 10.0 ** math.floor(math.log10(value))
    return next(step * scale for step in (1.2, 1.6, 2, 3, 4, 5, 6, 8, 10, 12) if step * scale >= value * 1.05)


def _chart(
    title: str, times: Sequence[str], values: Sequence[_Value], marks: tuple[Mark, ...], as_text: Callable[[float], str]
) -> Chart:
    # A run disturbed by another app can be ten times slower: it must not flatten the line of the good ones.
    trusted = [value.seconds for value in values if not value.doubt] or [value.seconds for value in values]
    ceiling = _round_up(max(*trusted, 1e-9))

    def y(seconds: float) -> float:
        return round(Chart.BOTTOM - (Chart.BOTTOM - Chart.TOP) * min(seconds / ceiling, 1), 1)

    dots = []
    for value in values:
        label = f"{wording.local_time(value.at)}: {as_text(value.seconds)}"
        if value.doubt:
            label += f" (inconclusive: {value.doubt})"
        if value.jobs > 1:
            label += f" (typical of {value.jobs} jobs)"
        dots.append(Dot(_x(value.position, len(times)), y(value.seconds), label, bool(value.doubt)))
    return Chart(
        title=title,
        latest=as_text(trusted[-1]),
        dots=tuple(dots),
        marks=marks,
        ticks=((y(0), "0"), *((y(level), as_text(level)) for level in (ceiling / 2, ceiling))),
        first_day=wording.local_time(times[0])[:10],
        last_day=wording.local_time(times[-1])[:10],
        is_flat=max(trusted) < min(trusted) * 1.2,
    )
