"""Slow with no history to show it: by the card's rating, a setting tried on the spot, or another environment."""

from collections.abc import Iterator

from torchkeeper.diagnose.offers.hook import OWN_LIBRARIES_FIRST, drop_variables, is_trial_of, set_defaults
from torchkeeper.diagnose.offers.manual import manual
from torchkeeper.diagnose.rules.rule import PASS, UNKNOWN, Judgement, Measured, Rule
from torchkeeper.diagnose.speed import felt, rating
from torchkeeper.diagnose.speed.rating import Assessment, Shortfall, Workload
from torchkeeper.model import Comparison, Facts, Finding, Fix, Trial
from torchkeeper.wording import change_line, felt_line, listing, reversed_shift

_FEELS: dict[Workload, str] = {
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
    if "sitecustomize.py" in fingerprint.startup_files:
        suspects.append("sitecustomize.py")
    if suspects:
        step = (
            f"These run code at that moment: {listing(suspects, 6)}. Remove the one that you added to tune the speed."
        )
    else:
        step = "Look for a .pth file in site-packages, or a change made to torch's own files."
    return manual(
        f"Remove what turns {what} off",
        f"Something turns {what} off whenever this environment's Python starts, before your app does anything.",
        step,
    )


def _remedy(facts: Facts, shortfall: Shortfall | None, trial: Trial | None) -> Fix:
    if trial and trial.arm.dropped:
        return drop_variables(trial.arm.dropped)
    if trial and trial.arm.variables:
        return set_defaults(f"Run {trial.arm.label}", trial.arm.variables)
    if trial and trial.arm.preload:
        return OWN_LIBRARIES_FIRST
    workload = shortfall.part if shortfall else None
    probe = facts.probe
    if workload == "convolution" and probe and probe.cudnn_enabled is False:
        return _find_the_switch(facts, "cuDNN")
    if workload == "attention" and probe and probe.attention_enabled is False:
        return _find_the_switch(facts, "fast attention")
    return _CHECK_THE_CARD if workload in ("matrix maths", "memory") else _UPDATE_TORCH


def _torch_version(facts: Facts) -> str:
    return f"{facts.fingerprint.torch and facts.fingerprint.torch.version}"


def _from_shortfall(facts: Facts, assessment: Assessment, shortfall: Shortfall, trial: Trial | None) -> Finding:
    """The finding for one slow workload. `trial` is a setting that cured it."""
    losses = [reversed_shift(shift) for shift in felt.felt(trial.faster, trial.blocks)] if trial else []
    feel = felt_line(losses[0], "they should") if losses else _FEELS[shortfall.part]
    slow = f"{shortfall.part} is slow"
    if shortfall.part == "matrix maths":
        slow = f"matrix maths runs at {assessment.share or 0:.0%} of its rated speed"
    if shortfall.cause:
        effect = f"That is because {shortfall.cause}."
    elif trial:
        effect = f"It is faster {trial.arm.label}."
    else:
        effect = "Jobs take longer than they need to."
    evidence = [item.evidence for item in assessment.shortfalls]
    if trial:
        evidence += [f"Timed {trial.arm.label}:", *felt.evidence(trial.faster, trial.blocks, 4)]
    return Finding(
        "warning",
        f"{feel}: {slow}",
        effect,
        tuple(evidence),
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
    evidence = list(felt.evidence(peer.slower, peer.blocks))
    if peer.changes:
        evidence.append("From that environment to this one, likeliest cause first:")
        evidence += [f"- {change_line(change)}" for change in peer.changes[:5]]
    return Finding(
        "warning" if rating.is_far_behind(facts, peer) else "info",
        felt_line(felt.headline(peer.slower, peer.blocks), f"in {peer.against}"),
        "The same hardware is faster in your other environment, so the cause is in this one's software.",
        tuple(evidence),
        (manual("Match the faster environment", f"Install the torch version that {peer.against} has."),),
        basis=_torch_version(facts),
    )


def _from_suspicion(facts: Facts, assessment: Assessment) -> Finding:
    first = assessment.shortfalls[0]
    was_tried = any(not trial.inconclusive for trial in facts.trials)
    return Finding(
        "info",
        f"{first.part.capitalize()} may be slower than it should be",
        f"{'No setting that was tried made it faster' if was_tried else 'No cause shows'}, so it may be normal here.",
        tuple(item.evidence for item in assessment.shortfalls),
        (_remedy(facts, first, None),),
        basis=f"odd {first.part} {_torch_version(facts)}",
    )


def _candidates(facts: Facts, assessment: Assessment) -> Iterator[Finding]:
    """Each way to report the slowness, the best explained first."""
    trial = rating.best_trial(facts)
    for shortfall in assessment.shortfalls:
        if rating.is_explained_by(shortfall, trial):
            yield _from_shortfall(facts, assessment, shortfall, trial)
    certain = [shortfall for shortfall in assessment.shortfalls if shortfall.is_certain]
    for shortfall in certain:
        if shortfall.cause:
            yield _from_shortfall(facts, assessment, shortfall, None)
    if trial:
        yield _from_trial(facts, trial, rating.is_worth_it(trial, assessment))
    if facts.peer and facts.peer.slower:
        yield _from_peer(facts, facts.peer)
    for shortfall in certain:
        yield _from_shortfall(facts, assessment, shortfall, None)
    if assessment.shortfalls:
        yield _from_suspicion(facts, assessment)


def judge(facts: Facts) -> Judgement:
    if facts.measurement is None or facts.measurement.inconclusive:
        return UNKNOWN
    assessment = rating.assess(facts)
    if found := list(_candidates(facts, assessment)):
        return next((finding for finding in found if finding.severity != "info"), found[0])
    return UNKNOWN if assessment.unknown and facts.measurement.on_gpu else PASS


def _measured(facts: Facts, cause: Finding) -> Measured:
    trial = rating.best_trial(facts)
    if trial and any(is_trial_of(fix, trial.arm) for fix in cause.fixes):
        return Measured(list(map(reversed_shift, trial.faster)), list(map(reversed_shift, trial.blocks)))
    return Measured()


RULE = Rule("slow-from-start", judge, measured=_measured, stands_untimed="while-unchanged")
