import contextlib
import locale
import sys
from types import SimpleNamespace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from torchkeeper.system import files, writing


@pytest.mark.parametrize(
    ("long", "usual"),
    [(r"\\?\C:\app", r"C:\app"), (r"\\?\UNC\nas\share\app", r"\\nas\share\app"), ("/home/a b", "/home/a b")],
)
def test_a_long_windows_path_is_shown_in_its_usual_form(long, usual):
    assert files.ordinary(long) == usual


VALUE = r"set PYTHONPATH=C:\Users\José Müller\绘世"


def read_back(tmp_path, raw):
    (tmp_path / "saved").write_bytes(raw)
    return files.read_text(tmp_path / "saved")


@pytest.mark.parametrize("mark", ["", "\ufeff"])
def test_a_value_survives_utf_8(tmp_path, mark):
    assert read_back(tmp_path, f"{mark}{VALUE}\r\npause\r\n".encode()) == f"{VALUE}\npause\n"


@pytest.mark.parametrize("encoding", ["utf-16-le", "utf-16-be"])
def test_a_value_survives_utf_16_even_if_the_file_is_cut(tmp_path, encoding):
    raw = f"\ufeff{VALUE}\r\npause".encode(encoding)
    assert read_back(tmp_path, raw) == f"{VALUE}\npause"
    assert read_back(tmp_path, raw[:-1]).startswith(f"{VALUE}\npaus")


@given(st.binary(max_size=200), st.sampled_from(["", "\ufeff"]))
def test_a_value_survives_any_bytes_on_other_lines(noise, mark):
    line = f"{VALUE}\n".encode()
    text = files.decode_text(mark.encode() + line + noise + b"\n" + line + noise, "utf-8")
    assert text.split("\n").count(VALUE) == 2


def test_a_value_survives_in_a_programs_output():
    assert files.decode_text("C:\\José\r\n".encode(locale.getpreferredencoding())) == "C:\\José\n"


@pytest.mark.skipif(sys.platform != "win32", reason="only Windows refuses to rename a file that is open")
@pytest.mark.parametrize(("held_s", "how", "succeeds"), [(10, (), True), (40, (True,), True), (40, (), False)])
def test_a_rename_waits_for_a_virus_scanner_and_longer_on_the_way_back(tmp_path, monkeypatch, held_s, how, succeeds):
    def sleep(seconds):
        slept.append(seconds)
        if sum(slept) >= held_s:
            scanner.close()

    slept = []
    monkeypatch.setattr(writing, "time", SimpleNamespace(sleep=sleep))
    with (tmp_path / "cudnn.dll").open("w") as scanner, contextlib.suppress(PermissionError):
        writing.rename(tmp_path / "cudnn.dll", tmp_path / "moved.dll", *how)
    assert (tmp_path / "moved.dll").exists() == succeeds
