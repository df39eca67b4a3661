"""A kernel's output is NaN, or far from a higher-precision reference."""

import re

from torchkeeper.diagnose.offers.manual import manual
from torchkeeper.diagnose.rules.rule import PASS, UNKNOWN, Judgement, Rule
from torchkeeper.diagnose.rules.symptoms import SLOWNESS
from torchkeeper.knowledge import fact_queries
from torchkeeper.model import Facts, Finding
from torchkeeper.wording import kernel_label, nonempty, sentence


def judge(facts: Facts) -> Judgement:
    kernels = facts.measurement.kernels if facts.measurement else {}
    wrong = {name: kernel.error for name, kernel in kernels.items() if kernel.wrong}
    # On other cards that message is usually about the model, not about torch.
    has_gtx16 = any(re.search(r"GTX ?16\d0", card.name, re.I) for card in fact_queries.cards(facts))
    line = fact_queries.known_line(facts, "wrong-results") if has_gtx16 else None
    if not wrong and not line:
        return PASS if kernels else UNKNOWN
    evidence = []
    for name, error in wrong.items():
        result = "values that are not numbers (NaN)" if error is None else f"results that are {error:.0%} off"
        evidence.append(f"{sentence(kernel_label(name))} gave {result}.")
    return Finding(
        "error",
        "torch calculates wrong results",
        "Images come out black or as noise, and training goes nowhere.",
        nonempty(*evidence, line),
        (
            manual(
                "Use full precision",
                "Start ComfyUI with --force-fp32, or A1111 with --precision full --no-half. GTX 16 cards need it.",
                "If the card is overclocked or undervolted, go back to its default profile.",
            ),
        ),
        basis=repr(sorted(wrong)),
        covers=SLOWNESS,
    )


RULE = Rule("wrong-results", judge, restorable=True)
