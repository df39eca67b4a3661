"""Offers to time a few MIOpen settings, and to make the fastest the environment's default."""

from dataclasses import replace

from torchkeeper.diagnose.offers import hook
from torchkeeper.knowledge import amd, fact_queries
from torchkeeper.knowledge.apps import profile_of
from torchkeeper.model import Arm, Facts, Fix, Hook, TuneMiopen


def miopen_trial(summary: str) -> Fix:
    steps = (
        "Time a few MIOpen settings on your card, each in a process of its own. This can take some minutes.",
        "Make the fastest this environment's default. If none is faster, nothing changes.",
    )
    return Fix(TuneMiopen(), summary, "safe", steps)


def miopen_arms(facts: Facts) -> list[Arm]:
    """The MIOpen settings that are worth timing. A value that the user has set stays as it is in every arm."""
    card = fact_queries.torch_card(facts)
    variables = fact_queries.variables(facts)
    switch_name = amd.miopen_switch_of_app(facts, card.gfx if card else None)
    switch = {switch_name: "1"} if switch_name else {}
    plain_layout = {"PYTORCH_MIOPEN_SUGGEST_NHWC": "0"}
    candidates = {"with MIOpen's quick search": amd.FAST_DEFAULTS, "with MIOpen's full search": plain_layout}
    arms = {}  # by their variables, so that no setting is timed twice
    for label, values in candidates.items():
        unset = {name: value for name, value in (switch | values).items() if name not in variables}
        if unset:
            arms[repr(unset)] = Arm(label, unset)
    return list(arms.values())


def by_hand(facts: Facts, fix: Fix) -> Fix:
    switch = profile_of(facts.app).miopen_switch
    defaults = {switch: "1"} if switch else {}
    setting = hook.by_hand(facts, fix, Hook(defaults | amd.FAST_DEFAULTS))
    return replace(setting, steps=(*setting.steps, "Time a job both ways, and keep the faster."))
