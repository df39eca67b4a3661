"""Slow with no history to show it: by the card's rating, a setting tried on the spot, or another environment."""

from torchkeeper.diagnose.offers.hook import OWN_LIBRARIES_FIRST, drop_variables, is_trial_of, set_defaults
from torchkeeper.diagnose.offers.manual import manual
from torchkeeper.diagnose.rules.outcome import PASS, UNKNOWN, Judgement, Measured, Rule, lines
from torchkeeper.diagnose.speed import felt, rating
from torchkeeper.diagnose.speed.rating import Assessment, Part, Shortfall
from torchkeeper.model import Comparison, Facts, Finding, Fix, Trial
from torchkeeper.wording import change_line, felt_line, listing, reversed_shift

_FEELS: dict[Part, str] = {
    "matrix maths": "Every model is slower than it should be",
    "memory": "Every model is slower than it should be",
    "convolution": "VAE decoding and upscaling take too long",
    "attention": "Flux-like and SDXL-like steps take too long",
}
_ORDINARY_PTH_OWNERS = {"setuptools", "pywin32", "protobuf", "coloredlogs", "cuda-bindings", "virtualenv"}
_CHECK_THE_CARD = manual(
    "Check the card's power and driver",
    "Restart the PC, and turn off any power-saving mode. Plug a laptop in.",
    "Put tuning tools such as Afterburner back to their default profile.",
    "If it stays slow, install the graphics driver again.",
)
_UPDATE_TORCH = manual("Update torch", "A newer torch brings newer libraries, which may not have this problem.")


def _find_the_switch(facts: Facts, what: str) -> Fix:
    fingerprint = facts.fingerprint
    suspects = sorted(set(fingerprint.startup_owners.values()) - _ORDINARY_PTH_OWNERS)
    suspects += [name for name in fingerprint.startup_files if name == "sitecustomize.py"]
    return manual(
        f"Remove what turns {what} off",
        f"Something turns {what} off whenever this environment's Python starts, before your app does anything.",
        f"These run code at that moment: {listing(suspects, 6)}. Remove the one that you added to tune the speed."
        if suspects
        else "Look for a .pth file in site-packages, or a change made to torch's own files.",
    )


def _remedy(facts: Facts, shortfall: Shortfall | None, trial: Trial | None) -> Fix:
    if trial and trial.arm.dropped:
        return drop_variables(trial.arm.dropped)
    if trial and trial.arm.variables:
        return set_defaults(f"Run {trial.arm.label}", trial.arm.variables)
    if trial and trial.arm.preload:
        return OWN_LIBRARIES_FIRST
    part, probe = shortfall.part if shortfall else None, facts.probe
    if part == "convolution" and probe and probe.cudnn_enabled is False:
        return _find_the_switch(facts, "cuDNN")
    if part == "attention" and probe and probe.attention_enabled is False:
        return _find_the_switch(facts, "fast attention")
    return _CHECK_THE_CARD if part in ("matrix maths", "memory") else _UPDATE_TORCH


def _torch_version(facts: Facts) -> str:
    return f"{facts.fingerprint.torch and facts.fingerprint.torch.version}"


def _from_shortfall(facts: Facts, assessment: Assessment, shortfall: Shortfall, trial: Trial | None) -> Finding:
    """The finding for one slow part. `trial` is a setting that cured it."""
    losses = [reversed_shift(shift) for shift in felt.felt(trial.faster, trial.blocks)] if trial else []
    feel = felt_line(losses[0], "they should") if losses else _FEELS[shortfall.part]
    slow = f"{shortfall.part} is slow"
    if shortfall.part == "matrix maths":
        slow = f"matrix maths runs at {assessment.share or 0:.0%} of its rated speed"
    cure = f"It is faster {trial.arm.label}." if trial else "Jobs take longer than they need to."
    return Finding(
        "warning",
        f"{feel}: {slow}",
        f"That is because {shortfall.cause}." if shortfall.cause else cure,
        (
            *(item.evidence for item in assessment.shortfalls),
            *((f"Timed {trial.arm.label}:", *felt.evidence(trial.faster, trial.blocks, 4)) if trial else ()),
        ),
        (_remedy(facts, shortfall, trial),),
        basis=f"{shortfall.part} {shortfall.cause is not None} {_torch_version(facts)}",
    )


def _from_trial(facts: Facts, trial: Trial, matters: bool) -> Finding:
    return Finding(
        "warning" if matters else "info",
        f"{felt_line(felt.headline(trial.faster, trial.blocks))} {trial.arm.label}",
        "Jobs take longer than they need to." if matters else "Whole models gain under 5%, so you will hardly notice.",
        felt.evidence(trial.faster, trial.blocks),
        (_remedy(facts, None, trial),),
        basis=trial.arm.label,
    )


def _from_peer(facts: Facts, peer: Comparison) -> Finding:
    return Finding(
        "warning" if rating.is_far_behind(facts, peer) else "info",
        felt_line(felt.headline(peer.slower, peer.blocks), f"in {peer.against}"),
        "The same hardware is faster in your other environment, so the cause is in this one's software.",
        (
            *felt.evidence(peer.slower, peer.blocks),
            *lines("From that environment to this one, likeliest cause first:" if peer.changes else None),
            *(f"- {change_line(change)}" for change in peer.changes[:5]),
        ),
        (manual("Match the faster environment", f"Install the torch version that {peer.against} has."),),
        basis=_torch_version(facts),
    )


def _from_suspicion(facts: Facts, assessment: Assessment) -> Finding:
    first, was_tried = assessment.shortfalls[0], any(not trial.inconclusive for trial in facts.trials)
    return Finding(
        "info",
        f"{first.part.capitalize()} may be slower than it should be",
        f"{'No setting that was tried made it faster' if was_tried else 'No cause shows'}, so it may be normal here.",
        tuple(item.evidence for item in assessment.shortfalls),
        (_remedy(facts, first, None),),
        basis=f"odd {first.part} {_torch_version(facts)}",
    )


def judge(facts: Facts) -> Judgement:
    if facts.measurement is None or facts.measurement.inconclusive:
        return UNKNOWN
    assessment, trial = rating.assess(facts), rating.best_trial(facts)
    shortfalls = assessment.shortfalls
    found = [_from_shortfall(facts, assessment, s, trial) for s in shortfalls if rating.is_explained_by(s, trial)]
    found += [_from_shortfall(facts, assessment, s, None) for s in shortfalls if s.is_certain and s.cause]
    found += [_from_trial(facts, trial, rating.is_worth_it(trial, assessment))] if trial else []
    found += [_from_peer(facts, facts.peer)] if facts.peer and facts.peer.slower else []
    found += [_from_shortfall(facts, assessment, s, None) for s in shortfalls if s.is_certain]
    found += [_from_suspicion(facts, assessment)] if shortfalls else []
    if found:  # the best explained comes first
        return min(found, key=lambda finding: finding.severity == "info")
    return UNKNOWN if assessment.unknown and facts.measurement.on_gpu else PASS


def _measured(facts: Facts, cause: Finding) -> Measured:
    trial = rating.best_trial(facts)
    if trial and any(is_trial_of(fix, trial.arm) for fix in cause.fixes):
        return list(map(reversed_shift, trial.faster)), list(map(reversed_shift, trial.blocks))
    return (), ()


RULE = Rule("slow-from-start", judge, measured=_measured, stands_untimed="while-unchanged")
