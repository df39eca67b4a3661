"""The NVIDIA driver's parts are of different versions."""

from torchkeeper.diagnose.offers.manual import manual
from torchkeeper.diagnose.rules.rule import PASS, UNKNOWN, Judgement, Rule
from torchkeeper.diagnose.rules.symptoms import NO_GPU
from torchkeeper.knowledge import fact_queries
from torchkeeper.model import Facts, Finding


def judge(facts: Facts) -> Judgement:
    if fact_queries.backend(facts) not in ("cuda", None):
        return PASS
    reported = facts.hardware.driver_error if facts.hardware else None
    line = fact_queries.known_line(facts, "driver-mismatch")
    if reported and "mismatch" in reported.lower():
        line = f"The driver answers: {reported}"
    if line is None:
        return PASS if facts.hardware else UNKNOWN
    still_works = facts.probe is not None and facts.probe.gpu_available and not fact_queries.core_failures(facts)
    effect = "The card works for now, but can stop at any time." if still_works else "No program can use the card."
    return Finding(
        "warning" if still_works else "error",
        "The NVIDIA driver is half updated",
        f"{effect} Your Python packages are fine: leave them alone.",
        (line,),
        (manual("Restart the PC", "Restart the PC.", "If that does not help, install the NVIDIA driver again."),),
        covers=(*NO_GPU, "wrong-vendor-build", "driver-too-old"),
    )


RULE = Rule("driver-mismatch", judge)
