"""A torch for one maker's cards, on a machine with another's."""

from torchkeeper.knowledge import derive
from torchkeeper.model import Facts, Finding
from torchkeeper.rules import gpu_use, offers
from torchkeeper.rules.outcome import NO_GPU, PASS, UNKNOWN, Outcome, lines


def judge(facts: Facts) -> Outcome:
    torch, hardware = facts.fingerprint.torch, facts.hardware
    vendor = derive.VENDOR_OF.get(derive.backend(facts))
    if torch is None or torch.backend is None or hardware is None:
        return UNKNOWN
    card = derive.best_usable_card(facts)
    if vendor is None or facts.fingerprint.zluda or gpu_use.is_declined(facts) or gpu_use.is_available(facts):
        return PASS
    if card is None:
        return PASS if hardware.complete else UNKNOWN
    has_own = any(not gpu.integrated or derive.is_usable(gpu) for gpu in derive.cards(facts, vendor))
    if has_own or (vendor == "nvidia" and (hardware.driver or hardware.driver_error)):
        return PASS
    return Finding(
        "error",
        f"This torch is made for {derive.VENDOR_NAMES[vendor]} cards, but yours is {derive.VENDOR_NAMES[card.vendor]}",
        "The app finds no card and stops, or runs very slowly on the CPU.",
        lines(
            f"This is {derive.torch_name(facts)}.",
            f"The card is {card.name}.",
            derive.error_line(facts, r"Found no NVIDIA driver"),
        ),
        (offers.right_build(facts, card),),
        basis=f"{vendor} {card.name}",
        covers=(*NO_GPU, "companion-mismatch", "driver-too-old", "arch-unsupported", "hsa-override"),
    )
