"""No fused attention works on an AMD card that should have it."""

from torchkeeper.diagnose.offers.hook import set_defaults
from torchkeeper.diagnose.offers.manual import manual
from torchkeeper.diagnose.rules.rule import PASS, UNKNOWN, Judgement, Rule
from torchkeeper.diagnose.rules.symptoms import slow_start_in
from torchkeeper.diagnose.speed import rating
from torchkeeper.knowledge import fact_queries
from torchkeeper.model import Facts, Finding

_NAME = "TORCH_ROCM_AOTRITON_ENABLE_EXPERIMENTAL"


def judge(facts: Facts) -> Judgement:
    card = fact_queries.torch_card(facts)
    if fact_queries.backend(facts) != "rocm" or (card and card.gfx and not card.gfx.startswith(("gfx11", "gfx12"))):
        return PASS
    tried = facts.probe.attention_backends if facts.probe else {}
    line = fact_queries.known_line(facts, "attention-unavailable")
    if tried.get("flash") or tried.get("efficient"):
        return PASS
    if card is None or not (tried or line):
        return UNKNOWN
    chip_wheels = [name for name in facts.fingerprint.packages if name.startswith("amd-torch-device-gfx")]
    lacks_family_wheel = len(chip_wheels) == 1
    if lacks_family_wheel:
        fix = manual(
            "Add AMD's wheel for your chip family",
            f"{chip_wheels[0]} is installed without its family's wheel, such as amd-torch-device-gfx11.",
            "Install that from AMD's index, in the same version.",
        )
    elif _NAME not in fact_queries.variables(facts):
        fix = set_defaults("Turn on fast attention", {_NAME: "1"})
    else:
        fix = manual("Update torch", "Newer ROCm builds of torch have fast attention for more cards.")
    is_measured = any(item.part == "attention" and item.is_certain for item in rating.assess(facts).shortfalls)
    has_sure_fix = lacks_family_wheel or fix.safety != "manual"
    return Finding(
        "warning" if has_sure_fix or is_measured else "info",
        f"Fast attention does not work on your {card.name}",
        "Models are slower and need much more video memory.",
        (line or "Flash and memory-efficient attention both failed when they were tried.",),
        (fix,),
        basis=card.name,
        covers=slow_start_in(facts, "attention"),
    )


RULE = Rule("attention-unavailable", judge, restorable=True)
