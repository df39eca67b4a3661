"""Calls between a node and the app that an update would break."""

import ast
import inspect
from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.repair.transaction import two_roots
from tests.support.updates import write
from torchkeeper.model import Launch
from torchkeeper.observe.code.call_sites import Call
from torchkeeper.observe.code.calls import Foresight, why_unfit

MODEL = """
class Flux:
    def forward_orig(self, img, ids, txt, steps, y{0}): pass
    def forward(self, x): return self.forward_orig(1, 2, 3, 4, 5{0})
class Chroma:
    def forward_orig(self, img, ids, txt, steps, guidance): pass
    def forward(self, x): return self.forward_orig(1, 2, 3, 4, 5)
"""
OLD = {"comfy/sample.py": "def run(model, steps): pass\ndef gone(): pass\nclass Noise:\n    def __init__(self): pass"}
NEW = {"comfy/sample.py": "def run(model, sigmas): pass\nclass Noise:\n    def __init__(self, seed): pass"}
REPLACEMENT = "def mine(self, img, ids, txt, steps, {}): pass\n    model.forward_orig = mine"
CASES = {
    "sample.run(1, steps=2)": "calls comfy.sample.run with the argument steps",
    "comfy.sample.Noise()": "calls comfy.sample.Noise with no value for seed",
    "return sample.gone": "uses comfy.sample.gone, which is not there",
    "from comfy.sample import gone": "uses comfy.sample.gone",
    REPLACEMENT.format("y"): "replaces forward_orig with its own, and that is called with the argument zero",
    REPLACEMENT.format("y, **more"): None,
    REPLACEMENT.format("guidance"): None,
    "def mine(self, img, ids, txt, steps, y): pass": None,
    "sample.run(1, 2)": None,
    "sample.Noise(*model)": None,
    "sample.never_there()": None,
    "sample.run(1, 2, 3)": None,
    "sample = model\n    sample.gone()": None,
    "sample.run = model\n    sample.run(1, steps=2)": None,
    "try: sample.run(1, steps=2)\n    except TypeError: pass": None,
    "if not hasattr(sample, 'gone'): return\n    sample.gone()": None,
    "if version < 3: sample.run(1, steps=2)": None,
    "(": None,
}


@pytest.mark.parametrize("body", CASES)
def test_only_what_the_update_surely_breaks_is_foreseen(tmp_path, body):
    app, newer = tmp_path / "app", tmp_path / "newer"
    node = f"import comfy.sample\nfrom comfy import sample\ndef go(model):\n    {body}\n"
    write(app, {"main.py": "", "comfy/model.py": MODEL.format(""), "custom_nodes/Pack/__init__.py": node, **OLD})
    write(newer, {"main.py": "", "comfy/model.py": MODEL.format(", zero=1"), **NEW})
    environment = replace(two_roots.environment_at(tmp_path / "venv", app), app="comfyui")
    said = Foresight(environment, Launch()).misfits({"app:ComfyUI": newer}).get("node:Pack")
    assert CASES[body] in said if CASES[body] else said is None


@given(
    parameters=st.sampled_from(["", "a", "a, b=1", "a, *more", "a=1, **more", "a, *, b", "a, b, *, c=1"]),
    positional=st.integers(0, 3),
    named=st.sets(st.sampled_from("abc")),
)
def test_a_call_is_judged_as_python_would(parameters, positional, named):
    why = why_unfit(Call(positional, tuple(named), True), ast.parse(f"lambda {parameters}: 0").body[0].value.args)
    try:
        inspect.signature(eval(f"lambda {parameters}: 0")).bind(*range(positional), **dict.fromkeys(named))
    except TypeError:
        assert why
    else:
        assert why is None
