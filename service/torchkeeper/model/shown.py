"""The pieces of a page, for the report and the window alike. None is ever stored."""

from dataclasses import dataclass
from typing import Literal

from torchkeeper.model.changes import RestorePoint

Tone = Literal["error", "warning", "unknown", "healthy"]
# change: something was updated. fix: torchkeeper changed something. stop: the guard stopped an install.
# failure: a check or a job showed a problem. point: a restore point was saved.
MomentKind = Literal["change", "fix", "stop", "failure", "point"]


@dataclass(frozen=True)
class Banner:
    """The coloured box at the top of a page or a section."""

    tone: Tone
    headline: str
    advice: str = ""


@dataclass(frozen=True)
class Moment:
    """Something that happened to an environment."""

    at: str
    kind: MomentKind
    text: str
    lines: tuple[str, ...] = ()
    point: RestorePoint | None = None


@dataclass(frozen=True)
class Dot:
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
    WIDTH = 300
    HEIGHT = 132
    LEFT = 58
    RIGHT = 290
    TOP = 22
    BOTTOM = 112

    title: str
    latest: str
    dots: tuple[Dot, ...]
    marks: tuple[Mark, ...]
    ticks: tuple[tuple[float, str], ...]  # height and label
    first_day: str
    last_day: str
    is_flat: bool
    note: str = ""

    @property
    def line(self) -> str:
        return " ".join(f"{dot.x},{dot.y}" for dot in self.dots if not dot.inconclusive)


@dataclass(frozen=True)
class Series:
    """The charts of timings that may be compared with each other."""

    device: str
    charts: tuple[Chart, ...]
