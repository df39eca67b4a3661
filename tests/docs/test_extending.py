"""The examples in docs/architecture.md, each added to a copy of the product with one file or row and one line."""

import re
import shutil
from pathlib import Path

import pytest

import torchkeeper
from tests.support import wheels
from tests.support.running import cli

PAGE = (Path(__file__).parents[2] / "docs" / "architecture.md").read_text(encoding="utf-8")
EXAMPLES = dict(re.findall(r"```python\n# (\S+)\n(.*?)```", PAGE, re.S))
KERNELS = "probe/script/kernels.py"
LINES = {
    "rules/registry.py": ("_MODULES = (", '"install_and_settings.custom_startup"'),
    "_fix_kinds/__init__.py": ("NAMES = (", '"set_aside"'),
    "knowledge/_apps/__init__.py": ("_PROFILES = (", '"painter"'),
    KERNELS: ("\nSPECS = (", EXAMPLES[KERNELS].strip()),
}


@pytest.fixture
def extended(tmp_path):
    copy = shutil.copytree(Path(torchkeeper.__file__).parent, tmp_path / "source" / "torchkeeper")
    for name in EXAMPLES.keys() - {KERNELS}:
        (copy / name).write_text(EXAMPLES[name], encoding="utf-8")
    for name, (start, line) in LINES.items():
        text = (copy / name).read_text(encoding="utf-8")
        (copy / name).write_text(text.replace(start, f"{start}\n    {line},"), encoding="utf-8")
    return lambda *arguments, **options: cli(*arguments, **options, PYTHONPATH=copy.parent)


def test_a_new_rule_offers_a_new_kind_of_fix_that_is_applied_and_undone(extended, cpu_venv):
    (cpu_venv.site / "sitecustomize.py").write_text("pass\n")
    before = cpu_venv.snapshot()
    assert extended("check", cpu_venv, "--json", expect=1).rules == ["custom-startup"]
    assert "Done: Set sitecustomize.py aside" in extended("fix", cpu_venv, "--yes", expect=0).out
    assert not (cpu_venv.site / "sitecustomize.py").exists()
    extended("undo", cpu_venv, "--yes", expect=0)
    assert cpu_venv.snapshot() == before


def test_a_new_app_is_named_and_its_launcher_read_and_a_new_kernel_is_timed(extended, machine, make_venv, wheel_folder):
    machine.nvidia()
    venv = make_venv("tools/venv", wheels.torch(wheel_folder, "2.11.0+cu130", "9.19.0.56", bundled=True))
    (venv.prefix.parent / "paint.py").touch()
    (venv.prefix.parent / "paint.sh").write_text("python paint.py --exact\n")
    shown = extended("check", venv, expect=0).out
    assert "Painter: all is well" in shown
    assert "The app starts with --exact, which can cost speed" in shown
    assert re.search(r"matrix maths \(small\) +[\d.]+ [um]s", shown)
