"""A torch without GPU support, beside a card that torch could use."""

from torchkeeper.knowledge import derive
from torchkeeper.model import Facts, Finding
from torchkeeper.rules import offers
from torchkeeper.rules.outcome import NO_GPU, PASS, UNKNOWN, Outcome, lines


def judge(facts: Facts) -> Outcome:
    torch, backend = facts.fingerprint.torch, derive.backend(facts)
    on_purpose = {"--cpu", "--use-cpu", "--directml", "--use-directml"} & set(facts.launch.app_options)
    if backend not in ("cpu", None) or on_purpose or "torch-directml" in facts.fingerprint.packages:
        return PASS
    line = derive.error_line(facts, r"Torch not compiled with CUDA enabled")
    card = derive.best_usable_card(facts) if backend == "cpu" else None
    if card is None and line is None:
        return PASS if backend and facts.hardware and facts.hardware.complete else UNKNOWN
    return Finding(
        "error" if facts.app or line else "warning",
        f"torch cannot use your {card.name if card else 'graphics card'}: it is the CPU-only build",
        'The app stops with "Torch not compiled with CUDA enabled", or runs many times slower.',
        lines(f"torch {torch.version} has no GPU support." if torch else None, line),
        (offers.right_build(facts, card),),
        basis=card.name if card else "",
        covers=(*NO_GPU, "companion-mismatch"),
    )
