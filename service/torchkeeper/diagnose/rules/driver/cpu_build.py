"""A torch without GPU support, beside a card that torch could use."""

from torchkeeper.diagnose.offers.build import right_build
from torchkeeper.diagnose.rules import gpu_use
from torchkeeper.diagnose.rules.rule import PASS, UNKNOWN, Judgement, Rule
from torchkeeper.diagnose.rules.symptoms import NO_GPU
from torchkeeper.knowledge import fact_queries
from torchkeeper.model import Facts, Finding
from torchkeeper.wording import nonempty


def judge(facts: Facts) -> Judgement:
    backend = fact_queries.backend(facts)
    is_mac = fact_queries.error_line(facts, r"OS: macOS|Platform: Darwin|Device: mps")  # which has no other build
    if backend not in ("cpu", None) or gpu_use.is_declined(facts) or is_mac:
        return PASS
    line = fact_queries.known_line(facts, "cpu-build")
    card = fact_queries.best_usable_card(facts)
    if line is None and backend and fact_queries.known_line(facts, "cpu-build", "options shown"):
        line = fact_queries.known_line(facts, "cpu-build", "on the CPU")
    if line is None and (card is None or backend is None):
        return PASS if backend and facts.hardware and facts.hardware.complete else UNKNOWN
    return Finding(
        "error" if facts.app or line else "warning",
        f"torch cannot use your {card.name if card else 'graphics card'}: it is the CPU-only build",
        'The app stops with "Torch not compiled with CUDA enabled", or runs many times slower.',
        nonempty(f"{fact_queries.torch_name(facts)} has no GPU support.", line),
        (right_build(facts, card),),
        basis=card.name if card else "",
        covers=(*NO_GPU, "companion-mismatch"),
    )


RULE = Rule("cpu-build", judge, restorable=True)
