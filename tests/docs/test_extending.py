"""The rule and the kind of fix in docs/architecture.md, added to a copy of the product as that page says."""

import re
import shutil
from pathlib import Path

import pytest

import torchkeeper
from tests.support import wheels
from tests.support.running import cli

PAGE = (Path(__file__).parents[2] / "docs" / "architecture.md").read_text(encoding="utf-8")
EXAMPLES = dict(re.findall(r"```python\n# (\S+)\n(.*?)```", PAGE, re.S))
PAINTER = """from torchkeeper.knowledge.apps.profile import App, full_precision
APP = App("painter", "Painter", (("paint.py",),), scripts=("paint",), slow_switches=full_precision("--exact"))
"""
KERNEL = (
    'Spec("matmul-small", "matrix maths (small)", lambda k: k.matmul(512, k.half), lambda k: k.matmul(64, k.single))'
)


@pytest.fixture
def copy(tmp_path):
    return shutil.copytree(Path(torchkeeper.__file__).parent, tmp_path / "source" / "torchkeeper")


def replace_once(file, old, new):
    text = file.read_text(encoding="utf-8")
    assert text.count(old) == 1
    file.write_text(text.replace(old, new), encoding="utf-8")


def test_a_new_rule_offers_a_new_kind_of_fix_that_is_applied_and_undone(copy, cpu_venv):
    for name in ("diagnose/rules/install/custom_startup.py", "repair/fixes/move_out.py"):
        (copy / name).write_text(EXAMPLES[name], encoding="utf-8")
    replace_once(copy / "diagnose/rules/registry.py", "_MODULES = (", '_MODULES = ("install.custom_startup",')
    replace_once(copy / "model/actions.py", "AnyAction = (", f"{EXAMPLES['model/actions.py']}\nAnyAction = (MoveOut |")
    (cpu_venv.site / "sitecustomize.py").write_text("pass\n")
    before = cpu_venv.snapshot()
    assert cli("check", cpu_venv, "--json", expect=1, PYTHONPATH=copy.parent).rules == ["custom-startup"]
    assert "Done: Set sitecustomize.py aside" in cli("fix", cpu_venv, "--yes", expect=0, PYTHONPATH=copy.parent).out
    assert [path.name for path in cpu_venv.site.glob("sitecustomize*")] == ["sitecustomize.py.off"]
    cli("undo", cpu_venv, "--yes", expect=0, PYTHONPATH=copy.parent)
    assert cpu_venv.snapshot() == before


def test_a_new_app_is_named_and_its_launcher_read_and_a_new_kernel_is_timed(copy, machine, make_venv, wheel_folder):
    (copy / "knowledge/apps/painter.py").write_text(PAINTER)
    replace_once(copy / "knowledge/apps/__init__.py", "_PROFILES = (", '_PROFILES = ("painter",')
    replace_once(copy / "payload/torch_probe/kernels.py", "\nSPECS = (", f"\nSPECS = ({KERNEL},")
    machine.nvidia()
    venv = make_venv("tools/venv", wheels.torch(wheel_folder, "2.11.0+cu130", "9.19.0.56", bundled=True))
    (venv.prefix.parent / "paint.py").touch()
    (venv.prefix.parent / "paint.sh").write_text("python paint.py --exact\n")
    shown = cli("check", venv, "--verbose", expect=0, PYTHONPATH=copy.parent).out
    assert "Painter: all is well" in shown
    assert "The app starts with --exact, which can cost speed" in shown
    assert re.search(r"matrix maths \(small\) +[\d.]+ [um]s", shown)
