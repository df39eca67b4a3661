"""The code that runs in the watched interpreter."""

import ast
import json
import sys

import pytest

from torchkeeper.observe.probes import transcript
from torchkeeper.observe.probes.early import SCRIPT
from torchkeeper.payload.torch_probe import blocks, kernels, stopwatch

OWN_NEEDS = {"triton_kernel.py": {"triton"}}


@pytest.mark.parametrize("path", sorted(SCRIPT.parent.glob("*.py")), ids=lambda path: path.name)
def test_it_is_python_3_8_and_imports_only_the_standard_library(path):
    nodes = list(ast.walk(ast.parse(path.read_text(encoding="utf-8"), feature_version=(3, 8))))
    imported = {alias.name for node in nodes if isinstance(node, ast.Import) for alias in node.names}
    imported |= {node.module for node in nodes if isinstance(node, ast.ImportFrom)}
    assert {name.partition(".")[0] for name in imported} <= sys.stdlib_module_names | OWN_NEEDS.get(path.name, set())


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


@pytest.mark.skipif(sys.platform == "win32", reason="importing torch takes long under Wine")
def test_the_blocks_stay_finite_and_their_attention_is_the_same_in_turns(monkeypatch):
    torch = pytest.importorskip("torch")
    suite = blocks.Blocks(kernels, kernels.Kernels(torch, "cpu", shrink=1, has_bf16=True))
    for name, build in suite.for_card(32, torch.float32, torch.float32).items():
        assert 1 < float(build().run().abs().max()) < 1000, name  # far inside fp16's range

    attend, inputs = torch.nn.functional.scaled_dot_product_attention, torch.randn(3, 1, 12, 16, 8)

    def hungry(query, key, value):
        if query.size(1) > 1:
            raise RuntimeError("CUDA out of memory")
        return attend(query, key, value)

    monkeypatch.setattr(torch.nn.functional, "scaled_dot_product_attention", hungry)
    assert torch.allclose(suite.attention(12, 8)(*inputs), attend(*inputs), atol=1e-5)


@pytest.mark.skipif(sys.platform == "win32", reason="importing torch takes long under Wine")
def test_each_kernels_flops_are_what_torch_counts():
    torch, counter = pytest.importorskip("torch"), pytest.importorskip("torch.utils.flop_counter")
    suite = kernels.Kernels(torch, "meta", shrink=1, has_bf16=True).for_card()
    for name in (name for name in suite if name.startswith(("matmul", "conv", "attention"))):
        work = suite[name]()
        with counter.FlopCounterMode(display=False) as counted:
            work.run()
        assert counted.get_total_flops() == work.flops, name


COMMAND, CAUSE = "g++ " + "-I/some/long/folder " * 200, "fatal error: cuda.h: No such file"


@pytest.mark.parametrize(
    ("message", "printed"),
    [
        (f"CppCompileError: C++ compile error\nCommand:\n{COMMAND}\nx.cpp:1:10: {CAUSE}", []),
        (f"CalledProcessError: Command '{COMMAND}' returned 1", [f"main.c:1:10: {CAUSE}", "compilation terminated."]),
    ],
    ids=["in the error", "printed by the compiler"],
)
def test_a_failed_compile_keeps_its_cause(message, printed):
    record = {"failed": "accelerator:inductor", "message": message, "memory": False}
    (failure,) = transcript.read(json.dumps(record).encode(), printed).failures
    assert failure.message.startswith(f"{CAUSE} (")
    assert len(failure.message) < 200


@pytest.mark.parametrize(("unsupported", "failures"), [(True, 0), (False, 1)])
def test_a_block_that_this_torch_lacks_an_operation_for_is_no_fault_of_torchs(unsupported, failures):
    record = {"failed": "kernel:block-vae", "message": "an error", "memory": False, "unsupported": unsupported}
    read = transcript.read(json.dumps(record).encode())
    assert (len(read.failures), len(read.unsupported)) == (failures, 1 - failures)
