"""Launch flags, as a real Python hands them to an app's entry script."""

import json
import os
import shutil
import subprocess

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support import wheels
from tests.support.environments import Venv, embedded_python
from tests.support.running import cli
from tests.support.small_app import OPTIONS
from torchkeeper import api
from torchkeeper.payload import launch_flags

MAIN = """
import json, os, subprocess, sys
exec(open(os.path.join(os.path.dirname(__file__), "comfy/cli_args.py")).read())
parser.parse_args()
if os.environ.pop("RESTART", None):
    sys.exit(subprocess.call([sys.executable, *sys.argv]))
print(json.dumps(sys.argv[1:]))
"""


class App:
    def __init__(self, folder, venv):
        self.folder, self.venv = folder, venv
        (folder / "comfy").mkdir(parents=True)
        (folder / "main.py").write_text(MAIN)
        self.declare(OPTIONS)

    def __fspath__(self):
        return os.fspath(self.venv)

    def declare(self, options):
        (self.folder / "comfy/cli_args.py").write_text(options)

    def set(self, *words, expect=0):
        return cli("flags", self, *words, "--yes", expect=expect)

    def run(self, command, cwd=None, **variables):
        variables = {**os.environ, "PYTHONIOENCODING": "utf-8", **variables}
        done = subprocess.run(command, cwd=cwd or self.folder, env=variables, capture_output=True, encoding="utf-8")
        assert done.returncode == 0, done.stderr
        self.said = done.stderr.splitlines()
        return json.loads(done.stdout)

    def gets(self, *own, **variables):
        return self.run([self.venv.python, "main.py", *own], **variables)


@pytest.fixture
def app(cpu_venv):
    return App(cpu_venv.prefix.parent, cpu_venv)


@pytest.mark.wine
def test_they_reach_the_app_under_a_launcher_and_through_a_restart_and_undo_takes_them_back(app):
    app.set("--add=--reserve-vram 2", "--add=--cache-none", "--remove=--cpu")
    if wheels.WINDOWS:
        (app.folder / "run.bat").write_text("@venv\\Scripts\\python.exe -s main.py --cpu --port 1 %*\n")
        launcher = ["cmd", "/c", "run.bat"]
    else:
        (app.folder / "run.sh").write_text('. venv/bin/activate\nexec python -s ./main.py --cpu --port 1 "$@"\n')
        launcher = ["sh", "run.sh"]
    for variables in ({}, {"RESTART": "1"}):
        assert app.run(launcher, **variables) == ["--port", "1", "--reserve-vram", "2", "--cache-none"]
        assert set(app.said) == {"torchkeeper added --reserve-vram 2 --cache-none; ignored --cpu"}
    cli("undo", app, "--yes", expect=0)
    assert (app.run(launcher), app.said) == (["--cpu", "--port", "1"], [])


@pytest.mark.wine
@pytest.mark.skipif(not wheels.WINDOWS, reason="the portable Python is Windows'")
def test_they_reach_a_portable_install_also_after_it_is_moved(tmp_path, wheel_folder):
    venv = embedded_python(tmp_path / "mes é/python_embeded").install(wheels.torch(wheel_folder))
    app = App(tmp_path / "mes é/ComfyUI", venv)
    app.set("--add=--cache-none")
    moved = shutil.move(tmp_path / "mes é", tmp_path / "moved")
    assert app.run([moved / "python_embeded/python.exe", "-s", "ComfyUI\\main.py"], moved) == ["--cache-none"]


def test_no_other_script_gets_them(app, tmp_path):
    app.set("--add=--cache-none")
    other = App(tmp_path / "other", Venv(app.venv.prefix, create=False))
    shutil.copy(app.folder / "main.py", app.folder / "tool.py")
    assert (other.gets(), other.said) == ([], [])
    assert app.run([app.venv.python, "tool.py"]) == []


@pytest.mark.parametrize("own", [["--reserve-vram", "5"], ["--reserve-vram=5"], ["--reserve", "5"]])
def test_they_yield_to_the_users_own_and_to_its_rivals(app, own):
    app.set("--add=--reserve-vram 2", "--add=--cache-none")
    assert app.gets(*own, "--cache-classic") == [*own, "--cache-classic"]
    assert "left out --cache-none, as the app is started with --cache-classic" in app.said[0]


def test_one_that_an_update_removes_is_dropped_and_the_app_starts(app):
    app.set("--add=--cache-none", "--add=--fast autotune")
    app.declare(OPTIONS.replace("--cache-none", "--cache-never").replace('"autotune"', '"other"'))
    assert app.gets() == []
    assert "Left out: --cache-none, as this version of the app does not have it" in cli("flags", app).out
    app.declare(OPTIONS)
    assert app.gets() == ["--cache-none", "--fast", "autotune"]


@pytest.mark.parametrize(
    ("words", "said"),
    [
        (["--add=--cache-nome"], "does not have it. Did you mean --cache-none?"),
        (["--add=--cache-none", "--add=--cache-classic"], "is started with --cache-none"),
        (["--add=--reserve-vram lots"], "invalid float value"),
        (["--add=--cpu 3"], "does not take the value 3"),
        (["--add=cpu"], "is not a launch flag"),
        (["--add=--api-key hf_abcdefghijklmnopqrstuvwx"], "seems to hold a secret"),
        (["--remove=--nonsense"], "has no flag --nonsense"),
    ],
)
def test_what_would_stop_the_app_is_refused(app, words, said):
    before = app.venv.snapshot()
    ran = app.set(*words, expect=None)
    assert ran.status and said in ran.err
    assert app.venv.snapshot() == before


def test_a_value_stays_text(app):
    value = 'D:\\mes é\\\'); import os; os.abort() # "{0}" %PATH% $(x)'
    app.set(f"--add=--output-directory {value}")
    assert app.gets() == ["--output-directory", value]


def test_purge_leaves_them_and_says_so(app):
    app.set("--add=--cache-none")
    cli("defaults", app, "OMP_NUM_THREADS=1", "--yes", expect=0)
    assert api.flags(app).added == ("--cache-none",)
    assert "keeps its launch flags: --cache-none is added" in cli("purge", "--yes", expect=0).out
    assert app.gets() == ["--cache-none"]


FLAGS = st.lists(
    st.sampled_from(
        [
            ("--cpu",),
            ("--cache-none",),
            ("--cache-classic",),
            ("--port", "7"),
            ("--fast",),
            ("--fast", "autotune"),
            ("--x",),
        ]
    ),
    unique_by=lambda flag: flag[0],
)


@given(FLAGS, FLAGS, FLAGS)
def test_an_app_that_starts_without_ours_starts_with_them_and_a_restart_changes_nothing(
    tmp_path_factory, own, ours, masked
):
    root, scope = tmp_path_factory.mktemp("app"), {}
    (root / "options.py").write_text(OPTIONS)
    exec(OPTIONS, scope)
    given_words = [word for flag in own if flag[0] not in ("--x", "--cache-classic") for word in flag]
    setting = {"added": ours, "masked": [flag[0] for flag in masked], "trials": [], "files": ["options.py"]}
    with pytest.MonkeyPatch.context() as monkeypatch:
        monkeypatch.setattr(os, "environ", {})
        monkeypatch.setattr("sys.argv", argv := ["main.py", *given_words])
        launch_flags.apply({**setting, "variable": "", "modules": {}}, str(root), "")
        first = list(argv)
        scope["parser"].parse_args(first[1:])
        launch_flags.apply({**setting, "variable": "", "modules": {}}, str(root), "")
        assert argv == first
        assert sorted(launch_flags.as_given(first[1:], os.environ[launch_flags.NOTE])) == sorted(given_words)
