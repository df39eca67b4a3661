import os
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support import wheels
from tests.support.environments import embedded_python
from tests.support.running import cli
from torchkeeper.knowledge.own_startup_files import HOOK_NAME
from torchkeeper.model import Hook
from torchkeeper.observe.environments.locate import locate
from torchkeeper.repair.fixes import hook

SHOW = "import os; print(ascii(os.environ.get({!r})))"


def test_a_default_holds_under_any_launcher_and_the_users_own_value_wins(cpu_venv):
    before, awkward = cpu_venv.snapshot(), "é \"'; import os\\n%PATH% {x}"
    cli("defaults", cpu_venv, "MIOPEN_FIND_MODE=FAST", f"MY_NOTE={awkward}", "--yes", expect=0)
    assert cpu_venv.run(SHOW.format("MY_NOTE")) == ascii(awkward)
    assert cpu_venv.run(SHOW.format("MIOPEN_FIND_MODE")) == "'FAST'"
    assert cpu_venv.run(SHOW.format("MIOPEN_FIND_MODE"), MIOPEN_FIND_MODE="NORMAL") == "'NORMAL'"
    assert cpu_venv.run("import sys; print([name for name in sys.modules if 'torch' in name])") == "[]"
    assert cli("defaults", cpu_venv, expect=0).out == f"MIOPEN_FIND_MODE=FAST\nMY_NOTE={awkward}\n"
    cli("defaults", cpu_venv, "--unset", "MY_NOTE", "--unset", "MIOPEN_FIND_MODE", "--yes", expect=0)
    assert cpu_venv.snapshot() == before


@pytest.mark.parametrize(
    ("arguments", "reason"),
    [
        (["NAME"], "has no value"),
        (["A B=1"], "not the name of a variable"),
        (["LD_LIBRARY_PATH=/x"], "before any default can apply"),
        (["--unset", "NEVER_SET"], "not one of this environment's defaults"),
    ],
)
def test_a_default_that_cannot_work_is_refused(cpu_venv, arguments, reason):
    assert reason in cli("defaults", cpu_venv, *arguments, "--yes", expect=2).err


def test_a_default_that_breaks_torch_is_rolled_back_and_one_that_slows_it_is_reported(cpu_venv, machine):
    machine.set(knobs={"when": [[{"A": "1"}, {"on_import": "os.abort()"}], [{"B": "1"}, {"slow": {"conv": 2}}]]})
    assert "broke loading torch" in cli("defaults", cpu_venv, "A=1", "--yes", expect=1).err
    assert not (cpu_venv.site / HOOK_NAME).exists()
    assert "2.0x slower" in cli("defaults", cpu_venv, "B=1", "--yes", expect=0).out


@pytest.mark.parametrize("variable", [{"CUDA_LAUNCH_BLOCKING": "1"}, {"CUDA_VISIBLE_DEVICES": "2"}])
def test_a_debug_variable_is_dropped_for_this_environment_only(machine, make_venv, wheel_folder, variable):
    machine.nvidia()
    venv = make_venv("a/venv", wheels.torch(wheel_folder, "2.11.0+cu130", "9.19.0.56", bundled=True))
    (name,) = variable
    found = cli("check", venv, "--json", expect=1, **variable)
    assert found.rules == ["debug-variable"]
    assert "this terminal" in found.finding("debug-variable")["evidence"][0]
    cli("fix", venv, "debug-variable", "--yes", expect=0, **variable)
    assert venv.run(SHOW.format(name), **variable) == "None"
    assert cli("check", venv, "--quick", "--json", expect=0, **variable).rules == []
    cli("undo", venv, "--yes", expect=0)
    assert venv.run(SHOW.format(name), **variable) == repr(variable[name])


def test_undo_refuses_a_hook_that_the_user_has_edited(cpu_venv):
    cli("defaults", cpu_venv, "A=1", "--yes", expect=0)
    with (cpu_venv.site / HOOK_NAME).open("a") as stream:
        stream.write("# mine\n")
    assert "changed since" in cli("undo", cpu_venv, "--yes", expect=1).err
    assert cpu_venv.run(SHOW.format("A")) == "'1'"


@pytest.mark.wine
@pytest.mark.skipif(not wheels.WINDOWS, reason="needs a Windows Python")
def test_defaults_and_fixes_reach_torch_under_an_embedded_python(tmp_path, wheel_folder):
    venv = embedded_python(tmp_path / "ComfyUI_windows_portable/python_embeded", imports_site=False)
    venv.install(wheels.torch(wheel_folder, on_import="SEEN = os.environ.get('MIOPEN_FIND_MODE')"))
    assert venv.environment.kind == "embedded"
    assert 'Add the line "import site"' in cli("defaults", venv, "MIOPEN_FIND_MODE=FAST", "--yes", expect=1).err
    embedded_python(venv.prefix)
    cli("defaults", venv, "MIOPEN_FIND_MODE=FAST", "--yes", expect=0)
    assert venv.run("import torch; print(torch.SEEN)") == "FAST"
    (venv.site / "torch/nested/module.py").unlink()
    cli("fix", venv, "install-damaged", "--from", wheel_folder, "--yes", expect=0)
    assert "../../Scripts/torchrun.exe," in next(venv.site.glob("torch-*/RECORD")).read_text()


@given(
    st.dictionaries(
        st.from_regex(r"TK_[A-Z]{1,5}", fullmatch=True),
        st.text(st.characters(codec="utf-8", min_codepoint=1), min_size=1),
    )
)
def test_any_value_stays_text_in_the_hook(values):
    *comments, line = hook.render(locate(sys.prefix), Hook(values), []).encode("ascii").decode().splitlines()
    assert all(comment.startswith("#") for comment in comments)
    with pytest.MonkeyPatch.context() as monkeypatch:
        monkeypatch.setattr(os, "environ", {})
        exec(line, {})
        assert os.environ == values
