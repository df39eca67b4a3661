import itertools

import pytest
from PIL import ImageChops, ImageColor, ImageStat

from torchkeeper_tray import icons
from torchkeeper_tray.windows.icon import clip


@pytest.mark.parametrize("size", [16, 24, 64])
def test_every_two_icons_differ_in_outline(size):
    outlines = [icons.draw(state, size).getchannel("A") for state in icons.COLOURS]
    for one, other in itertools.combinations(outlines, 2):
        assert ImageStat.Stat(ImageChops.difference(one, other)).mean[0] > 5


@pytest.mark.parametrize("state", icons.COLOURS)
def test_each_colour_stands_out_from_white_and_from_black(state):
    linear = [((level / 255 + 0.055) / 1.055) ** 2.4 for level in ImageColor.getrgb(icons.COLOURS[state])]
    luminance = 0.2126 * linear[0] + 0.7152 * linear[1] + 0.0722 * linear[2]
    assert min(1.05 / (luminance + 0.05), (luminance + 0.05) / 0.05) > 2.5


@pytest.mark.parametrize("text", ["a" * 64, "😀" * 40, "a" + "😀" * 40, "\udce9" * 70])
def test_balloon_text_is_cut_to_what_windows_takes(text):
    assert 60 <= len(clip(text, 63).encode("utf-16-le")) // 2 <= 63
