"""MIOpen's default settings are slow with this build."""

from torchkeeper.diagnose.offers.miopen import miopen_trial
from torchkeeper.diagnose.rules.rule import PASS, UNKNOWN, Judgement, Rule
from torchkeeper.diagnose.rules.symptoms import slow_start_in
from torchkeeper.knowledge import amd, fact_queries
from torchkeeper.knowledge.apps.comfyui import MIOPEN_SWITCH
from torchkeeper.model import Facts, Finding
from torchkeeper.wording import duration

_LONG_SEARCH_S = 10.0


def judge(facts: Facts) -> Judgement:
    torch = facts.fingerprint.torch
    card = fact_queries.torch_card(facts)
    variables = fact_queries.variables(facts)
    if torch is None or torch.backend != "rocm":
        return PASS if fact_queries.backend(facts) else UNKNOWN
    if card is None or card.gfx is None or fact_queries.may_be_set(facts, "PYTORCH_MIOPEN_SUGGEST_NHWC"):
        return UNKNOWN
    is_off = amd.app_disables_miopen(facts, card.gfx) and variables.get(MIOPEN_SWITCH, "1") != "1"
    if is_off or "PYTORCH_MIOPEN_SUGGEST_NHWC" in variables:
        return PASS
    kernels = facts.measurement.kernels if facts.measurement else {}
    search_s = sum(kernel.first_call_s or 0 for name, kernel in kernels.items() if name.startswith("conv"))
    if amd.prefers_nhwc(torch) and card.gfx.startswith(("gfx11", "gfx12")):
        torch_name = fact_queries.torch_name(facts)
        evidence = f"{torch_name} picks a memory layout that is slow on this chip (pytorch/pytorch 170764)."
    elif search_s > _LONG_SEARCH_S and "MIOPEN_FIND_MODE" not in variables:
        evidence = f"The first convolutions took {duration(search_s)} while MIOpen searched for the best code."
    else:
        return PASS
    return Finding(
        "warning",
        f"MIOpen's default settings are slow on your {card.name}",
        "Upscaling and VAE decoding take longer, or stall at each new image size.",
        (evidence,),
        (miopen_trial("Find faster MIOpen settings"),),
        basis=f"{card.gfx} {torch.version}",
        covers=slow_start_in(facts, "convolution"),
    )


RULE = Rule("miopen-defaults", judge)
