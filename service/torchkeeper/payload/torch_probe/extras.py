"""Slower questions: do the companions work, and which attention back ends run?"""

from __future__ import annotations

import contextlib
import importlib
import warnings
from typing import Any

# The smallest ONNX model: y = Relu(x), one float.
ONNX_MODEL = bytes.fromhex(
    "08073a330a0c0a0178120179220452656c751201675a0f0a0178120a0a08080112040a020801620f0a0179120a0a08080112040a020801"
    "4202100d"
)


def _try_onnxruntime(module: Any, name: str, device: str) -> None:
    provider = "CUDAExecutionProvider" if name == "onnxruntime-gpu" and device == "cuda" else "CPUExecutionProvider"
    # It falls back to the CPU with only a printed note, so ask the session what it got.
    if provider not in module.InferenceSession(ONNX_MODEL, providers=[provider]).get_providers():
        raise RuntimeError("onnxruntime could not load its CUDA libraries, and fell back to the CPU")


def try_companion(torch: Any, name: str, module_name: str, device: str) -> None:
    """Imports it and makes one call into its compiled part: several import cleanly and fail only then."""
    module = importlib.import_module(module_name)
    on_card = device == "cuda"

    def heads() -> Any:
        return torch.randn((1, 128, 8, 64), device=device).half()

    if name == "torchvision":
        boxes = torch.tensor([[0.0, 0.0, 1.0, 1.0]], device=device)
        importlib.import_module("torchvision.ops").nms(boxes, torch.tensor([1.0], device=device), 0.5)
    elif name == "xformers" and on_card:
        importlib.import_module("xformers.ops").memory_efficient_attention(heads(), heads(), heads())
    elif name == "flash-attn" and on_card and torch.cuda.get_device_capability() >= (8, 0):
        module.flash_attn_func(heads(), heads(), heads())
    elif name == "sageattention":
        importlib.import_module("sageattention.core")  # calling it would make Triton compile for a long time
    elif module_name == "triton":
        with contextlib.suppress(ModuleNotFoundError):
            importlib.import_module("torch._inductor.runtime.hints")  # where torch meets Triton's private names
    elif name == "bitsandbytes":
        module.functional.quantize_blockwise(torch.randn((4096,), device=device))
    elif module_name == "onnxruntime":
        _try_onnxruntime(module, name, "cpu" if torch.version.hip else device)
    if on_card:
        torch.cuda.synchronize()


def attention_backends(torch: Any) -> dict[str, bool]:
    flags = {"flash": "flash_sdp", "efficient": "mem_efficient_sdp", "cudnn": "cudnn_sdp", "math": "math_sdp"}
    switches = {name: getattr(torch.backends.cuda, f"enable_{flag}", None) for name, flag in flags.items()}
    offered = {name: switch for name, switch in switches.items() if switch}
    if not hasattr(torch.nn.functional, "scaled_dot_product_attention"):
        return {}
    before = {name: getattr(torch.backends.cuda, f"{flags[name]}_enabled")() for name in offered}
    heads = torch.empty((1, 8, 128, 64), dtype=torch.float16, device="cuda").normal_(0, 1)
    works = {}
    for chosen in offered:
        for name, switch in offered.items():
            switch(name == chosen)
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")
                # A failure on ROCm can show only at the next operation.
                float(torch.nn.functional.scaled_dot_product_attention(heads, heads, heads).max())
            works[chosen] = True
        except RuntimeError:
            works[chosen] = False
    for name, switch in offered.items():
        switch(before[name])
    return works
