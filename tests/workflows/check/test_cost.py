"""What a check spares itself, and that it still sees all."""

import pytest

from tests.support import wheels
from tests.support.layouts import touch
from tests.support.running import cli
from torchkeeper import api


@pytest.fixture
def counted(make_venv, wheel_folder, tmp_path):
    """A venv, and a function that gives a line for each time that a probe has imported torch since the last call."""
    note = tmp_path / "imports"
    is_early = "'\"rest\"' in open(sys.argv[1]).read()"
    line = f"('early' if {is_early} else 'late') + os.environ.get('OMP_NUM_THREADS', '')"
    venv = make_venv("app/venv", wheels.torch(wheel_folder, on_import=f"print({line}, file=open({str(note)!r}, 'a'))"))
    api.check(venv)

    def imports():
        lines = note.read_text().split()
        note.write_text("")
        return lines

    assert imports() == ["late"]
    return venv, imports


def set_in_launcher(venv):
    touch(venv.prefix.parent, "kohya_gui.py")
    (venv.prefix.parent / "gui.sh").write_text("export OMP_NUM_THREADS=3\npython kohya_gui.py\n")
    (venv.prefix.parent / "gui.bat").write_text("set OMP_NUM_THREADS=3\npython kohya_gui.py\n")


@pytest.mark.wine
def test_a_repeat_check_takes_over_the_probe_that_it_started_early(counted):
    venv, imports = counted
    assert cli("check", venv, "--json", new_python=True, expect=0).entry["benchmark"]["kernels"]
    assert imports() == ["early"]


def test_it_starts_another_if_the_variables_or_torch_have_changed(counted, wheel_folder):
    venv, imports = counted
    set_in_launcher(venv)
    cli("check", venv, expect=0)
    assert "late3" in imports()
    venv.replace(wheels.torch(wheel_folder, "2.14.1+cpu", on_import="raise ImportError('broken')"))
    assert cli("check", venv, "--json", expect=1).rules == ["torch-broken"]


def test_a_failure_of_the_early_probe_counts_only_if_it_comes_again(make_venv, wheel_folder):
    venv = make_venv(
        "app/venv", wheels.torch(wheel_folder, on_import="assert '\"rest\"' not in open(sys.argv[1]).read()")
    )
    assert [api.check(venv).findings for _ in range(2)] == [(), ()]


def test_nothing_to_fix_runs_no_torch_until_something_changes(counted):
    venv, imports = counted
    assert "Nothing to fix" in cli("fix", venv, expect=0).out
    cli("fix", venv, "slowdown", expect=0)
    assert imports() == []
    set_in_launcher(venv)
    cli("fix", venv, expect=0)
    assert "late3" in imports()
