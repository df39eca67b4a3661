"""Each row of the table in docs/guard.md, with an old pip, the current one and uv."""

import itertools
import sys
from typing import NamedTuple

import pytest

from tests.support import installers, wheels
from tests.support.environments import PIP_RUNNER, embedded_python

KEPT, STOPPED = "2.9.0+cpu", "stopped"


class Row(NamedTuple):
    words: str
    guarded: str  # the torch that is there afterwards, or STOPPED
    unguarded: str | tuple[str, str]  # with pip, and with uv
    file: str = ""
    gets: str = ""  # what else is installed
    says: str = ""
    start: str = "module"


ROWS = {
    "any-torch": Row("easy", KEPT, KEPT, gets="easy 1.0"),
    "needs-newer": Row("needy", STOPPED, "2.10.0", says="needy wants torch>=2.10."),
    "quiet": Row("-q needy", STOPPED, "2.10.0", says="needy wants torch>=2.10."),
    "older-fits": Row("flexible", KEPT, "2.10.0", gets="flexible 1.0"),
    "older-fits-U": Row("-U flexible", KEPT, "2.10.0", gets="flexible 1.0"),
    "any-torch-U": Row("-U easy", KEPT, (KEPT, "2.10.0"), gets="easy 1.0"),
    "reinstall": Row("--force-reinstall easy", STOPPED, "2.10.0", says="Add --no-deps"),
    "reinstall-file": Row("--force-reinstall -r list.txt", STOPPED, "2.10.0", "torch", says="install torch anew"),
    "bare-file": Row("-r list.txt", KEPT, KEPT, "torch"),
    "bare-file-U": Row("-U -r list.txt", KEPT, "2.10.0", "torch"),
    "pinned-file": Row("-r list.txt", STOPPED, "2.10.0", "torch==2.10.0", says="file wants torch==2.10.0."),
    "torch-U": Row("-U torch", "2.10.0", "2.10.0"),
    "torch-version": Row("torch==2.8.0", "2.8.0", "2.8.0"),
    "torch-wheel": Row("WHEEL", "2.8.0", "2.8.0"),
    "bare-name": Row("torch needy", STOPPED, "2.10.0", says="needy wants torch>=2.10."),
    "no-deps": Row("-U -I --no-deps misfit", KEPT, KEPT, gets="misfit 1.0"),
    "script": Row("needy", STOPPED, "2.10.0", start="script"),
    "python-s": Row("needy", STOPPED, "2.10.0", start="-s"),
    "python-I": Row("needy", STOPPED, "2.10.0", start="-I"),
    "isolated": Row("--isolated needy", STOPPED, "2.10.0"),
    "from-outside": Row("needy", STOPPED, "2.10.0", start="runner"),
    "no-import-site": Row("needy", "2.10.0", "2.10.0", start="no-site"),
    "unseen": Row("needy", "2.10.0", "2.10.0", start="unseen"),
}
# Starting pip takes seconds under Wine. There these run by default, and all with --large.
UNDER_WINE = {("needs-newer", "uv"), ("script", "pip"), ("torch-wheel", "pip")}

# With the old pip a sample runs by default, and all with --large.
WITH_OLD_PIP = {"needs-newer", "older-fits-U", "reinstall", "pinned-file", "script", "from-outside"}
KINDS = ("venv", "embedded") if wheels.WINDOWS else ("venv",)


def cases():
    for kind, row, name in itertools.product(KINDS, ROWS, installers.NAMES):
        if name == "uv" and ROWS[row].start in ("script", "runner"):  # for uv both are the bare command: "unseen"
            continue
        if ROWS[row].start == "no-site" and kind != "embedded":
            continue
        marks = []
        if kind == "embedded" and (row, name) in UNDER_WINE:
            marks.append(pytest.mark.wine)
        if name == "old-pip" and row not in WITH_OLD_PIP:
            marks.append(pytest.mark.large)
        yield pytest.param(ROWS[row], name, kind, id=f"{row}-{name}-{kind}", marks=marks)


def run(row, installer):
    venv, is_uv = installer.venv, installer.name == "uv"
    (venv.prefix.parent / "list.txt").write_text(row.file)
    wheel = next(installer.offer.glob("torch-2.8*"))
    only_pips = ("-I", "--isolated") if is_uv else ()
    words = [wheel if word == "WHEEL" else word for word in row.words.split() if word not in only_pips]
    arguments = installer.arguments(*words)
    if row.start == "script":
        entry = "pip = pip._internal.cli.main:main"
        script = venv.python.with_name("pip.exe" if wheels.WINDOWS else "pip")
        if not script.exists():
            venv.install(wheels.wheel(venv.prefix.parent, "starter", "1", scripts=entry))
        return lambda: installer.run(script, *arguments)
    if row.start == "runner":
        runner = installer.folder / "pip" / PIP_RUNNER.name
        return lambda: installer.run(sys.executable, runner, "--python", venv.python, *arguments)
    if row.start == "unseen" and is_uv:
        return lambda: installer.run(*installer.folder.glob("bin/uv*"), "pip", *arguments, "--python", venv.python)
    if row.start == "unseen":
        code = f"from pip._internal.cli.main import main; raise SystemExit(main({arguments!a}))"
        return lambda: installer.run(venv.python, "-c", code)
    if row.start == "no-site":
        embedded_python(venv.prefix, imports_site=False, more_paths=[installer.folder])
    flags = [row.start] if row.start.startswith("-") else []
    return lambda: installer.install(*words, flags=flags)


@pytest.fixture
def environment(make_venv, tagged_torch, tmp_path):
    def make(kind):
        if kind == "venv":
            return make_venv("app/venv", tagged_torch)
        return embedded_python(tmp_path / "mes é" / "app" / "python_embeded").install(tagged_torch)

    return make


@pytest.mark.parametrize(("row", "name", "kind"), list(cases()))
def test_with_the_guard(row, name, kind, environment, equip):
    installer = equip(installers.guard_on(environment(kind)), name)
    go = run(row, installer)
    before, ran = installer.venv.snapshot(), go()
    assert ran.status == (row.guarded == STOPPED), ran.text
    assert ("torchkeeper's guard stopped this install, to keep torch 2.9.0+cpu" in ran.err) == bool(ran.status)
    if ran.status:
        assert row.says in ran.err
        assert installer.venv.snapshot() == before
        return
    assert installer.version("torch") == row.guarded
    if row.gets:
        assert installer.version(row.gets.split()[0]) == row.gets.split()[1]


@pytest.mark.large
@pytest.mark.parametrize(("row", "name", "kind"), [case for case in cases() if not wheels.WINDOWS])
def test_without_it(row, name, kind, environment, equip):
    installer = equip(environment(kind), name)
    ran = run(row, installer)()
    assert ran.status == 0, ran.text
    expected = row.unguarded if isinstance(row.unguarded, str) else row.unguarded[name == "uv"]
    assert installer.version("torch") == expected
