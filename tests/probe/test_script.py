"""The code that runs in the watched interpreter."""

import ast
import sys

import pytest

from torchkeeper.probe.runner import SCRIPT
from torchkeeper.probe.script import kernels, stopwatch


@pytest.mark.parametrize("path", sorted(SCRIPT.parent.glob("*.py")), ids=lambda path: path.name)
def test_it_is_python_3_8_and_imports_only_the_standard_library(path):
    nodes = list(ast.walk(ast.parse(path.read_text(encoding="utf-8"), feature_version=(3, 8))))
    imported = {alias.name for node in nodes if isinstance(node, ast.Import) for alias in node.names}
    imported |= {node.module for node in nodes if isinstance(node, ast.ImportFrom)}
    assert {name.partition(".")[0] for name in imported} <= sys.stdlib_module_names


@pytest.mark.skipif(sys.platform == "win32", reason="importing torch takes long under Wine")
def test_the_cards_kernels_agree_with_their_references_and_a_wrong_result_is_noticed():
    """The card's shapes and precisions at their smallest, worked out on the CPU."""
    torch = pytest.importorskip("torch")
    suite = kernels.Kernels(torch, "cpu", shrink=16, has_bf16=True).for_card()
    checked = [name for name in suite if name.startswith(("matmul", "conv", "attention"))]
    for name in checked:
        work = suite[name]()
        output = work.run()
        assert stopwatch.accuracy(work, output)["error"] < stopwatch.TOLERANCE / 4, name
        assert stopwatch.accuracy(work, output * 0)["wrong"]
        output[(-1,) * output.dim()] = float("nan")
        assert stopwatch.accuracy(work, output)["wrong"]
    assert len(checked) == 10
