import json
import os
import re
import shlex
import sys
import time
from types import SimpleNamespace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support.layouts import lay_out, touch
from torchkeeper import codec
from torchkeeper.model import Launch
from torchkeeper.observe.environments.locate import locate
from torchkeeper.observe.launch import launchers
from torchkeeper.observe.launch.scripts import script_reader
from torchkeeper.observe.launch.scripts.starts import Context

ANY_APP = Context()
# Short for variables that a check takes from the launcher.
WATCHED = {"A": "PYTHONPATH", "B": "OMP_NUM_THREADS", "C": "MKL_NUM_THREADS"}


def spelled_out(text):
    return re.sub(r"\b[ABC]\b(?!:\\)", lambda found: WATCHED[found[0]], text)


def values(script):
    return {name: value for name, (value, _) in script.variables.items()}


def shell(text):
    return script_reader.parse_shell(text, {"HOME": "/home/me"}, ANY_APP)


def batch(text):
    return script_reader.parse_batch(text, {}, "C:\\app", ANY_APP)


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
        ("export A=/x:$OTHER", {}),
        ("export A=/x${A:+:$A}", {"A": "/x"}),
        ("D=/opt\nexport A=${D}/lib:~", {"A": "/opt/lib:/home/me"}),
        ("export A=~/lib", {"A": "/home/me/lib"}),
        ("export A=$(rm -rf /)\nexport B=`date`\nexport C=$UNKNOWN", {}),
        ("if true; then export A=1; fi\nexport B=2", {"B": "2"}),
        ("if true\nthen\n  export A=1\nelse\n  export A=2\nfi", {}),
        ('case "$gpu" in\n *Navi*) export A=1 ;;\nesac\nexport B=2', {"B": "2"}),
        ("f() {\n  export A=1\n}\nexport B=2", {"B": "2"}),
        ("[ -d x ] && export A=1", {}),
        ("export A=1\nunset A", {"A": None}),
        ("A=1 python download_models.py\npython main.py", {}),
        ("export A=1\npython main.py\nunset A", {"A": "1"}),
        ("cat <<EOF\nexport A=1\nEOF\nexport B='$A'", {"B": "$A"}),
        ("if [ $# -gt 0 ]; then echo extra; fi\nexport A=0", {"A": "0"}),
        ("export A=1 B=1\n[ -d x ] && unset A\nread B", {}),
        ("export A=1\nsource .env\nexport B=2", {"B": "2"}),
        ('export A=1\neval "$(conda shell.bash hook)"\n. "$D/bin/activate"', {"A": "1"}),
        ("export A=1\nsudo python main.py", {}),
        ("export A=1\npython main.py\nif ( '", {"A": "1"}),
        ("export A=1\nif ( '\npython main.py", {}),
        ("A=1 python download.py\nB=2 uv run paint.py\nexport A=3", {"B": "2"}),
        ("export A=1 B=1\npython one.py\nB=2 python other.py", {"A": "1"}),
        ("A=1 nice -n 5 env B=2 comfy launch", {"A": "1", "B": "2"}),
        ("A=1 ./webui.sh --api", {"A": "1"}),
        ("export A=1\nmy-app\nunset A", {}),
    ],
)
def test_shell_scripts(text, expected):
    assert values(shell(spelled_out(text))) == {
        spelled_out(name): value and spelled_out(value) for name, value in expected.items()
    }


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("@echo off\nSET pythonpath=1 ", {"A": "1 "}),
        ('set "A=x & y"', {"A": "x & y"}),
        ("set A=1&& python main.py", {"A": "1"}),
        ("rem set A=1\n:: set B=1", {}),
        ("set A=1\nset A=", {"A": None}),
        ("set d=%~dp0lib\nset A=%d%;%A%", {"D": "C:\\app\\lib", "A": "C:\\app\\lib;"}),
        ("if defined X set A=1\nif exist y (\nset B=1\n) else (\nset B=2\n)\nset C=3", {"C": "3"}),
        ("set A=1\nif %1==cpu goto cpu\nset B=1\ngoto :eof\n:cpu\nset C=1", {"A": "1"}),
        ("set /p A=Which card?\nset B=%A%", {}),
        ("set A=0\nset A=%1", {}),
        ('set "A=0" && set "B_KEY=secret"', {"A": "0", "B_KEY": "secret"}),
        ("setlocal EnableDelayedExpansion\nset B=abcd\nset A=!B:~1,2!", {"A": "bc", "B": "abcd"}),
        ("set B=0\nset A=!B!", {"A": "!B!", "B": "0"}),
        ("setlocal EnableDelayedExpansion\nset B=0\nset A=!B!\npython main.py\nendlocal", {"A": "0", "B": "0"}),
        ("set A=1\npython download_models.py\nset A=2\n%PYTHON% main.py\nset A=3", {"A": "2"}),
        ("set A=1\necho x | set A=2\npython main.py | more\nset A=3", {"A": "1"}),
        ('set A=1\nstart "My app" /d x python main.py\nset A=2', {"A": "1"}),
        ("set A=1\nstart /i python main.py", {}),
        ('cmd /c "set A=1"\nstart cmd /k "set B=2&& python main.py"', {"B": "2"}),
        ("set A=1\ncall settings.bat\nset B=2\ncall venv\\Scripts\\activate\npython main.py", {"B": "2"}),
        ("set A=1\nfor /f %%a in (.env) do set %%a\npython main.py", {}),
        ("set A=1\nset /p B=?\ngoto %B%\n:cpu\nset A=2\n:gpu\nset C=3\npython main.py", {"C": "3"}),
        ("set A=1\ncall run_nvidia_gpu.bat\nset A=2", {"A": "1"}),
    ],
)
def test_batch_files(text, expected):
    assert values(batch(spelled_out(text))) == {
        spelled_out(name): value and spelled_out(value) for name, value in expected.items()
    }


pieces = st.sampled_from(
    ["export ", "set ", "A=", "$", "{", "}", "(", ")", "'", '"', "%", "\\", "\n", ";", "if ", "fi", "python -s", "\0"]
)


@given(st.lists(pieces | st.text(max_size=3), max_size=20).map("".join))
def test_no_script_breaks_the_parsers(text):
    for script in (shell(text), batch(text)):
        assert all(1 <= line <= len(text.splitlines()) for _, line in script.variables.values())
        assert not any("\0" in (value or "") for value in values(script).values())


@given(st.text(st.characters(categories=["L", "N", "P", "Zs"], exclude_characters="$`~"), min_size=1))
def test_a_quoted_value_comes_back_as_it_was(value):
    assert values(shell(f"export A={shlex.quote(value)}")) == {"A": value}


@pytest.mark.parametrize("option", ["--cpu", "--always-cpu", "--use-directml", "--use-zluda"])
def test_an_option_that_picks_the_device_is_read_from_either_kind_of_script(tmp_path, option):
    assert launched(tmp_path, {"webui-user.bat": f"set COMMANDLINE_ARGS=--api {option}"}).app_options == (
        "--api",
        option,
    )
    assert shell(f"python launch.py --api {option}").app_options == ("--api", option)


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ("--use-cpu all", ("--use-cpu",)),
        ("--use-cpu interrogate ALL --api", ("--use-cpu", "--api")),
        ("--use-cpu=all", ("--use-cpu",)),
        ("--use-cpu interrogate --medvram", ("--medvram",)),
        ("--use-cpu=sd", ()),
        ("--use-cpu esrgan --name all", ("--name",)),
    ],
)
def test_only_use_cpu_all_gives_up_the_card(tmp_path, arguments, expected):
    assert launched(tmp_path, {"webui-user.sh": f'export COMMANDLINE_ARGS="{arguments}"'}).app_options == expected
    assert batch(f"python launch.py {arguments}").app_options == expected
    for command, variables in ((arguments.split(), {}), ([], {"COMMANDLINE_ARGS": arguments})):
        process = SimpleNamespace(command=["python", "launch.py", *command], variables=variables.copy)
        assert launchers.of_process(process) == Launch(app_options=expected)


@pytest.mark.parametrize(
    ("text", "flags", "options"),
    [
        ("python -I download_models.py --cpu\npython -X utf8 -s main.py --lowvram", ("-s",), ("--lowvram",)),
        ("python main.py || python -s main.py --cpu", (), ()),
        ('if [ "$1" ]; then python -s main.py --cpu --novram; else python main.py --novram; fi', (), ("--novram",)),
        ('A=--lowvram\n[ -e x ] && A="$A --cpu"\npython main.py $A', (), ("--lowvram",)),
        ("python main.py --use-cpu $1 --fast $2", (), ()),
    ],
)
def test_flags_and_options_are_those_of_every_start_of_the_app(text, flags, options):
    script = shell(text)
    assert (script.flags, script.app_options) == (flags, options)


@pytest.mark.parametrize(
    "piece",
    [
        "(",
        "$(",
        '"${',
        "a=(",
        "a|",
        "\0",
        "^\n",
        "while a; do ",
        "f() { f; f; }; f\n",
        "a=x$a$a;",
        "call :a\n:a\n",
        "%a%",
    ],
)
def test_a_hostile_script_is_soon_given_up(piece):
    text, started = piece * (200_000 // len(piece)), time.process_time()
    assert shell(text).app_options == batch(text).app_options == ()
    assert time.process_time() - started < 20  # about 1 s; quadratic work would take minutes


def launched(tmp_path, files, start=None):
    """A venv in an app's folder, laid out for the system that the scripts are for."""
    is_windows = any(name.endswith(".bat") for name in files)
    prefix = lay_out(tmp_path / "app/venv", windows=is_windows)
    for name, text in files.items():
        (prefix.parent / name).write_text(text)
    return launchers.through_launcher(locate(prefix), start or Launch())


BUSY_SHELL_LAUNCHER = """#!/usr/bin/env bash
has() { [[ -n "${!1}" ]]; }
HERE=$(cd -- "$(dirname -- "${BASH_SOURCE[0]}")" && pwd)
cd "$HERE" || { echo "can't"; exit 1; }
{ conda deactivate && conda deactivate; } 2>/dev/null
export OMP_NUM_THREADS=4
case "$(uname -m)" in arm*) KIND=arm;; *) echo no && exit
esac
if has WSL && [[ "$@" == *"--wsl"* ]]; then export LD_LIBRARY_PATH=$(realpath lib):$LD_LIBRARY_PATH; fi
source "$HERE/venv/bin/activate" || exit 1
[[ -z "$RUN" ]] && RUN=python
if python "$HERE/setup/look.py"; then "${RUN}" $RUN_ARGS "$HERE/kohya_gui.py" "$@"; else exit 1; fi
"""
BUSY_BATCH_LAUNCHER = """@echo off
cd /D "%~dp0"
echo "%CD%"| findstr /C:"[!%&()^]" >nul && ( call :say "odd folder" && goto end )
(call conda deactivate && call conda deactivate) 2>nul
call .\\venv\\Scripts\\activate.bat || ( echo. && goto end )
set OMP_NUM_THREADS=4
if "%~1" equ "--wsl" set LD_LIBRARY_PATH=lib
python.exe .\\setup\\look.py
if %errorlevel% neq 0 exit /b %errorlevel%
if %errorlevel% equ 0 (
    REM one (or the other)
    IF /i "%comspec% /c %~0 " equ "%cmdcmdline:"=%" (
        cmd /k python.exe kohya_gui.py %*
    ) ELSE (
        call python kohya_gui.py %*
    )
)
goto end
:say
for %%M in (%*) do echo %%~M
exit /b
:end
pause
"""


@pytest.mark.parametrize(("name", "text"), [("gui.sh", BUSY_SHELL_LAUNCHER), ("gui.bat", BUSY_BATCH_LAUNCHER)])
def test_a_busy_launcher_keeps_its_plain_values_and_loses_the_doubtful_ones(tmp_path, name, text):
    inherited = {"MIOPEN_FIND_MODE": "2", "LD_LIBRARY_PATH": "/lib"}
    result = launched(tmp_path, {"kohya_gui.py": "", name: text}, Launch(inherited, dict.fromkeys(inherited, "here")))
    assert result.variables == {"MIOPEN_FIND_MODE": "2", "OMP_NUM_THREADS": "4"}
    assert result.sources.keys() == result.variables.keys()


def test_a_later_script_replaces_the_options_of_an_earlier_one(tmp_path):
    files = {
        "webui-user.bat": "set COMMANDLINE_ARGS=--lowvram --gradio-auth me:secret\ncall webui.bat",
        "webui.settings.bat": "set COMMANDLINE_ARGS=%COMMANDLINE_ARGS:low=med%",
    }
    assert launched(tmp_path, files) == Launch(app_options=("--medvram", "--gradio-auth"))


@pytest.mark.parametrize(
    ("before", "after", "expected"), [("export", ":", {}), (":", "export", {"OMP_NUM_THREADS": "1"})]
)
def test_activating_can_undo_what_the_launcher_has_set(tmp_path, before, after, expected):
    text = f"{before} OMP_NUM_THREADS=1\n. venv/bin/activate\n{after} OMP_NUM_THREADS=1\npython main.py"
    assert launched(tmp_path, {"run.sh": text, "venv/bin/activate": "export OMP_NUM_THREADS=2"}).variables == expected


@pytest.mark.skipif(sys.platform == "win32", reason="shell profiles")
def test_a_login_script_passes_on_its_values_and_its_doubts(home, tmp_path):
    (home / ".profile").write_text("export MKL_NUM_THREADS=1 PYTHONPATH=/a\n")
    (home / ".bashrc").write_text(
        '[ -z "$PS1" ] && return\nexport OMP_NUM_THREADS=2\neval "$(dircolors)"\n. ~/.aliases\npython ~/main.py\n'
        "[ -d /b ] && export PYTHONPATH=/b\n"
    )
    result = launched(tmp_path, {"run.sh": "PYTHONPATH=/c:$PYTHONPATH python main.py"}, launchers.of_user())
    assert {"MKL_NUM_THREADS": "1", "OMP_NUM_THREADS": "2"}.items() <= result.variables.items()
    assert "PYTHONPATH" not in result.variables


def test_an_unknown_library_path_still_leads_to_the_driver(tmp_path, monkeypatch):
    touch(tmp_path, "driver/libcuda.so.1")
    monkeypatch.setenv("LD_LIBRARY_PATH", str(tmp_path / "driver"))
    result = launched(tmp_path, {"run.sh": "LD_LIBRARY_PATH=$1 python main.py"}, launchers.of_caller())
    assert "LD_LIBRARY_PATH" not in result.variables
    assert launchers.child_variables(locate(tmp_path / "app/venv"), result)["LD_LIBRARY_PATH"] == str(
        tmp_path / "driver"
    )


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
    assert launchers.through_launcher(locate(prefix), Launch()) == expected


def test_stability_matrix_uses_its_settings_and_not_the_apps_scripts(tmp_path):
    prefix = lay_out(tmp_path / "Packages/webui/venv")
    (prefix.parent / "webui-user.bat").write_text("set OMP_NUM_THREADS=1")
    (tmp_path / "settings.json").write_text(json.dumps({"EnvironmentVariables": {"MIOPEN_FIND_MODE": 2}}))
    assert launchers.through_launcher(locate(prefix), Launch()).variables == {"MIOPEN_FIND_MODE": "2"}


def test_conda_gets_its_variables_and_library_path(tmp_path):
    prefix = lay_out(tmp_path / "env", "conda")
    (prefix / "conda-meta/state").write_text(json.dumps({"env_vars": {"OMP_NUM_THREADS": "4"}}))
    environment = locate(prefix)
    variables = launchers.child_variables(environment, launchers.through_launcher(environment, Launch()))
    assert variables["OMP_NUM_THREADS"] == "4"
    assert str(prefix / "Library" / "bin") in variables["PATH"].split(os.pathsep)


@pytest.mark.skipif(sys.platform == "win32", reason="shell profiles")
def test_the_services_own_variables_are_not_the_apps(home, tmp_path, monkeypatch):
    monkeypatch.setenv("CUDA_LAUNCH_BLOCKING", "1")
    monkeypatch.setenv("OMP_NUM_THREADS", "2")
    (home / ".bashrc").write_text("case $- in *i*) ;; *) return;; esac\nexport OMP_NUM_THREADS=2\n")
    variables = launchers.child_variables(locate(lay_out(tmp_path / "venv")), launchers.of_user())
    assert (variables.get("CUDA_LAUNCH_BLOCKING"), variables["OMP_NUM_THREADS"]) == (None, "2")
    sources = launchers.of_caller().sources
    assert (sources["CUDA_LAUNCH_BLOCKING"], sources["OMP_NUM_THREADS"]) == (
        "this terminal",
        f"{home / '.bashrc'}, line 2",
    )


def saved_as(tmp_path, text, encoding):
    """The variables that an app gets from a run.bat in that encoding."""
    prefix = lay_out(tmp_path / "app/venv")
    (prefix.parent / "run.bat").write_bytes(text.encode(encoding))
    return launchers.through_launcher(locate(prefix), Launch()).variables


@pytest.mark.parametrize(("page", "folder"), [("936", "绘世"), ("866", "Модели"), ("850", "für"), ("65001", "José")])
def test_a_batch_file_is_read_in_the_code_page_that_it_chooses(tmp_path, page, folder):
    text = f"@chcp {page} >nul\r\nset PYTHONPATH=D:\\{folder}\r\n"
    assert saved_as(tmp_path, text, f"cp{page}") == {"PYTHONPATH": f"D:\\{folder}"}


@pytest.mark.parametrize("encoding", ["oem" if sys.platform == "win32" else "utf-8", "utf-8-sig", "utf-16"])
def test_a_batch_file_that_chooses_none_is_in_the_consoles_unless_it_has_a_byte_order_mark(tmp_path, encoding):
    assert saved_as(tmp_path, "set PYTHONPATH=D:\\José\r\n", encoding) == {"PYTHONPATH": "D:\\José"}


def test_inherited_options_reach_the_launcher_and_their_password_goes_no_further(tmp_path, monkeypatch):
    monkeypatch.setenv("COMMANDLINE_ARGS", "--lowvram --gradio-auth me:secret")
    start = launchers.of_caller()
    extended = launched(tmp_path / "one", {"webui-user.bat": "set COMMANDLINE_ARGS=%COMMANDLINE_ARGS% --cpu"}, start)
    untouched = launched(tmp_path / "other", {"webui-user.bat": "call webui.bat"}, start)
    assert untouched.app_options == ("--lowvram", "--gradio-auth")
    assert extended.app_options == (*untouched.app_options, "--cpu")
    assert "secret" not in f"{start} {codec.dumps(extended)} {codec.dumps(untouched)}"
