"""Puts a check's Result together from its facts, its findings, and what still stands from the check before."""

from dataclasses import replace

from torchkeeper.app._check.gathering import saw_everything
from torchkeeper.app._launch_settings import app_launch, launch_digest, trigger_of
from torchkeeper.fingerprint import hardware
from torchkeeper.knowledge import cudnn, fact_queries
from torchkeeper.model import Depth, Facts, Finding, Measurement, Result
from torchkeeper.rules.engine import Diagnosis, by_severity
from torchkeeper.rules.registry import RULES
from torchkeeper.store import finding_status
from torchkeeper.store._memos import states_of
from torchkeeper.timing import attribution, felt
from torchkeeper.wording import duration, felt_line, is_block, listing, now, shift_line

_STANDS_UNTIMED = {rule.name: rule.stands_untimed for rule in RULES}


def _speedups(facts: Facts) -> list[str]:
    faster, blocks = (facts.baseline.faster, facts.baseline.blocks) if facts.baseline else ((), ())
    felt_gains = [f"Faster than before: {felt_line(shift)}." for shift in felt.felt(faster, blocks)]
    return felt_gains + [f"Faster than before, {shift_line(shift)}" for shift in faster if not is_block(shift.kernel)]


def _experiments(facts: Facts) -> list[str]:
    notes = []
    for trial in facts.trials:
        shifts = (*trial.faster, *trial.slower)
        feels = list(map(felt_line, felt.felt(shifts, trial.blocks)[:1]))
        moved = "; ".join([*feels, *[shift_line(shift) for shift in shifts if not is_block(shift.kernel)][:2]])
        notes.append(f"Tried {trial.arm.label}: {trial.failure or trial.inconclusive or moved or 'no difference'}")
    if facts.probe and facts.probe.accelerators:
        times = (f"{name} {duration(seconds)}" for name, seconds in facts.probe.accelerators.items())
        notes.append(f"A small network: {', '.join(times)}")
    for failure in facts.probe.failures if facts.probe else ():
        if failure.step.startswith("accelerator:"):
            notes.append(f"Could not compile with {failure.step.partition(':')[2]}: {failure.message}")
    if facts.probe and (working := [name for name, works in facts.probe.attention_backends.items() if works]):
        notes.append(f"Attention back ends that work: {listing(working, 4)}")
    return notes


def _still_standing(previous: Result, facts: Facts, diagnosis: Diagnosis, trigger: str) -> list[Finding]:
    """The earlier findings that this check could not look at, and that nothing since has put in doubt."""
    unchanged = previous.trigger == trigger and previous.launch.variables == facts.launch.variables
    is_untimed = facts.measurement is None or facts.measurement.inconclusive is not None

    def stands(rule: str) -> bool:
        if unchanged and (rule in diagnosis.errors or not saw_everything(facts)):
            return True
        holds = {"always": facts.fingerprint.torch is not None, "while-unchanged": unchanged, "never": False}
        return is_untimed and holds[_STANDS_UNTIMED.get(rule, "never")]

    spoken_for = {rule for item in diagnosis.findings for rule in (item.rule, *(item.covers if item.is_alarm else ()))}
    return [item for item in previous.findings if item.rule not in spoken_for and stands(item.rule)]


def _without_samples(measurement: Measurement) -> Measurement:
    return replace(measurement, kernels={name: replace(item, samples=()) for name, item in measurement.kernels.items()})


def result_of(facts: Facts, diagnosis: Diagnosis, depth: Depth, previous: Result | None) -> Result:
    environment = facts.environment
    assert environment and facts.hardware
    launch = launch_digest(app_launch(environment))
    trigger = trigger_of(facts.fingerprint.stamp, launch, hardware.identity(facts.hardware))
    findings = [*diagnosis.findings, *(_still_standing(previous, facts, diagnosis, trigger) if previous else ())]
    version, speedups = fact_queries.cudnn_version(facts), _speedups(facts)
    return Result(
        environment,
        now(),
        depth,
        torch=facts.fingerprint.torch,
        cudnn=cudnn.short(version) if version else None,
        measurement=facts.measurement and _without_samples(facts.measurement),
        findings=by_severity(finding_status.with_dismissals(findings, finding_status.load(environment.id))),
        unknown=diagnosis.unknown,
        notes=(*speedups, *_experiments(facts), *diagnosis.notes),
        launch=facts.launch,
        changes=attribution.changes_since(states_of(environment).latest, facts),
        trigger=trigger,
        speedup=next(iter(speedups), None),
        failed_rules=tuple(diagnosis.errors),
    )
