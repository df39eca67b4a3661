"""ROCm uses the CPU's built-in graphics although there is a real card."""

from torchkeeper.diagnose.offers.hook import set_defaults
from torchkeeper.diagnose.offers.manual import manual
from torchkeeper.diagnose.rules.rule import PASS, UNKNOWN, Judgement, Rule
from torchkeeper.diagnose.rules.symptoms import NO_GPU
from torchkeeper.knowledge import amd, fact_queries
from torchkeeper.model import Facts, Finding


def judge(facts: Facts) -> Judgement:
    if fact_queries.backend(facts) != "rocm":
        return PASS if fact_queries.backend(facts) else UNKNOWN
    gpus = fact_queries.cards(facts, "amd")
    variables = fact_queries.variables(facts)
    discrete = next(
        (index for index, gpu in enumerate(gpus) if not gpu.integrated and fact_queries.is_usable(gpu)), None
    )
    if discrete is None:
        return PASS if gpus else UNKNOWN
    if "ROCR_VISIBLE_DEVICES" in variables or (facts.is_from_log and len(gpus) < 2):
        return UNKNOWN  # the devices are renumbered, or not all listed
    first = variables.get("HIP_VISIBLE_DEVICES", variables.get("CUDA_VISIBLE_DEVICES", "0")).split(",")[0].strip()
    chosen = next((gpu for index, gpu in enumerate(gpus) if first == str(index)), None)
    seen = facts.probe.device if facts.probe else None
    # An override makes every chip report the same target, so then only the order tells.
    if seen and seen.gfx and "HSA_OVERRIDE_GFX_VERSION" not in variables:
        chosen = next((gpu for gpu in gpus if gpu.gfx == seen.gfx and amd.is_integrated(seen.gfx)), None)
    if chosen is None or not chosen.integrated:
        return PASS
    card = gpus[discrete]
    choice = {"HIP_VISIBLE_DEVICES": str(discrete)}
    fix = set_defaults(f"Use the {card.name}", choice, overrule="HIP_VISIBLE_DEVICES" in variables)
    if option := fact_queries.own_settings(facts).card_option:  # it outranks any variable
        fix = manual(fix.summary, f"In the app's launch options, change {option} to {option.split()[0]} {discrete}.")
    return Finding(
        "error",
        f"torch uses the CPU's built-in graphics instead of your {card.name}",
        "The app crashes with a HIP error, or is very slow.",
        (f"The first device is {chosen.name}.", f"{card.name} is device {discrete}."),
        (fix,),
        basis=f"{chosen.name} {card.name}",
        covers=(*NO_GPU, "miopen-crash"),
    )


RULE = Rule("igpu-selected", judge)
