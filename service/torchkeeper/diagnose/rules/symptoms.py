"""Values for `Finding.covers`: the rules whose findings are only symptoms of a cause, and so are not shown."""

from torchkeeper.diagnose.offers.hook import is_trial_of
from torchkeeper.diagnose.speed import rating
from torchkeeper.model import Facts, Fix

SLOWNESS = ("slowdown", "slow-from-start", "launch-bound")
# What follows when torch cannot run on the card, and when it cannot run at all.
NO_GPU = ("gpu-unavailable", "torch-broken", "wrong-results", "attention-unavailable", "old-cuda-build", *SLOWNESS)
NO_TORCH = (*NO_GPU, "numpy-abi", "companion-mismatch", "library-shadowed", "cudnn-incompatible", "vc-runtime")


def slow_start_in(facts: Facts, *workloads: rating.Workload, fix: Fix | None = None) -> tuple[str, ...]:
    """slow-from-start, unless it also shows a fault that this cause does not explain.

    The cause explains a shortfall in one of `workloads`, and whatever a trial of its `fix` cured.
    """
    trial = rating.best_trial(facts)
    shortfalls = rating.assess(facts).shortfalls
    explained = [item for item in shortfalls if item.part in workloads]
    others = [item for item in shortfalls if item.part not in workloads]
    if trial and fix and is_trial_of(fix, trial.arm):
        others = [item for item in others if not rating.is_explained_by(item, trial)]
    elif trial and not any(rating.is_explained_by(item, trial) for item in explained):
        return ()
    if any(item.is_certain for item in others):
        return ()
    return ("slow-from-start",)
