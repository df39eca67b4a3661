"""Calls each accelerator as an app would, on work whose answer is known. Apps hide their failures; this does not."""

from __future__ import annotations

import importlib
import math
import os
import sys
import sysconfig
from functools import partial
from typing import Any, Callable, NamedTuple

Run = Callable[[], Any]
Attend = Callable[[Any, Any, Any], Any]  # takes and gives (batch, heads, tokens, size)
# The mean error over the mean size. On an H100, 8-bit attention gives 0.01 to 0.02, and the others under 0.003.
_ROUGH, _EXACT = 0.1, 0.02
_ROWS = 64  # of queries, for which the answer is worked out
_HELPERS = r"cuda_utils|hip_utils|__triton_launcher"  # the C modules that Triton builds, and keeps in its cache


class Case(NamedTuple):
    run: Run
    plain: Run  # the same work without the accelerator
    error: Callable[[], float]
    limit: float = _EXACT


def plain_attention(torch: Any, first: str | None) -> Attend:
    """`first` is the kind that the app has torch try before the others."""
    attend: Attend = torch.nn.functional.scaled_dot_product_attention
    choosing = getattr(torch.nn, "attention", None)
    if first is None or choosing is None or tuple(map(int, torch.__version__.split(".")[:2])) < (2, 6):
        return attend
    names = dict.fromkeys((first.upper(), "FLASH", "CUDNN", "EFFICIENT"))
    order = [*(getattr(choosing.SDPBackend, f"{name}_ATTENTION") for name in names), choosing.SDPBackend.MATH]

    def in_order(query: Any, key: Any, value: Any) -> Any:
        with choosing.sdpa_kernel(order, set_priority=True):
            return attend(query, key, value)

    return in_order


def _tokens_first(attend: Attend) -> Attend:
    return lambda *inputs: attend(*(item.transpose(1, 2) for item in inputs)).transpose(1, 2)


def attention(name: str, has_tokens_first: bool = False) -> Attend:
    """`has_tokens_first`: in memory, as in a UNet."""
    if name == "sageattention":
        layout = "NHD" if has_tokens_first else "HND"
        attend = partial(importlib.import_module(name).sageattn, tensor_layout=layout, smooth_k=False)
        return _tokens_first(attend) if has_tokens_first else attend
    if name == "flash-attn":
        return _tokens_first(importlib.import_module("flash_attn").flash_attn_func)
    if name == "xformers":
        return _tokens_first(importlib.import_module("xformers.ops").memory_efficient_attention)
    return partial(importlib.import_module("comfy_kitchen").int8_attention)


def kitchen(backend: str) -> Any:
    """comfy-kitchen, on its cuda or its eager back end."""
    module = importlib.import_module("comfy_kitchen")
    module.disable_backend("triton")
    (module.enable_backend if backend == "cuda" else module.disable_backend)("cuda")
    state = module.list_backends()[backend]
    if not state["available"]:
        raise RuntimeError(f"Its {backend} back end is not available: {state['unavailable_reason']}")
    return module


def _difference(got: Any, expected: Any) -> float:
    return float((got.float() - expected.float()).abs().mean()) / float(expected.float().abs().mean())


def _note_kernel(kernels: set[str], event: str, details: tuple[Any, ...]) -> None:
    """Collects the compiled kernels that are read from a cache."""
    if event == "open" and str(details[0]).endswith((".cubin", ".hsaco")):
        kernels.add(str(details[0]))


class Proofs:
    """`suite` is a kernels.Kernels."""

    def __init__(self, suite: Any, first_attention: str | None, sibling: Callable[[str], Any]) -> None:
        self.torch, self.suite, self.random = suite.torch, suite, suite.random
        self.first_attention = first_attention
        self.sibling = sibling

    def attention(self, name: str, shape: tuple[int, ...], dtype: Any) -> Case:
        inputs = query, key, value = [self.random(shape, dtype) for _ in range(3)]
        run = partial(attention(name), *inputs)

        def error() -> float:
            output = run()
            expected = self.suite.plain_attention(shape[-1])(query[:, :, -_ROWS:].float(), key.float(), value.float())
            return _difference(output[:, :, -_ROWS:], expected) if math.isfinite(float(output.max())) else math.inf

        has_plain = hasattr(self.torch.nn.functional, "scaled_dot_product_attention")
        plain = partial(plain_attention(self.torch, self.first_attention), *inputs) if has_plain else run
        return Case(run, plain, error, _EXACT if name in ("flash-attn", "xformers") else _ROUGH)

    def rotation(self) -> Case:
        heads = self.random((1, 24, 4608 // self.suite.shrink, 128), self.suite.brain)
        turns = self.random((1, 1, 4608 // self.suite.shrink, 64, 2, 2), self.suite.single)
        module = kitchen("cuda")

        def run(backend: str) -> Any:
            with module.use_backend(backend):
                return module.apply_rope1(heads, turns)

        return Case(partial(run, "cuda"), partial(run, "eager"), lambda: _difference(run("cuda"), run("eager")))

    def addition(self) -> Case:
        numbers = self.random((2**20,), self.suite.single)
        run = partial(self.sibling("triton_kernel").doubled, numbers)
        return Case(run, run, lambda: _difference(run(), numbers + numbers))  # too small to be worth comparing times

    def network(self, backend: str) -> Case:
        """Many small layers, as in a classifier or face detector: where compiling gains or loses most."""
        torch, layers = self.torch, []
        for _ in range(8):
            layers += [torch.nn.Conv2d(32, 32, 3, padding=1), torch.nn.GroupNorm(8, 32), torch.nn.SiLU()]
        dtype = self.suite.single if self.suite.device == "cpu" else self.suite.half
        network = torch.nn.Sequential(*layers).to(device=self.suite.device, dtype=dtype).eval()
        image = self.random((1, 32, 32, 32), dtype)
        if backend == "torch_tensorrt":
            importlib.import_module(backend)
        run, plain = partial(torch.compile(network, backend=backend), image), partial(network, image)
        return Case(run, plain, lambda: _difference(run(), plain()), _ROUGH)

    def cases(self, name: str) -> list[Case]:
        if name == "triton":
            return [self.addition()]
        if name in ("compile", "torch-tensorrt"):
            return [self.network("inductor" if name == "compile" else "torch_tensorrt")]
        if name == "comfy-kitchen":
            return [self.rotation()]
        # As in SDXL; and as in Flux, with a length that fills no tile evenly.
        shrink = self.suite.shrink
        sdxl, flux = (2, 10, 4096 // shrink, 64), (1, 12, 4500 // shrink, 128)
        return [self.attention(name, sdxl, self.suite.half), self.attention(name, flux, self.suite.brain)]

    def prove(self, name: str, seconds: Callable[[Run], float], loaded: Callable[[str], list[str]]) -> dict[str, Any]:
        kernels: set[str] = set()
        sys.addaudithook(partial(_note_kernel, kernels))
        cases = self.cases(name)
        errors = [case.error() for case in cases]
        if not all(error <= case.limit for error, case in zip(errors, cases)):
            return {"is_wrong": True, "error": max(errors) if math.isfinite(sum(errors)) else None}
        timed = [(seconds(case.run), seconds(case.plain)) for case in cases if case.run is not case.plain]
        own_s, plain_s = min(timed, key=lambda pair: pair[0] / pair[1], default=(None, None))
        files = [os.path.join(sysconfig.get_paths()["include"], "Python.h"), *loaded(_HELPERS), *sorted(kernels)]
        return {"error": max(errors), "seconds": own_s, "plain_seconds": plain_s, "files": files}
