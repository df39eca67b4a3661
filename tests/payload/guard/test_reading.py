"""The guard's reading of a command line."""

import pytest
from hypothesis import given
from hypothesis import strategies as st
from packaging.specifiers import SpecifierSet

from torchkeeper.payload.guard import commands


@pytest.mark.parametrize(
    ("line", "is_outright"),
    [
        ("install torch", False),
        ("install Torch>=2", False),
        ("install Torch>=2.10", True),
        ("install --only-final torch -U x", False),
        ("uv pip install --excludes torch -U x", False),
        ("install --pre torch", False),
        ("install -qU torch", True),
        ("install --force torch torchvision", True),
        ("install --upgrade-strategy eager torch", False),
        ("install -U torchsde torchvision", False),
        ("install -U -r torch", False),
        ("install -Urtorch", False),
        ("install -U x --no-binary torch", False),
        ("--log install install -U -- torch[opt]", True),
        (r"install C:\a\torch-2.9.0+cu128-cp311-cp311-win_amd64.whl", True),
        ("install https://host/whl/torch-2.9.0%2Bcu128-cp311-cp311-win_amd64.whl#sha256=0", True),
        ("install torch@https://host/latest", True),
        ("install torch_scatter-2.1-cp311-cp311-win_amd64.whl", False),
        ("install git+https://host/pytorch#egg=torch", True),
        ("uv pip install -P torch x", True),
        ("uv pip install --reinstall-package=torch x", True),
        ("uv -q pip install --index torch x -U", False),
    ],
)
def test_asking_outright(line, is_outright):
    tool, words = ("uv", line.split()[1:]) if line.startswith("uv ") else ("pip", line.split())
    assert ("torch" in commands.read(tool, words).asked_outright({"torch": "2.9.0+cpu"})) == is_outright


VERSIONS = st.lists(st.integers(0, 11), min_size=2, max_size=3).map(lambda parts: ".".join(map(str, parts)))
LIMITS = st.builds(str.format, st.sampled_from([">={}", "<={}", ">{}", "<{}", "~={}", "!={}", "=={}.*"]), VERSIONS)


@given(st.lists(LIMITS, min_size=1, max_size=3).map(",".join), VERSIONS)
def test_a_range_is_read_as_pip_reads_it(limits, version):
    asked = commands.read("pip", ["install", f"torch{limits}"]).asked_outright({"torch": f"{version}+cu128"})
    assert ("torch" not in asked) == SpecifierSet(limits).contains(f"{version}+cu128")


@pytest.mark.parametrize("line", ["pip show install", "pip help install", "uv tool install x", "uv sync", "pip"])
def test_other_commands_are_none_of_its_business(line):
    tool, *words = line.split()
    assert commands.read(tool, words) is None


@pytest.mark.parametrize(
    ("program", "tool"),
    [
        *(("pip", "pip"), ("-Impip", "pip"), (r"C:\a\Scripts\pip3.11.EXE", "pip"), ("/a/pip/__main__.py", "pip")),
        *(("uv", "uv"), ("/a/pipeline.py", None), ("/a/zip", None), ("/pip/setup.py", None), ("pipx", None)),
    ],
)
def test_which_installer(program, tool):
    assert commands.tool_of(program) == tool


PLACES = (
    *("--index-url=https://u:{}@host/simple", "-i https://{}@host", "--proxy u:{}@host:80", "-f https://host/?k={}"),
    *("git+https://u:{}@host/a.git@v1", "x@https://host/{}/x.zip", "https://u:{}@host", "-C key={}", "--unknown={}"),
    *("https://host/a-1-py3-none-any.whl?token={}", "-r https://u:a/{}@host/r.txt", "--extra-index https://host/{}/"),
)


@given(st.from_regex(r"S3cr[A-Za-z0-9_-]{4,20}", fullmatch=True), st.lists(st.sampled_from(PLACES), min_size=1))
def test_no_secret_is_left_in_a_command(secret, places):
    shown = commands.read("pip", ["install", "keep==1.0", *" ".join(places).replace("{}", secret).split()]).redacted()
    assert secret not in shown
    assert shown.startswith("pip install ")
    assert "keep==1.0" in shown or len(shown) == 500


@given(st.sampled_from(["pip", "uv"]), st.lists(st.text() | st.sampled_from(["pip", "install", "-r", "--", "-", "-U"])))
def test_any_words_can_be_read(tool, words):
    command = commands.read(tool, words)
    assert command is None or (words[command.after_verb - 1] == command.verb and command.redacted().isprintable())
