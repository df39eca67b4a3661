"""ZLUDA, which runs CUDA builds on AMD cards, is there but failing."""

from torchkeeper.diagnose.offers.manual import manual
from torchkeeper.diagnose.rules.rule import PASS, UNKNOWN, Judgement, Rule
from torchkeeper.diagnose.rules.symptoms import NO_TORCH
from torchkeeper.knowledge import fact_queries
from torchkeeper.model import Facts, Finding


def judge(facts: Facts) -> Judgement:
    if not facts.fingerprint.zluda:
        return PASS
    line = fact_queries.known_line(facts, "zluda-broken")
    if line is None:
        return UNKNOWN  # the launcher sets ZLUDA up, so torch is not run on the card here
    return Finding(
        "error",
        "ZLUDA does not work with this torch or driver",
        "Generating fails with a CUDA error.",
        (line,),
        (
            manual(
                "Run your app's ZLUDA patch script again",
                "Run the patch script that came with the app. Installing torch again would undo it.",
                "If the error began with a torch or Adrenalin update, go back to the version before.",
            ),
        ),
        covers=NO_TORCH,
    )


RULE = Rule("zluda-broken", judge, restorable=True)
