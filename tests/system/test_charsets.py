import pytest
from hypothesis import given
from hypothesis import strategies as st

from torchkeeper.system.charsets import decode_unlabelled

LOG = (
    'Traceback (most recent call last):\n  File "C:\\Users\\{}\\main.py", line 3\n'
    "ModuleNotFoundError: No module named 'torch'\n"
)
PROGRESS = "\x1b[32m[INFO]\x1b[0m 100%|██████████| 20/20 ╭─ 🚀 ─╮\n"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be"])
def test_unicode_reads_as_it_was_written(encoding):
    text = PROGRESS + LOG.format("José 绘世")
    assert decode_unlabelled(text.encode(encoding)) == text


@pytest.mark.parametrize(
    ("encoding", "name"),
    [("cp1252", "José Müller"), ("cp1252", "François"), ("cp1251", "Пользователь"), ("gbk", "启动程序")],
)
def test_a_path_survives_a_windows_code_page(encoding, name):
    assert decode_unlabelled(LOG.format(name).encode(encoding)) == LOG.format(name)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_a_cut_through_the_last_letter_costs_no_other(encoding):
    text = LOG.format("José")
    assert decode_unlabelled(f"{text}█".encode(encoding)[:-1]).startswith(text)


def test_an_accent_survives_at_the_end_of_a_long_log():
    text = LOG.format("me") * 5000 + LOG.format("José")
    assert decode_unlabelled(text.encode()).endswith(LOG.format("José"))


@given(st.binary(max_size=20), st.sampled_from(["", PROGRESS]))
def test_plain_lines_survive_any_stray_bytes(noise, progress):
    text = LOG.format("me")
    assert decode_unlabelled(f"{text}{progress}".encode() + noise + f"\n{text}".encode()).count(text) == 2


def test_every_kind_of_line_end_is_one():
    assert decode_unlabelled(b"a\r\n10%\r20%\n") == "a\n10%\n20%\n"


def test_a_byte_order_mark_settles_it_even_with_a_stray_byte():
    text = PROGRESS + LOG.format("José")
    assert decode_unlabelled(text.encode("utf-8-sig") + b"caf\xe9\n").startswith(text)
