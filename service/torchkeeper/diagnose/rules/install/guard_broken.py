"""The guard was turned on, and does not work, or is an earlier release's."""

from dataclasses import replace

from torchkeeper.diagnose.offers.guard import GUARD
from torchkeeper.diagnose.rules.rule import PASS, Judgement, Rule
from torchkeeper.model import Facts, Finding
from torchkeeper.wording import sentence


def judge(facts: Facts) -> Judgement:
    guard = facts.guard
    if guard and guard.fault:
        return Finding(
            "warning",
            "The guard has stopped working",
            "The next install of a node can replace torch.",
            (f"{sentence(guard.fault)}.",),
            (replace(GUARD, summary="Turn the guard on again"),),
            basis=guard.fault,
        )
    if guard and guard.is_outdated:
        return Finding(
            "info",
            "The guard needs renewing",
            "It works, but was set up by an earlier torchkeeper or for another layout, and misses some installs.",
            fixes=(replace(GUARD, summary="Renew the guard"),),
            basis="outdated",
            is_reminder=True,
        )
    return PASS


RULE = Rule("guard-broken", judge)
