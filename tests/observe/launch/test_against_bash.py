"""Generated launchers are run by bash. What we read from them must agree with it, or be unknown."""

import random
import re
import shutil
import subprocess
import sys

import pytest

from tests.observe.launch.agreement import COMFYUI, INHERITED, NAMES, Tally
from torchkeeper.observe.launch.scripts import script_reader

SEED, COUNT, LARGE_COUNT = 1, 165, 1100
# Each <KIND> becomes one of its forms. The scripts run nothing but builtins, cat, env, bash and the stand-in.
FORMS = {
    "N": [*NAMES, *NAMES, "GPU"],
    "W": ["0", "1", "-1", "2", "a:b", "x.y", "0,1"],
    "V": [
        *["<W>"] * 22,
        *[
            '"<W> <W>"',
            "'<W> $<N>'",
            "''",
            "",
            r"\$<N>",
            r"<W>\ <W>",
            r'"\"<W>\q\$"',
            "<W>#<W>",
            "<W>\\\n<W>",
            "$'<W>'",
        ],
        *["$<N>", '"${<N>}/<W>"', "${<N>:-<W>}", '"${<N>-<W>}"', "<W>${<N>:+:$<N>}", "${<N>+<W>}", "${<N>:=<W>}"],
        *['"${<N>:-"<W> $<N>"}"', "~/<W>", "<W>:~", '"~"', "<W>~", "{<W>,<W>}", "*", "<W>$", '"$HOME"', "$1", '"$#"'],
        *["$(echo <W>)", "`echo <W>`", "$((1 + 2))", "${<N>%1}", "${#<N>}", r"$'\x31'", "$OUTSIDE", '"$(echo ")")"'],
        *["${1:-<W>}", "$((<N> = 5))", "$(case a in a) echo <W>;; esac)", "\"${<N>:-'<W>'}\"", "'a\nexport <N>=3'"],
    ],
    "SET": [
        *["export <N>=<V>"] * 14,
        *["<N>=<V>", "<N>=<V> <N>=<V>", "export <N>", "<N>=<V>; export <N>", "export <N>=<V> <N>=<V>", "unset <N>"] * 2,
        *['export "<N>=<W>"', "<N>+=<V>", "export <N>+=<V>", "declare -x <N>=<V>", "declare <N>=<V>", "export -n <N>"],
        *["unset -v <N> <N>", "unset -f <N>", "set -a", "set +a", "set -o allexport", "typeset +x <N>", ": <V>"],
        *[
            "read -r <N> <<< <W>",
            "printf -v <N> <W>",
            "eval 'export <N>=<W>'",
            "command export <N>=<W>",
            "local <N>=<V>",
        ],
        *["export <N>=<V> >/dev/null", "export \\\n <N>=<V>", "\\export <N>=<W>", "OPTIONS='<OPTION> <OPTION>'"],
        *['OPTIONS="$OPTIONS <OPTION>"', "<RARE>", "<RARE>"],
    ],
    "RARE": [
        *['eval "$(echo export <N>=<W>)"', "export $(echo <N>=<W>)", ". ./settings.sh", "((<N> = 7))", "let <N>=8"],
        *["<N>=(1 2)", "declare -i <N>=1+1", "readonly <N>=<W>", "declare -n GPU=<N>", "declare -gx <N>=<W>", "IFS=-"],
        *["getopts a <N> -a", "GPU=<N>; export $GPU=<W>", "set -e", "shift", "<N>=<W> eval 'export <N>=<W>'"],
    ],
    "OTHER": [
        *["<N>=<V> python download_models.py --cpu", "<N>=<V> true", "<N>=<W> python -m pip install x", "echo $# ${#}"],
        *["echo export <N>=<W>", "echo 'fi; done' \"}\" esac", "echo python main.py --cpu", ": # ; export <N>=<W>\n:"],
        *["cat <<EOF\nexport <N>=<W>\n EOF\nEOFX\nit's\nEOF\n:", "cat <<-'E F'; <SET1>\n\tunset <N> $(\n\tE F\n:"],
        *[": <<A <<B\nB\nA\nexport <N>=<W>\nB\n:", "( <LIST> )", "<SET> | cat", "{ <SET> & }", ": $( <SET> )", "cd ."],
        *["python -c 'main.py'", "bash -c 'export <N>=<W>'", ": <<E\n${<N>:=<W>}\nE\n:", "source venv/bin/activate"],
    ],
    "SET1": ["export <N>=<W>"],
    "TEST": [
        *["[ $# -gt 0 ]", '[ "$1" = cpu ]', "[ -e flag ]", "[[ ! -e flag ]]", '[ -n "$OUTSIDE" ]', "true", "false"],
        *['[ -z "$<N>" ]', "[ -n $<N> ]", "[[ $<N> == <W> ]]", "[[ $<N> != i* ]]", 'test "$<N>" != <W>', "! <TEST>"],
        *['[[ $<N> = "i*" ]]', "[[ -n $<N> && $1 =~ ^(c|g)pu$ ]]", '[ ! "${<N>+x}" ]', "(( $# ))", "<SET>", "<CALL>"],
    ],
    "CALL": ["first", "second <W>", "<N>=<W> first"],
    "JUMP": ["break", "continue", "break 2", "return", "return 1", "exit", "exit 1"],
    "COMPOUND": [
        *["if <TEST>; then <LIST>; fi", "if <TEST>\nthen\n<LIST>\nelif <TEST>; then <LIST>\nelse\n<LIST>\nfi"],
        *[
            "<TEST> && <SET>",
            "<TEST> || <SET>",
            "<TEST> && <SET> ||\n<SET>",
            "<TEST> || { <LIST>; }",
            "{ <LIST>; } 2>&1",
        ],
        *["for i in 1 2; do <LIST>; done", 'for <N> in "$@"\ndo <LIST>; <TEST> && <JUMP>; <SET>; done', "<CALL>"],
        *["while read -r line; do <LIST>; done <<< $1", "until <TEST>; do <SET>; break; done", "<TEST> && <JUMP>"],
        *[
            'case "$1" in\ncpu|x) <LIST>;;\n(gpu) <SET>;&\n*) <SET>\nesac',
            "case $<N> in 0) <SET>;;& i*|'') <SET>;; esac",
        ],
        *["if <TEST>; then <APP>; fi", "for ((i = 0; i < 2; i++)) { <SET>; }", "<CALL>"],
    ],
    "ANY": ["<SET>"] * 6 + ["<OTHER>"] * 2 + ["<COMPOUND>"] * 2,
    "LIST": ["<ANY>", "<ANY>", "<ANY>; <ANY>", "<ANY>\n<ANY>"],
    # Functions call nothing, so that none can recurse.
    "BODY": ["<SET>", "local <N>=<V>; <SET>", "<SET>; [ -e flag ] && return; <SET>", "unset <N>; <APP>"],
    "OPTION": ["--lowvram", "--cpu", "--listen", "--fast", "--fast fp16_accumulation", "--use-cpu all", "--use-cpu sd"],
    "MAIN": ["main.py", "main.py <OPTION>", '-s ./main.py <OPTION> "$@"', "main.py $OPTIONS", "main.py \\\n <OPTION>"],
    "APP": [
        *["python <MAIN>"] * 5,
        *["<N>=<V> python <MAIN>", "<N>=<V> <N>=<V> python <MAIN>", "exec python <MAIN>", "cd . && python <MAIN>"],
        *["env <N>=<V> python <MAIN>", "env -u <N> <N>=<W> python <MAIN>", 'env -i PATH="$PATH" python <MAIN>'],
        *["python <MAIN> 2>&1 | cat", "( <SET>; python <MAIN> )", "{ python <MAIN> & wait; }", "${PY:-python} <MAIN>"],
        *["bash -c '<N>=<W> python main.py'", "while true; do python <MAIN>; <SET>; break; done", "time python <MAIN>"],
    ],
    "SCRIPT": ["first() { <BODY>; }\nfunction second {\n<BODY>\n}\n<LIST>\n<SET>\n<LIST>\n<LIST>\n<APP>\n<LIST>\n"],
}
RUNS = (("with", "cpu", "x"), ("without", "", ""), ("without", "gpu", ""))  # the folder, the argument, $OUTSIDE


def generate(form, chance):
    return re.sub(r"<([A-Z]+1?)>", lambda found: generate(chance.choice(FORMS[found[1]]), chance), form)


def run_all(texts, folder):
    """For each script, what the app got on each run that started it."""
    for name in ("bin", "with/venv/bin", "without/venv/bin"):
        (folder / name).mkdir(parents=True)
    (folder / "with/flag").touch()
    for place in ("with", "without"):
        (folder / place / "venv/bin/activate").touch()
        (folder / place / "settings.sh").write_text(f"export {NAMES[0]}=sourced\n")
    fields = " ".join(f'"${{{name}+=}}${name}"' for name in NAMES)
    stand_in = f'#!/bin/sh\ncase "$*" in -c*) ;; *main.py*) printf "%s\\037" {fields} "$@" "\x1e" >&9;; esac\n'
    (folder / "bin/python").write_text(stand_in)
    (folder / "bin/python").chmod(0o755)
    for program in ("bash", "cat", "env"):
        (folder / "bin" / program).symlink_to(shutil.which(program))
    driver = ["exec 9>seen"]
    for number, text in enumerate(texts):
        (folder / f"{number}.sh").write_text(text)
        for place, argument, outside in (RUNS[0], RUNS[1 + number % 2]):
            driver.append(f"printf '\\035' >&9; cd {place}; OUTSIDE={outside} bash ../{number}.sh {argument}; cd ..")
    (folder / "driver.sh").write_text("\n".join(driver))
    variables = {**INHERITED, "HOME": str(folder), "PATH": str(folder / "bin")}
    quiet = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.DEVNULL)
    subprocess.run([folder / "bin/bash", "driver.sh"], cwd=folder, env=variables, check=True, timeout=300, **quiet)
    runs = [[] for _ in texts]
    for number, output in enumerate((folder / "seen").read_text().split("\x1d")[1:]):
        if fields := output.partition("\x1e")[0].split("\x1f")[:-1]:
            seen = {name: field[1:] for name, field in zip(NAMES, fields, strict=False) if field}
            runs[number // 2].append((seen, fields[len(NAMES) :]))
    return runs


@pytest.mark.skipif(sys.platform == "win32", reason="needs bash")
def test_generated_scripts_are_read_as_bash_runs_them_or_are_unknown(tmp_path, is_large):
    chance, tally = random.Random(SEED), Tally()
    texts = [generate("<SCRIPT>", chance) for _ in range(LARGE_COUNT if is_large else COUNT)]
    for text, runs in zip(texts, run_all(texts, tmp_path), strict=True):
        tally.add(text, script_reader.parse_shell(text, {**INHERITED, "HOME": str(tmp_path)}, COMFYUI), runs)
    tally.check(scripts_run=len(texts) * 10 // 11, sure_share=0.6)
