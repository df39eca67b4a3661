"""point.json, as each release wrote it."""

import json

import pytest

from torchkeeper.model import Unused
from torchkeeper.repair.restore_points import saved_point

FORMAT_1 = {"format": 1, "saved_at": "2026-01-01T00:00:00+00:00", "torch": "2.9.0", "packages": {}, "content": "c"}


def stored(folder, **more):
    (folder / "point.json").write_text(json.dumps(FORMAT_1 | more))
    return saved_point.read(folder)


@pytest.mark.parametrize(
    ("sentence", "unused"),
    [
        (None, None),
        ("you went back from it", Unused.LEFT),
        ("torch did not work when it was tried", Unused.FAILED),
        ("its torch had a problem", Unused.SUSPECT),
    ],
)
def test_the_sentence_of_format_1_becomes_an_id_and_reads_the_same(tmp_path, sentence, unused):
    saved = stored(tmp_path, passed_over=sentence)
    assert (saved.point.unused, saved.point.passed_over) == (unused, sentence)
    saved.write()
    assert saved_point.read(tmp_path) == saved
    assert "passed_over" not in (tmp_path / "point.json").read_text()


def test_a_point_has_the_components_that_its_release_saved(tmp_path):
    assert [part.root.name for part in stored(tmp_path).components] == ["files"]
    assert [part.root.name for part in stored(tmp_path, others={}).components] == ["files", "others"]


def test_a_point_of_a_later_release_is_not_guessed_at(tmp_path):
    assert stored(tmp_path, format=saved_point.FORMAT + 1) is None
