"""The accelerators, and which of them an app uses."""

import re
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from torchkeeper.knowledge import app_options, fact_queries, signatures
from torchkeeper.knowledge.apps import profile_of
from torchkeeper.knowledge.apps.comfyui import CUDNN_FIRST, FLASH_FIRST, ORDER_ON_WINDOWS
from torchkeeper.knowledge.apps.profile import Use
from torchkeeper.knowledge.tables import numbers
from torchkeeper.model import Facts

TRITONS = ("triton", "triton-windows", "pytorch-triton", "pytorch-triton-rocm", "triton-rocm")
BY_NODE = "a node in one of your workflows asks for it"


class Accelerator(NamedTuple):
    label: str
    packages: tuple[str, ...]  # any one of them provides it
    compiles: bool = False  # as it runs, with Triton, and keeps the result in a cache
    is_attention: bool = False
    is_rough: bool = False  # it rounds to 8 bits, so pictures change slightly


TABLE = {
    "triton": Accelerator("Triton", TRITONS, compiles=True),
    "compile": Accelerator("torch.compile", ("torch",), compiles=True),
    "sageattention": Accelerator("SageAttention", ("sageattention",), compiles=True, is_attention=True, is_rough=True),
    "flash-attn": Accelerator("FlashAttention", ("flash-attn",), is_attention=True),
    "xformers": Accelerator("xformers", ("xformers",), is_attention=True),
    "kitchen-attention": Accelerator("comfy-kitchen's attention", ("comfy-kitchen",), is_attention=True, is_rough=True),
    "comfy-kitchen": Accelerator("comfy-kitchen", ("comfy-kitchen",)),
    "torch-tensorrt": Accelerator("Torch-TensorRT", ("torch-tensorrt",)),
}
# In a node's type, or in what is picked from its lists. "Message" and "Usage" hold no sage.
_IN_NODES = {
    "sageattention": re.compile(r"(?i)sage_?att|^sage$"),
    "flash-attn": re.compile(r"(?i)^flash_?att(n|ention)(_2)?$"),
    "compile": re.compile(r"(?i)torch_?compile|CompileModel|^inductor$"),
}


def asked_for(nodes: Iterable[tuple[str, Sequence[str]]]) -> tuple[str, ...]:
    """Those that a job's nodes use. Each node is its type, and what is picked from its lists."""
    words = [word for kind, picked in nodes for word in (*picked, *(() if "disabled" in picked else (kind,)))]
    return tuple(name for name, pattern in _IN_NODES.items() if any(map(pattern.search, words)))


def package_of(facts: Facts, name: str) -> str | None:
    return next((package for package in TABLE[name].packages if package in facts.fingerprint.packages), None)


def is_available(facts: Facts, name: str) -> bool:
    """Whether it is installed, and made for this kind of torch."""
    torch = facts.fingerprint.torch
    if torch is None or package_of(facts, name) is None:
        return False
    if name == "compile":
        return numbers(torch.version) >= (2,)
    if name == "comfy-kitchen":  # below that, ComfyUI turns its back end off
        return torch.backend == "cuda" and numbers(torch.cuda) >= (13,)
    return torch.backend in ("cuda", "rocm")


def use_of(facts: Facts, name: str) -> Use | None:
    use = profile_of(facts.app).accelerators.get(name)
    return use if use and use.trait in (None, *fact_queries.app_traits(facts)) else None


def flag_for(facts: Facts, name: str) -> str | None:
    """The launch flag that asks for it, if the app gets that."""
    use = use_of(facts, name)
    return use.on if use and use.on in facts.launch.app_options else None


def is_needed_to_start(facts: Facts, name: str) -> bool:
    flag = signatures.flags().get(given) if (given := flag_for(facts, name)) else None
    return bool(flag and flag.module)


def _by_app(facts: Facts) -> dict[str, str]:
    if facts.app is None:  # nobody installs one of these but to use it
        own = ("sageattention", "flash-attn", "xformers")
        return {name: "it is installed" for name in own if is_available(facts, name)}
    names = profile_of(facts.app).accelerators
    found = {name: f"the app is started with {flag}" for name in names if (flag := flag_for(facts, name))}
    for name in names:  # the one that the app prefers comes first
        use = use_of(facts, name)
        if use is None or use.on or not is_available(facts, name) or set(use.off) & set(facts.launch.app_options):
            continue
        if not (TABLE[name].is_attention and any(TABLE[other].is_attention for other in found)):
            found[name] = "the app uses it whenever it is installed"
    return found


def attention_of_app(facts: Facts) -> str | None:
    return next((name for name in _by_app(facts) if TABLE[name].is_attention), None)


def in_use(facts: Facts) -> dict[str, str]:
    """Why each counts as used, as the end of a sentence. One that the app needs in order to start may be missing."""
    found = dict.fromkeys((name for name in facts.node_accelerators if name in TABLE), BY_NODE) | _by_app(facts)
    is_on_cpu = not app_options.OTHER_DEVICE.isdisjoint(facts.launch.app_options)
    return {
        name: why
        for name, why in found.items()
        if (is_available(facts, name) and not is_on_cpu) or is_needed_to_start(facts, name)
    }


def first_attention(facts: Facts) -> str | None:
    """The kind of torch's own attention that the app has it try first."""
    traits = facts.app_traits or ()
    if ORDER_ON_WINDOWS in traits and facts.platform != "windows":
        return None
    if CUDNN_FIRST in traits:
        return "cudnn"
    return "flash" if FLASH_FIRST in traits else None
