"""Tells whether a job's pictures are blank. Nothing else of them is kept."""

import contextlib
import os
from collections.abc import Mapping, Sequence
from pathlib import Path

from PIL import Image

from torchkeeper.observe.runs.history import Picture

_MOST_PICTURES = 4
_MOST_PIXELS = 20_000_000
_MOST_SHADES = 2  # between the darkest and the lightest pixel


def _is_blank(path: Path) -> bool | None:
    with contextlib.suppress(Exception), Image.open(path) as picture:  # each format raises errors of its own
        if picture.width * picture.height <= _MOST_PIXELS and not getattr(picture, "is_animated", False):
            shades = [shade for shade, count in enumerate(picture.convert("L").histogram()) if count]
            return shades[-1] - shades[0] <= _MOST_SHADES
    return None


def are_blank(pictures: Sequence[Picture], folders: Mapping[str, Path]) -> bool | None:
    """None if none could be read. Saved ones count before previews, and all must be blank: a mask often is."""
    saved = [picture for picture in pictures if picture.type == "output"]
    answer = None
    for picture in [each for each in saved or pictures if each.type in folders][:_MOST_PICTURES]:
        path = Path(os.path.normpath(folders[picture.type] / picture.subfolder / picture.filename))
        is_blank = _is_blank(path) if path.is_relative_to(folders[picture.type]) and os.path.isfile(path) else None
        if is_blank is False:
            return False
        answer = answer or is_blank
    return answer
