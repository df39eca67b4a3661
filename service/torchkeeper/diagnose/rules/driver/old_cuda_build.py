"""ComfyUI's fast kernels for quantised models need a CUDA 13 build."""

from torchkeeper.diagnose.offers.build import fitting_builds, install_build
from torchkeeper.diagnose.offers.manual import manual
from torchkeeper.diagnose.rules.rule import PASS, UNKNOWN, Judgement, Rule
from torchkeeper.knowledge import fact_queries
from torchkeeper.knowledge.tables import numbers
from torchkeeper.model import Facts, Finding
from torchkeeper.wording import nonempty


def judge(facts: Facts) -> Judgement:
    torch = facts.fingerprint.torch
    card = fact_queries.torch_card(facts)
    line = fact_queries.known_line(facts, "old-cuda-build")
    if fact_queries.backend(facts) not in ("cuda", None) or facts.fingerprint.zluda:
        return PASS
    if torch is None or not torch.cuda or not (line or "comfy-kitchen" in facts.fingerprint.packages):
        return UNKNOWN if facts.is_from_log else PASS
    can_move = card.capability >= (7, 5) if card and card.capability else bool(line)  # CUDA 13 dropped older cards
    if numbers(torch.cuda) >= (13,) or not can_move:
        return PASS
    builds = [build for build in fitting_builds(facts, card) if "+cu13" in build]
    by_hand = manual("Move to a CUDA 13 build", "Update the driver to 580 or later, then install a cu130 torch.")
    return Finding(
        "info",
        "Quantised models would be faster with a CUDA 13 build of torch",
        "int8 and fp8 models can take twice as long. Other models are not affected. "
        "Extensions such as SageAttention need installing again after the move.",
        nonempty(f"torch {torch.version} is built for CUDA {torch.cuda}; ComfyUI's fast kernels need 13.", line),
        (install_build(facts, builds) if builds else by_hand,),
        basis=torch.version,
    )


RULE = Rule("old-cuda-build", judge)
