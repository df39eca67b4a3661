"""What a rule can answer."""

from enum import Enum

from torchkeeper.model import Finding


class Verdict(Enum):
    PASS = "pass"
    UNKNOWN = "unknown"


PASS, UNKNOWN = Verdict.PASS, Verdict.UNKNOWN
Outcome = Finding | Verdict

RANK = {"error": 0, "warning": 1, "info": 2}
SLOWNESS = ("slowdown", "slow-from-start", "launch-bound")
# What follows when torch cannot run on the card, and when it cannot run at all.
NO_GPU = ("gpu-unavailable", "torch-broken", "wrong-results", "attention-unavailable", "old-cuda-build", *SLOWNESS)
NO_TORCH = (*NO_GPU, "numpy-abi", "companion-mismatch", "library-shadowed", "cudnn-incompatible", "vc-runtime")


def lines(*candidates: str | None) -> tuple[str, ...]:
    return tuple(line for line in candidates if line)
