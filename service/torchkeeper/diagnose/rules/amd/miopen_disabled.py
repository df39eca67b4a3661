"""ComfyUI turns MIOpen off on RDNA3 and later."""

from torchkeeper.diagnose.offers.manual import manual
from torchkeeper.diagnose.offers.miopen import miopen_trial
from torchkeeper.diagnose.rules.rule import PASS, UNKNOWN, Judgement, Rule
from torchkeeper.diagnose.rules.symptoms import slow_start_in
from torchkeeper.diagnose.speed import rating
from torchkeeper.knowledge import amd, fact_queries
from torchkeeper.knowledge.apps.comfyui import MIOPEN_SWITCH
from torchkeeper.model import Facts, Finding


def judge(facts: Facts) -> Judgement:
    if fact_queries.backend(facts) not in ("rocm", None):
        return PASS
    card = fact_queries.torch_card(facts)
    line = fact_queries.known_line(facts, "miopen-disabled")
    if card and amd.is_miopen_always_off(facts, card.gfx):
        is_slow = any(item.part == "convolution" and item.is_certain for item in rating.assess(facts).shortfalls)
        return Finding(
            "warning" if is_slow else "info",
            "This version of ComfyUI turns off AMD's convolution library (MIOpen)",
            "Upscaling and VAE decoding may take longer. On some cards off is better.",
            ("It has no setting to turn MIOpen on. ComfyUI has had one since December 2025.",),
            (manual("Update ComfyUI", "Run ComfyUI's own updater. torchkeeper can then measure which is faster."),),
            basis=f"{card.gfx} always",
            covers=("miopen-defaults", *slow_start_in(facts, "convolution")),
        )
    if fact_queries.may_be_set(facts, MIOPEN_SWITCH):
        return UNKNOWN
    # A value other than 1 is the user's own choice.
    is_unset = MIOPEN_SWITCH not in fact_queries.variables(facts)
    by_default = card is not None and is_unset and amd.app_disables_miopen(facts, card.gfx)
    if not line and (facts.is_from_log or not by_default):
        return PASS if card and not facts.is_from_log else UNKNOWN
    return Finding(
        "warning",
        "ComfyUI has turned off AMD's convolution library (MIOpen)",
        "Upscaling and VAE decoding can take 3x as long or more. On some cards off is better, so the fix measures.",
        (line or f"ComfyUI does that on this chip unless {MIOPEN_SWITCH}=1, which is not set.",),
        (miopen_trial("Turn MIOpen on, if that is faster"),),
        basis=f"{card and card.gfx} {fact_queries.torch_variant(facts)}",
        covers=("miopen-defaults", *slow_start_in(facts, "convolution")),
    )


RULE = Rule("miopen-disabled", judge, covers_as_note=True)
