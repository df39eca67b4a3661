"""A torch without GPU support, beside a card that torch could use."""

from torchkeeper.knowledge import derive
from torchkeeper.model import Facts, Finding
from torchkeeper.rules import gpu_use, offers
from torchkeeper.rules.outcome import NO_GPU, PASS, UNKNOWN, Outcome, lines


def judge(facts: Facts) -> Outcome:
    backend = derive.backend(facts)
    is_mac = derive.error_line(facts, r"OS: macOS|Platform: Darwin|Device: mps")  # which has no other build
    if backend not in ("cpu", None) or gpu_use.is_declined(facts) or is_mac:
        return PASS
    line = derive.error_line(facts, r"Torch not compiled with CUDA enabled")
    card = derive.best_usable_card(facts)
    if line is None and (card is None or backend is None):
        return PASS if backend and facts.hardware and facts.hardware.complete else UNKNOWN
    return Finding(
        "error" if facts.app or line else "warning",
        f"torch cannot use your {card.name if card else 'graphics card'}: it is the CPU-only build",
        'The app stops with "Torch not compiled with CUDA enabled", or runs many times slower.',
        lines(f"{derive.torch_name(facts)} has no GPU support.", line),
        (offers.right_build(facts, card),),
        basis=card.name if card else "",
        covers=(*NO_GPU, "companion-mismatch"),
    )
