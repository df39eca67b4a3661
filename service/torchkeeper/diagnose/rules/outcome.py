"""What a rule is, and what it can answer."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from enum import Enum
from typing import Literal

from torchkeeper.diagnose.offers.hook import is_trial_of
from torchkeeper.diagnose.speed import rating
from torchkeeper.model import Facts, Finding, Fix, Shift


class Verdict(Enum):
    PASS = "pass"
    UNKNOWN = "unknown"


PASS, UNKNOWN = Verdict.PASS, Verdict.UNKNOWN
Judgement = Finding | Verdict
Measured = tuple[Sequence[Shift], Sequence[Shift]]  # kernels and blocks, from how they should be to how they are


@dataclass(frozen=True)
class Rule:
    name: str
    judge: Callable[[Facts], Judgement]
    restorable: bool = False  # an update can cause it, so going back is the first offer
    about_cudnn: bool = False  # a swap that the user asks for outright counts as its fix
    # The timings to hand to the finding that explains this one.
    measured: Callable[[Facts, Finding], Measured] | None = None
    # Whether its last finding stands after a check that got no timing.
    stands_untimed: Literal["never", "while-unchanged", "always"] = "never"
    about_app: bool = False  # it judges the app check
    covers_as_note: bool = False  # as a rule, only a problem takes in its symptoms


RANK = {"error": 0, "warning": 1, "info": 2}
SLOWNESS = ("slowdown", "slow-from-start", "launch-bound")
# What follows when torch cannot run on the card, and when it cannot run at all.
NO_GPU = ("gpu-unavailable", "torch-broken", "wrong-results", "attention-unavailable", "old-cuda-build", *SLOWNESS)
NO_TORCH = (*NO_GPU, "numpy-abi", "companion-mismatch", "library-shadowed", "cudnn-incompatible", "vc-runtime")


def slow_start_in(facts: Facts, *parts: rating.Part, fix: Fix | None = None) -> tuple[str, ...]:
    """For `Finding.covers`: slow-from-start, unless it also shows a fault that this cause does not explain.

    The cause explains a shortfall in one of `parts`, and whatever a trial of its `fix` cured.
    """
    trial, shortfalls = rating.best_trial(facts), rating.assess(facts).shortfalls
    others = [item for item in shortfalls if item.part not in parts]
    if trial and fix and is_trial_of(fix, trial.arm):
        others = [item for item in others if not rating.is_explained_by(item, trial)]
    elif trial and not any(rating.is_explained_by(item, trial) for item in shortfalls if item.part in parts):
        return ()
    return () if any(item.is_certain for item in others) else ("slow-from-start",)


def lines(*candidates: str | None) -> tuple[str, ...]:
    return tuple(line for line in candidates if line)
