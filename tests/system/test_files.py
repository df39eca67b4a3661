import contextlib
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


COMMANDS = ["@echo off", "set CUDA_LAUNCH_BLOCKING=1", r".\python_embeded\python.exe -s ComfyUI\main.py", "pause"]
WESTERN = ["rem café", r"set PYTHONPATH=C:\Users\José Müller\lib", "rem “schön”, größer, 5 €", "rem ação, ñ, å"]
OTHERS = {"gbk": "rem 启动程序", "cp866": "rem Запуск", "shift_jis": "rem 起動します", "cp850": "rem für ì"}
LOG = ["\x1b[32m[INFO]\x1b[0m 100%|██████████| 20/20", "╭─ Traceback ─╮", "🚀 ready", "µs °C", "1." * 99]
UNICODE = ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"]


def scripts(lines):
    return st.lists(st.sampled_from(lines), min_size=1, max_size=12).map(lambda chosen: "\r\n".join(["a=1", *chosen]))


@given(scripts([*COMMANDS, *WESTERN, *OTHERS.values(), *LOG]), st.sampled_from(UNICODE))
def test_unicode_text_reads_as_it_was_written(text, encoding):
    assert files.decode_text(text.encode(encoding)) == text.replace("\r\n", "\n")


@given(scripts([*COMMANDS, *WESTERN]))
def test_windows_1252_reads_as_it_was_written(text):
    assert files.decode_text(text.encode("cp1252")) == text.replace("\r\n", "\n")


@given(scripts(COMMANDS), st.sampled_from(sorted(OTHERS)))
def test_a_comment_in_another_code_page_costs_no_command(text, encoding):
    read = files.decode_text(f"{OTHERS[encoding]}\r\n{text}".encode(encoding))
    assert read.split("\n")[1:] == text.split("\r\n")


@given(st.binary(max_size=200))
def test_any_bytes_give_text(raw):
    assert files.decode_text(b"set A=1\n" + raw).startswith("set A=1\n")


@pytest.mark.parametrize(
    "raw", [b"\xef\xbb\xbfset A=1\r\nrem caf\xe9", "set A=1\r\nrem café.".encode("utf-16")[:-1]], ids=["mixed", "cut"]
)
def test_a_damaged_file_with_a_bom_keeps_its_first_line(raw):
    assert files.decode_text(raw).startswith("set A=1\nrem café")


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


@given(scripts([*WESTERN, *LOG]), st.sampled_from([b"\xe9", b"\xe2\x96", b"\x81", b"\xf0\x9f"]))
def test_a_bad_byte_or_a_cut_costs_no_other_letter(text, bad):
    read = files.decode_text(text.encode() + bad + b"\n" + text.encode() + bad)
    assert read.count(text.replace("\r\n", "\n")) == 2
