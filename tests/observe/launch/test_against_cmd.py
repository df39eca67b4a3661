"""Generated launchers are run by cmd. What we read from them must agree with it, or be unknown."""

import os
import random
import re
import subprocess
import sys

import pytest

from tests.observe.launch.agreement import INHERITED, NAMES, Tally
from torchkeeper.knowledge.apps import by_id
from torchkeeper.observe.launch.scripts import script_reader
from torchkeeper.observe.launch.scripts.starts import Context

SEED, COUNT, LARGE_COUNT = 1, 165, 1100
# Left out, because Wine's cmd is not Microsoft's there:
# - Expanding a value that holds % or !. Wine expands the result again.
# - !NAME:~1,2!, which Wine lacks.
# - `a || b && c`, and editing an unset variable.
# Pipes, `start` and `cmd /c` start a process each, which takes too long; test_launch.py has them.
FORMS = {
    "N": [*NAMES, *NAMES, "GPU", NAMES[0].lower()],
    "W": ["0", "1", "-1", "2", "a:b", "x.y", "Abab"],
    "V": [
        *["<W>"] * 12,
        *["<W> <W>", "%<N>%", "%<N>%;<W>", "!TEXT!", "<W>!text!", "%1", "%~1", "%*", "%~dp0<W>", "%OUTSIDE%"],
        *["%TEXT:ab=<W>%", "%TEXT:*b=%", "%TEXT:~1,2%", "%TEXT:~-2%", "%TEXT:~0,-1%"],
    ],
    "SET": [
        *["set <N>=<V>", 'set "<N>=<V>"'] * 6,
        *["SET <N>=<V> ", "@set  <N>=<V>", "set <N>=", 'set "<N>="', 'set <N>="<W>"', "set /a <N>=1+2", "set <N> =<W>"],
        *["set /p <N>=<answer.txt", "set OPTIONS=<OPTION>", "set OPTIONS=%OPTIONS% <OPTION>"],
    ],
    "QUOTED": ['set "<N>=<V>"'],
    "TEST": [
        *['"%1"=="cpu"', 'not "%~1"==""', "exist flag", "not exist flag", "defined OUTSIDE", "defined <N>"],
        *["not defined <N>", '"%<N>%"=="<W>"', '/i "%<N>%" == "INHERITED"', '"%<N>%" neq "<W>"', "1 lss 2"],
    ],
    "BLOCK": ["<SET>", "<SET>\n<SET>", "rem note\n<QUOTED>"],
    "LINE": [
        *["<SET>"] * 12,
        *["<QUOTED> && <QUOTED>", "<QUOTED> & <QUOTED>", "set <N>=<W>&set <N>=<V>", 'set "LEFT=a & b"', "echo <SET>"],
        *["rem <SET>", ":: <SET>", "echo a ^& set <N>=<W>", "set <N>=<W>^\n<W>", "echo python main.py --cpu"],
        *["if <TEST> <SET>", "if <TEST> (\n<BLOCK>\n)", "if <TEST> (\n<BLOCK>\n) else (\n<BLOCK>\n)", "(\n<BLOCK>\n)"],
        *[
            "if <TEST> (<QUOTED>) else (<QUOTED>)",
            "for %%i in (1 2) do set <N>=%%i",
            "for %%i in (1 2) do (\n<BLOCK>\n)",
        ],
        *["setlocal", "setlocal EnableDelayedExpansion", "setlocal EnableDelayedExpansion", "endlocal"],
        *[
            "if <TEST> goto <LABEL>\n<SET>\n:<LABEL>",
            "goto <LABEL>\n<SET>\n:<LABEL>",
            "call :first",
            "call :second <W>",
        ],
        *["if <TEST> exit /b", "call set <N>=<W>", "call settings.bat", "call activate.bat", "if <TEST> <APP>"],
        *[
            "setlocal EnableDelayedExpansion\nset PLAIN=<W>\nset <N>=<W>!plain!",
            "setlocal EnableDelayedExpansion\n(set PLAIN=<W>\nset <N>=!PLAIN!%PLAIN%)",
        ],
        *["setlocal DisableDelayedExpansion", "setlocal\n<SET>\nendlocal & set <N>=%<N>%", "call set <N>=%%TEXT%%"],
        *[
            "set <N>=<W>^&rem",
            'set "<N>=<W>&rem"',
            'set "<N>=<W>" ignored',
            "if <TEST> <QUOTED> & <QUOTED>",
        ],
        *["set <N>=<W> && <QUOTED>", "<QUOTED> >nul", "set <N>=(<W>)", "if <TEST> if <TEST> <SET>", "set <N>=^<W>"],
        *[
            "set AGAIN=1\n:<LABEL>\n<SET>\nif defined AGAIN (\nset AGAIN=\n<SET>\ngoto <LABEL>\n)",
            "for %%i in (<N>) do set %%i=<W>",
        ],
        *["type flag && <QUOTED>", "type flag || <QUOTED>"],
    ],
    "OPTION": ["--lowvram", "--cpu", "--listen", "--fast", "--fast fp16_accumulation", "--use-cpu all", "--use-cpu sd"],
    "APP": ["call webui.bat", "call webui.bat <OPTION>", "call webui.bat <OPTION> %*", "call webui.bat %OPTIONS%"],
    "LAST": ["<APP>"] * 9 + ["set <N>=5%%\ncall webui.bat"],
    "ROUTINE": ["<SET>", "setlocal\n<SET>", "<SET>\nif <TEST> goto :eof\n<SET>", "setlocal\n<SET>\nendlocal"],
    "SCRIPT": [
        "set TEXT=xAbyabz\n<LINE>\n<LINE>\n<LINE>\n<LINE>\n<LINE>\n<LINE>\n<LAST>\n<LINE>\ngoto :eof\n"
        ":first\n<ROUTINE>\nexit /b\n:second\n<ROUTINE>\n"
    ],
}
RUNS = (("with", "cpu", "x"), ("without", "", ""))  # the folder, the argument, %OUTSIDE%


def generate(form, chance):
    form = form.replace("<LABEL>", f"label{chance.randrange(10**9)}")
    return re.sub(r"<([A-Z]+)>", lambda found: generate(chance.choice(FORMS[found[1]]), chance), form)


def run_all(texts, folder):
    """For each script, what the app got on each run that started it. One cmd runs all: processes start slowly."""
    # A batch file stands in for the app. `set NAME` prints a variable without expanding its value again.
    stand_in = "".join(f"set {name}\n" for name in NAMES)
    for place, *_ in RUNS:
        (folder / place).mkdir()
        (folder / place / "webui.bat").write_text(f"echo @app\n{stand_in}echo @arguments %*\n")
        (folder / place / "activate.bat").write_text("rem\n")
        (folder / place / "settings.bat").write_text(f"set {NAMES[0]}=called\n")
        (folder / place / "answer.txt").write_text("typed\n")
    (folder / "with/flag").touch()
    driver = ["@echo off"]
    for number, text in enumerate(texts):
        (folder / f"{number}.bat").write_text(text)
        for place, argument, outside in RUNS:
            driver += ["echo @run", "setlocal", f"cd {place}", f"set OUTSIDE={outside}"]
            driver += [f"call ..\\{number}.bat {argument}".strip(), "endlocal", f'cd "{folder}"']
    (folder / "driver.bat").write_text("\n".join(driver) + "\n")
    variables = {**INHERITED, "SYSTEMROOT": os.environ["SYSTEMROOT"], "PATHEXT": ".BAT"}
    command = [os.environ["COMSPEC"], "/d", "/v:off", "/c", "driver.bat"]
    done = subprocess.run(command, cwd=folder, env=variables, input=b"", capture_output=True, timeout=120)
    runs = [[] for _ in texts]
    for number, output in enumerate(done.stdout.decode("ascii", "replace").replace("\r", "").split("@run\n")[1:]):
        if found := re.search(r"@app\n(.*?)@arguments(.*?)\n", output, re.S):
            seen = {name.upper(): value for name, value in re.findall(r"(?m)^(\w+)=(.*)", found[1])}
            runs[number // len(RUNS)].append((seen, found[2].split()))
    return runs


@pytest.mark.skipif(sys.platform != "win32", reason="needs cmd")
def test_generated_scripts_are_read_as_cmd_runs_them_or_are_unknown(tmp_path, is_large):
    chance, tally = random.Random(SEED), Tally()
    texts = [generate("<SCRIPT>", chance) for _ in range(LARGE_COUNT if is_large else COUNT)]
    for text, runs in zip(texts, run_all(texts, tmp_path), strict=True):
        tally.add(text, script_reader.parse_batch(text, INHERITED, str(tmp_path), Context(by_id("a1111"))), runs)
    tally.check(scripts_run=len(texts) * 10 // 11, sure_share=0.55)
