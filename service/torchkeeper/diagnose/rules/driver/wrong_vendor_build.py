"""A torch for one maker's cards, on a machine with another's."""

from torchkeeper.diagnose.offers.build import right_build
from torchkeeper.diagnose.rules import gpu_use
from torchkeeper.diagnose.rules.rule import PASS, UNKNOWN, Judgement, Rule
from torchkeeper.diagnose.rules.symptoms import NO_GPU
from torchkeeper.knowledge import fact_queries
from torchkeeper.model import Facts, Finding
from torchkeeper.wording import nonempty


def judge(facts: Facts) -> Judgement:
    torch = facts.fingerprint.torch
    hardware = facts.hardware
    vendor = fact_queries.VENDOR_OF.get(fact_queries.backend(facts))
    if torch is None or torch.backend is None or hardware is None:
        return UNKNOWN
    card = fact_queries.best_usable_card(facts)
    if vendor is None or facts.fingerprint.zluda or gpu_use.is_declined(facts) or gpu_use.is_available(facts):
        return PASS
    if card is None:
        return PASS if hardware.complete else UNKNOWN
    has_own = any(not gpu.integrated or fact_queries.is_usable(gpu) for gpu in fact_queries.cards(facts, vendor))
    if has_own or (vendor == "nvidia" and (hardware.driver or hardware.driver_error)):
        return PASS
    made_for = fact_queries.VENDOR_NAMES[vendor]
    owned = fact_queries.VENDOR_NAMES[card.vendor]
    return Finding(
        "error",
        f"This torch is made for {made_for} cards, but yours is {owned}",
        "The app finds no card and stops, or runs very slowly on the CPU.",
        nonempty(
            f"This is {fact_queries.torch_name(facts)}.",
            f"The card is {card.name}.",
            fact_queries.known_line(facts, "wrong-vendor-build"),
        ),
        (right_build(facts, card),),
        basis=f"{vendor} {card.name}",
        covers=(*NO_GPU, "companion-mismatch", "driver-too-old", "arch-unsupported", "hsa-override"),
    )


RULE = Rule("wrong-vendor-build", judge, restorable=True)
