"""Lays out each kernel's history for the report's SVG charts. The template does the drawing."""

import math
from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Literal

from torchkeeper import wording
from torchkeeper.model import Details, Event, Measurement

WIDTH, HEIGHT = 300, 132
LEFT = 52
RIGHT = 290
TOP = 22
BOTTOM = 112
MOST_POINTS = 40  # more would run together

MomentKind = Literal["change", "fix", "stop"]  # an install that the guard stopped changed nothing, so no chart marks it
Timed = tuple[str, Measurement]  # with the time of its check


@dataclass(frozen=True)
class Moment:
    """Something that happened to an environment and may explain a step in a chart."""

    at: str
    kind: MomentKind
    text: str
    lines: tuple[str, ...] = ()


@dataclass(frozen=True)
class Point:
    x: float
    y: float
    label: str
    inconclusive: bool


@dataclass(frozen=True)
class Mark:
    x: float
    kind: MomentKind
    label: str


@dataclass(frozen=True)
class Chart:
    title: str
    latest: str
    points: tuple[Point, ...]
    marks: tuple[Mark, ...]
    ticks: tuple[tuple[float, str], ...]  # height and label
    first_day: str
    last_day: str
    is_flat: bool  # after the model blocks, those that moved are shown first

    @property
    def line(self) -> str:
        return " ".join(f"{point.x},{point.y}" for point in self.points if not point.inconclusive)


@dataclass(frozen=True)
class Series:
    """The charts of timings that may be compared with each other."""

    device: str
    charts: tuple[Chart, ...]


def moments(details: Details) -> list[Moment]:
    """Oldest first."""
    found = []
    for event in details.events:
        kind: MomentKind = "stop" if event.kind == "stopped" else "fix"
        text = f"{wording.EVENT_WORDS[event.kind]}: {event.summary}"
        found.append(Moment(_took_effect(event, details), kind, text, event.lines))
    for result in details.history:
        if result.changes:
            first, *others = map(wording.change_line, result.changes)
            found.append(Moment(result.checked_at, "change", first, tuple(others)))
    return sorted(found, key=lambda moment: datetime.fromisoformat(moment.at))


def _took_effect(event: Event, details: Details) -> str:
    """A fix is recorded once a check has proved it, so the check just before its record already shows its effect."""
    recorded = datetime.fromisoformat(event.at)
    earlier = [result.checked_at for result in details.history if datetime.fromisoformat(result.checked_at) <= recorded]
    return earlier[-1] if earlier and event.kind == "fixed" else event.at


def series(details: Details) -> list[Series]:
    """One for each measurement key, the most recently used first."""
    by_key: dict[str, list[Timed]] = {}
    for result in reversed(details.history):
        if result.measurement and result.measurement.kernels and not result.timed_at:
            by_key.setdefault(result.measurement.key, []).append((result.checked_at, result.measurement))
    happened = moments(details)
    return [_series(newest_first[:MOST_POINTS][::-1], happened) for newest_first in by_key.values()]


def _series(timed: Sequence[Timed], happened: Sequence[Moment]) -> Series:
    names = dict.fromkeys(name for _, measurement in reversed(timed) for name in measurement.kernels)
    marks = _marks(timed, happened)
    charts = {name: _chart(name, timed, marks) for name in names}
    order = sorted(charts, key=lambda name: (not wording.is_block(name), charts[name].is_flat))
    return Series(timed[-1][1].device, tuple(charts[name] for name in order))


def _x(position: float, count: int) -> float:
    """Checks are spaced evenly: by the clock, an upgrade and its fix a minute later would share a pixel."""
    return round(LEFT + (RIGHT - LEFT) * (position + 0.5) / count, 1)


def _marks(timed: Sequence[Timed], happened: Sequence[Moment]) -> tuple[Mark, ...]:
    times = [datetime.fromisoformat(at) for at, _ in timed]
    gaps: dict[int, list[Moment]] = {}
    for moment in happened:
        following = bisect_left(times, datetime.fromisoformat(moment.at))
        if following > 0 and moment.kind != "stop":
            gaps.setdefault(following, []).append(moment)
    return tuple(
        Mark(
            _x(following - 0.5, len(timed)),
            "fix" if any(moment.kind == "fix" for moment in inside) else "change",
            "\n".join(f"{wording.local_time(moment.at)}: {moment.text}" for moment in inside[-5:]),
        )
        for following, inside in gaps.items()
    )


def _round_up(value: float) -> float:
    scale = 10.0 ** math.floor(math.log10(value))
    return next(step * scale for step in (1.2, 1.6, 2, 3, 4, 5, 6, 8, 10, 12) if step * scale >= value * 1.05)


def _chart(name: str, timed: Sequence[Timed], marks: tuple[Mark, ...]) -> Chart:
    runs = [
        (position, at, measurement.kernels[name].median_s, measurement.inconclusive)
        for position, (at, measurement) in enumerate(timed)
        if name in measurement.kernels
    ]
    # A run disturbed by another app can be ten times slower: it must not flatten the line of the good ones.
    trusted = [seconds for _, _, seconds, doubt in runs if not doubt] or [seconds for _, _, seconds, _ in runs]
    ceiling = _round_up(max(*trusted, 1e-9))

    def y(seconds: float) -> float:
        return round(BOTTOM - (BOTTOM - TOP) * min(seconds / ceiling, 1), 1)

    points = []
    for position, at, seconds, doubt in runs:
        label = f"{wording.local_time(at)}: {wording.duration(seconds)}"
        if doubt:
            label += f" (inconclusive: {doubt})"
        points.append(Point(_x(position, len(timed)), y(seconds), label, bool(doubt)))
    return Chart(
        title=wording.sentence(wording.timing_label(name)),
        latest=wording.duration(trusted[-1]),
        points=tuple(points),
        marks=marks,
        ticks=((y(0), "0"), *((y(level), wording.duration(level)) for level in (ceiling / 2, ceiling))),
        first_day=wording.local_time(timed[0][0])[:10],
        last_day=wording.local_time(timed[-1][0])[:10],
        is_flat=max(trusted) < min(trusted) * 1.2,
    )
