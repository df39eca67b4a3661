"""A nearly full NVIDIA card on Windows, where the driver moves the overflow to system memory without a word."""

from torchkeeper.diagnose.offers.manual import manual
from torchkeeper.diagnose.rules.rule import PASS, Judgement, Rule
from torchkeeper.knowledge import fact_queries
from torchkeeper.knowledge.tables import numbers
from torchkeeper.model import Facts, Finding
from torchkeeper.wording import size

# Source: NVIDIA's support article 5490.
_FIRST_DRIVER = (536, 40)
_FIRST_WITH_SWITCH = (546, 1)
_NEARLY_FULL = 0.97


def judge(facts: Facts) -> Judgement:
    card = fact_queries.torch_card(facts)
    driver = numbers(facts.hardware.driver if facts.hardware else None)
    if facts.platform != "windows" or card is None or card.vendor != "nvidia" or driver < _FIRST_DRIVER:
        return PASS
    if not (card.memory_total and card.memory_used) or card.memory_used < card.memory_total * _NEARLY_FULL:
        return PASS
    steps = ["Use a smaller or quantised model, and close other programs that use the card."]
    if driver >= _FIRST_WITH_SWITCH:
        steps.append(
            'To get an error instead of a slow job, set "CUDA - Sysmem Fallback Policy" to "Prefer No Sysmem Fallback" '
            "for this python.exe, under Manage 3D settings in NVIDIA's control panel."
        )
    return Finding(
        "info",
        "The card's memory is nearly full",
        "What does not fit goes to system memory, and the job gets much slower with no error message.",
        (f"{size(card.memory_used)} of {size(card.memory_total)} was in use.",),
        (manual("Leave the card some room", *steps),),
    )


RULE = Rule("memory-spill", judge)
