import json
import os
import shlex
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support.layouts import lay_out, touch
from torchkeeper.environments import launch, scripts
from torchkeeper.environments.locate import locate
from torchkeeper.model import Launch


def values(script):
    return {name: value for name, (value, _) in script.variables.items()}


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("export A=1", {"A": "1"}),
        ("A=1", {}),
        ("A=1\nexport A", {"A": "1"}),
        ('export A="two words" B=2  # comment', {"A": "two words", "B": "2"}),
        ("#export A=1", {}),
        ("A=1 python main.py", {"A": "1"}),
        ("A=1 git pull", {}),
        ("cd app && A=1 \\\n  python main.py", {"A": "1"}),
        ("export A=/x:$A", {"A": "/x:"}),
        ("export A=/x${A:+:$A}", {"A": "/x:"}),
        ("D=/opt\nexport A=${D}/lib:~", {"A": "/opt/lib:~"}),
        ("export A=~/lib", {"A": "/home/me/lib"}),
        ("export A=$(rm -rf /)\nexport B=`date`\nexport C=$UNKNOWN", {}),
        ("if true; then export A=1; fi\nexport B=2", {"B": "2"}),
        ("if true\nthen\n  export A=1\nelse\n  export A=2\nfi", {}),
        ('case "$gpu" in\n *Navi*) export A=1 ;;\nesac\nexport B=2', {"B": "2"}),
        ("f() {\n  export A=1\n}\nexport B=2", {"B": "2"}),
        ("[ -d x ] && export A=1", {}),
        ("export A=1\nunset A", {"A": None}),
    ],
)
def test_shell_scripts(text, expected):
    assert values(scripts.parse_shell(text, {"HOME": "/home/me"})) == expected


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("@echo off\nSET a=1 ", {"A": "1"}),
        ('set "A=x & y"', {"A": "x & y"}),
        ("set A=1&& python main.py", {"A": "1"}),
        ("rem set A=1\n:: set B=1", {}),
        ("set A=1\nset A=", {"A": None}),
        ("set d=%~dp0lib\nset A=%d%;%A%", {"D": "C:\\app\\lib", "A": "C:\\app\\lib;"}),
        ("if defined X set A=1\nif exist y (\nset B=1\n) else (\nset B=2\n)\nset C=3", {"C": "3"}),
        ("set A=1\nif %1==cpu goto cpu\nset B=1\ngoto :eof\n:cpu\nset C=1", {"A": "1"}),
        ("set /p A=Which card?\nset B=%A%", {}),
    ],
)
def test_batch_files(text, expected):
    assert values(scripts.parse_batch(text, {}, "C:\\app")) == expected


pieces = st.sampled_from(
    ["export ", "set ", "A=", "$", "{", "}", "(", ")", "'", '"', "%", "\\", "\n", ";", "if ", "fi", "python -s", "\0"]
)


@given(st.lists(pieces | st.text(max_size=3), max_size=20).map("".join))
def test_no_script_breaks_the_parsers(text):
    for script in (scripts.parse_shell(text, {}), scripts.parse_batch(text, {}, ".")):
        assert all(1 <= line <= len(text.splitlines()) for _, line in script.variables.values())
        assert not any("\0" in (value or "") for value in values(script).values())


@given(st.text(st.characters(categories=["L", "N", "P", "Zs"], exclude_characters="$`~"), min_size=1))
def test_a_quoted_value_comes_back_as_it_was(value):
    assert values(scripts.parse_shell(f"export A={shlex.quote(value)}", {})) == {"A": value}


@pytest.mark.parametrize("option", ["--cpu", "--always-cpu", "--use-directml", "--use-zluda"])
def test_an_option_that_picks_the_device_is_read_from_either_kind_of_script(option):
    assert scripts.parse_batch(f"set COMMANDLINE_ARGS=--api {option}", {}, "C:").app_options == (option,)
    assert scripts.parse_shell(f"python launch.py --api {option}", {}).app_options == (option,)


def test_portable_comfyui_is_checked_as_its_gpu_script_starts_it(tmp_path):
    prefix = lay_out(tmp_path / "python_embeded", "embedded")
    touch(tmp_path, "ComfyUI/main.py")
    script = (
        "set CUDA_LAUNCH_BLOCKING=1\r\nset HF_TOKEN=secret\r\n.\\python_embeded\\python.exe -s ComfyUI\\main.py\r\n"
    )
    (tmp_path / "run_nvidia_gpu.bat").write_bytes(script.encode("utf-16"))
    (tmp_path / "run_cpu.bat").write_text(".\\python_embeded\\python.exe -s ComfyUI\\main.py --cpu")
    source = f"{tmp_path / 'run_nvidia_gpu.bat'}, line 1"
    expected = Launch({"CUDA_LAUNCH_BLOCKING": "1"}, {"CUDA_LAUNCH_BLOCKING": source}, ("-s",))
    assert launch.through_launcher(locate(prefix), Launch()) == expected


def test_stability_matrix_uses_its_settings_and_not_the_apps_scripts(tmp_path):
    prefix = lay_out(tmp_path / "Packages/webui/venv")
    (prefix.parent / "webui-user.bat").write_text("set OMP_NUM_THREADS=1")
    (tmp_path / "settings.json").write_text(json.dumps({"EnvironmentVariables": {"MIOPEN_FIND_MODE": 2}}))
    assert launch.through_launcher(locate(prefix), Launch()).variables == {"MIOPEN_FIND_MODE": "2"}


def test_conda_gets_its_variables_and_library_path(tmp_path):
    prefix = lay_out(tmp_path / "env", "conda")
    (prefix / "conda-meta/state").write_text(json.dumps({"env_vars": {"OMP_NUM_THREADS": "4"}}))
    environment = locate(prefix)
    variables = launch.child_variables(environment, launch.through_launcher(environment, Launch()))
    assert variables["OMP_NUM_THREADS"] == "4"
    assert str(prefix / "Library" / "bin") in variables["PATH"].split(os.pathsep)


@pytest.mark.skipif(sys.platform == "win32", reason="shell profiles")
def test_the_services_own_variables_are_not_the_apps(home, tmp_path, monkeypatch):
    monkeypatch.setenv("CUDA_LAUNCH_BLOCKING", "1")
    monkeypatch.setenv("OMP_NUM_THREADS", "2")
    (home / ".bashrc").write_text("case $- in *i*) ;; *) return;; esac\nexport OMP_NUM_THREADS=2\n")
    variables = launch.child_variables(locate(lay_out(tmp_path / "venv")), launch.of_user())
    assert (variables.get("CUDA_LAUNCH_BLOCKING"), variables["OMP_NUM_THREADS"]) == (None, "2")
    sources = launch.of_caller().sources
    assert (sources["CUDA_LAUNCH_BLOCKING"], sources["OMP_NUM_THREADS"]) == (
        "this terminal",
        f"{home / '.bashrc'}, line 2",
    )
