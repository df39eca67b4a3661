import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from torchkeeper.errors import BadInput
from torchkeeper.store import settings
from torchkeeper.store.settings import Settings
from torchkeeper.system import paths


def test_the_file_is_created_with_every_default_as_a_comment():
    paths.settings_file().unlink()
    assert settings.load() == (Settings(), None)
    uncommented = re.sub(r"(?m)^# (\w+ = )", r"\1", paths.settings_file().read_text())
    assert settings.tomllib.loads(uncommented) == {"format": 1, **vars(Settings())}


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_it_is_read_as_notepad_saves_it(encoding):
    paths.settings_file().write_bytes("# café\r\nrecheck_days = 3\r\n".encode(encoding))
    assert settings.load() == (Settings(recheck_days=3), None)


@pytest.mark.parametrize(
    ("line", "mistake"),
    [
        ("scan = yes", "Invalid value"),
        ("scna = true", "no setting called scna"),
        ("scan = 1", "true or false"),
        ("history_checks = 2.5", "whole number"),
        ("probe_timeout_s = nan", "must be a number"),
        ('torch_index = "unclosed', "string"),
        ("format = 2", "newer torchkeeper"),
    ],
)
def test_a_mistake_names_its_line_and_the_last_good_settings_stay(line, mistake):
    paths.settings_file().write_text("recheck_days = 3\n")
    settings.load()
    paths.settings_file().write_text(f"# scan\n\n{line}")
    values, said = settings.load()
    assert values == Settings(recheck_days=3)
    assert re.search(f"line 3: .*{mistake}", said)


@given(
    st.lists(st.sampled_from(["scan", "format", " = ", "true", "1", "[", "]", '"', "\n", ".", "{}"]), max_size=9).map(
        "".join
    )
)
def test_any_text_gives_settings_or_a_line_number(text):
    try:
        assert isinstance(settings.parse(text), Settings)
    except ValueError as error:
        assert re.match(r"line \d+: ", str(error))


def test_saving_keeps_the_files_comments_and_other_values():
    paths.settings_file().write_text("# mine\nscan = false  # for now\nrecheck_days = 3\n", encoding="utf-16")
    settings.save({"recheck_days": " 1.5 ", "torch_index": 'https://é.invalid/"x"', "read_runs": "false"})
    wanted = settings.Settings(scan=False, recheck_days=1.5, torch_index='https://é.invalid/"x"', read_runs=False)
    assert settings.load() == (wanted, None)
    assert "# for now" in paths.settings_file().read_text(encoding="utf-8")


@pytest.mark.parametrize(
    "texts",
    [
        {"history_checks": "2.5"},
        {"recheck_days": "NaN"},
        {"scan": "1"},
        {"format": "2"},
        {"amd_index": "a://REDACTED@b"},
    ],
)
def test_a_value_that_cannot_be_saves_nothing(texts):
    before = paths.settings_file().read_bytes()
    with pytest.raises(BadInput):
        settings.save({"read_runs": "false", **texts})
    assert paths.settings_file().read_bytes() == before


def test_saving_over_a_mistake_keeps_that_file_and_the_last_good_values():
    settings.load()
    paths.settings_file().write_text("scan = maybe")
    settings.save({"recheck_days": "2"})
    saved, mistake = settings.load()
    assert (saved.scan, saved.recheck_days, mistake) == (False, 2, None)
    assert [path.read_text() for path in paths.home().glob("settings.toml.corrupt-*")] == ["scan = maybe"]


def test_saving_over_a_mistake_never_writes_a_blanked_password():
    paths.settings_file().write_text('torch_index = "https://me:hunter2@mirror.invalid"')
    settings.load()
    paths.settings_file().write_text("scan = maybe")
    with pytest.raises(BadInput, match="address again"):
        settings.save({"recheck_days": "2"})
    assert paths.settings_file().read_text() == "scan = maybe"
