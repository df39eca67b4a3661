"""The five icons. Each has its own outline and its own sign, so colour is never the only difference."""

from functools import cache
from pathlib import Path

from PIL import Image, ImageDraw

from torchkeeper.protocol.messages import State
from torchkeeper.system import paths

Point = tuple[float, float]

# Drawn on a grid of 16 with straight edges on whole units, so that they fall on pixels at 16, 32, 48 and 64.
GRID = 16
OVERSAMPLING = 6

# Middle tones, which stand out from a white panel and from a black one.
COLOURS: dict[State, str] = {
    "healthy": "#1f9d4d",
    "checking": "#2a7de1",
    "attention": "#dd9200",
    "problem": "#e0362f",
    "paused": "#7b8591",
}

_FLAME: list[tuple[Point, Point, Point, Point]] = [  # cubic Bézier curves, clockwise from the tip
    ((8.2, 0), (8.8, 3.6), (14.5, 5), (14.5, 10)),
    ((14.5, 10), (14.5, 13.5), (11.6, 16), (8, 16)),
    ((8, 16), (4.4, 16), (1.5, 13.5), (1.5, 10)),
    ((1.5, 10), (1.5, 7.5), (2.6, 5.2), (3.9, 3.6)),
    ((3.9, 3.6), (4.1, 4.6), (4.5, 5.3), (5.1, 5.7)),
    ((5.1, 5.7), (5, 3.4), (6, 1.2), (8.2, 0)),
]


def _along(curve: tuple[Point, ...], share: float) -> Point:
    rest = 1 - share
    weights = (rest**3, 3 * rest**2 * share, 3 * rest * share**2, share**3)
    x, y = (sum(weight * point[axis] for weight, point in zip(weights, curve, strict=True)) for axis in (0, 1))
    return x, y


class _Pen:
    def __init__(self, image: Image.Image) -> None:
        self._draw = ImageDraw.Draw(image)
        self._unit = image.width / GRID

    def _scaled(self, *points: Point) -> list[Point]:
        return [(x * self._unit - 0.5, y * self._unit - 0.5) for x, y in points]

    def shape(self, colour: str, *corners: Point) -> None:
        self._draw.polygon(self._scaled(*corners), colour)

    def box(self, colour: str, first: Point, last: Point, radius: float = 0) -> None:
        left, top, right, bottom = (round(edge * self._unit) for edge in (*first, *last))
        self._draw.rounded_rectangle((left, top, right - 1, bottom - 1), round(radius * self._unit), colour)

    def dot(self, colour: str, centre: Point, radius: float) -> None:
        x, y = centre
        self._draw.ellipse(self._scaled((x - radius, y - radius), (x + radius, y + radius)), colour)

    def stroke(self, colour: str, *points: Point) -> None:
        self._draw.line(self._scaled(*points), colour, round(2 * self._unit))
        for point in points:
            self.dot(colour, point, 1)


def draw(state: State, size: int) -> Image.Image:
    image = Image.new("RGBA", (size * OVERSAMPLING,) * 2)
    pen = _Pen(image)
    colour = COLOURS[state]
    if state == "healthy":
        pen.shape(colour, *(_along(curve, step / 16) for curve in _FLAME for step in range(16)))
        pen.stroke("white", (5, 10.4), (7.2, 12.6), (11, 8.2))
    elif state == "checking":
        pen.dot(colour, (8, 8), 8)
        for x in (4, 8, 12):
            pen.dot("white", (x, 8), 1.35)
    elif state == "attention":
        corners = ((8, 1.5), (15, 14), (1, 14))
        pen.shape(colour, *corners)
        pen.stroke(colour, *corners, corners[0])
        pen.box("black", (7, 5), (9, 10))
        pen.box("black", (7, 11), (9, 13))
    elif state == "problem":
        pen.shape(colour, (5, 0), (11, 0), (16, 5), (16, 11), (11, 16), (5, 16), (0, 11), (0, 5))
        pen.stroke("white", (5.2, 5.2), (10.8, 10.8))
        pen.stroke("white", (10.8, 5.2), (5.2, 10.8))
    else:
        pen.box(colour, (1, 1), (15, 15), radius=2.5)
        pen.box("white", (5, 4), (7, 12))
        pen.box("white", (9, 4), (11, 12))
    return image.reduce(OVERSAMPLING)


@cache
def file(state: State) -> Path:
    """For notification servers, which take a picture by its path."""
    path = paths.subfolder("icons") / f"{paths.OWN_PREFIX}{state}.png"
    draw(state, 64).save(path)
    return path
