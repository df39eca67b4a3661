"""Puts a check's Result together from its facts, its findings, and what still stands from the check before."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from torchkeeper.diagnose.code_changes import code_changes
from torchkeeper.diagnose.engine import Diagnosis, by_severity
from torchkeeper.diagnose.rules.registry import ABOUT_APP, RULES
from torchkeeper.diagnose.rules.runs import troubles
from torchkeeper.diagnose.runs.flag_trials import waiting_line
from torchkeeper.diagnose.speed import attribution, felt
from torchkeeper.knowledge import accelerators, cudnn, fact_queries
from torchkeeper.model import (
    AppCheck,
    AppSummary,
    Change,
    CodeVersion,
    Depth,
    Facts,
    Finding,
    Measurement,
    Probe,
    Result,
    digest,
)
from torchkeeper.observe.apps.whole_app import app_stamp
from torchkeeper.observe.hardware import monitor
from torchkeeper.store import finding_status
from torchkeeper.store.memos import states_of
from torchkeeper.wording import (
    accelerator_line,
    change_line,
    error_line,
    felt_line,
    is_block,
    listing,
    local_time,
    now,
    one_line,
    shift_line,
    why_unsure,
)
from torchkeeper.workflows.check.accelerators import to_prove
from torchkeeper.workflows.check.gathering import saw_everything
from torchkeeper.workflows.launch_settings import app_launch, launch_digest, trigger_of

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
    if facts.probe is None:
        return notes
    notes += [accelerator_line(accelerators.TABLE[name].label, run) for name, run in facts.accelerators.items()]
    if working := [name for name, works in facts.probe.attention_backends.items() if works]:
        notes.append(f"Attention back ends that work: {listing(working, 4)}")
    return notes


def _gaps(facts: Facts) -> list[str]:
    """The steps that gave no answer, and that neither a finding nor the timing speaks for."""
    probe, spoken_for = facts.probe or Probe(), ("kernel", "device")
    short = [step.rpartition(":")[2] for step in probe.short_of_memory if not step.startswith(spoken_for)]
    gaps = [f"Not tried, because memory ran out: {listing(short, 6)}."] if short else []
    was_card_tried = facts.measurement is not None and bool(facts.measurement.key)
    untried = [accelerators.TABLE[name].label for name in to_prove(facts) if name not in facts.accelerators]
    if untried and was_card_tried:
        gaps.append(f"Not tried yet: {listing(untried, 6)}.")
    others = (item for item in probe.failures if item not in fact_queries.core_failures(facts))
    silent = (item for item in others if item.kind == "flood" or item.step in ("libraries", "attention-backends"))
    return gaps + [
        f"The step {item.step} did not finish, so the check is incomplete. {item.message}" for item in silent
    ]


def _app_gaps(check: AppCheck | None) -> tuple[str, ...]:
    if check and check.app and check.app.state == "installs":
        return (f"Whether {check.name} starts cannot be told until its launcher has installed what it needs.",)
    return check.gaps if check else ()


def _app_notes(facts: Facts) -> Iterator[str]:
    if facts.timed_at:
        yield f"torch was last run on {local_time(facts.timed_at)}. Nothing that affects its speed has changed since."
    start = facts.runs.log.start if facts.runs else None
    if start and start.unread:
        yield f"Your jobs are not read, because {start.unread}."
    on_trial = facts.runs.on_trial if facts.runs else ()
    yield from (waiting_line(record) for record in on_trial if record.trial.goal != "cure")  # the others are awaited
    for part in facts.parts:
        if part.skipped and not part.needs_skipped:
            yield f"{one_line(part.name, 80)} loads without an optional part. {error_line(part.skipped)}"
    if untried := sorted({name.partition(".")[0] for part in facts.parts if not part.doubt for name in part.untried}):
        yield f"Imports that only the running app can try: {listing(untried, 6)}."


def _app_summary(check: AppCheck) -> AppSummary:
    others = [part for part in check.parts if part.kind != "app"]
    failing = tuple(part.name for part in others if part.state == "fails")
    unsure = {one_line(part.name, 80): why for part in others if (why := why_unsure(part))}
    loading = sum(part.state == "loads" and part.kind != "built-in" and not why_unsure(part) for part in others)
    return AppSummary(check.name, check.noun, check.stamp, check.starts, loading, failing, unsure)


class _Earlier(NamedTuple):
    standing: list[Finding]
    in_doubt: tuple[str, ...]


def _from_earlier(previous: Result, facts: Facts, diagnosis: Diagnosis, trigger: str, setup: str) -> _Earlier:
    """The earlier findings that this check could not look at. They stand, unless the files have changed since."""
    unchanged = previous.trigger == trigger and previous.launch.variables == facts.launch.variables
    is_untimed = facts.measurement is None or facts.measurement.inconclusive is not None
    spoken_for = {item.rule for item in diagnosis.findings}
    spoken_for |= {rule for item in diagnosis.findings if item.is_alarm for rule in item.covers}
    is_blind = unchanged and not saw_everything(facts)
    if facts.app_check:
        spoken_for |= ABOUT_APP
    holds = {"always": facts.fingerprint.torch is not None, "while-unchanged": unchanged, "never": False}
    standing = []
    in_doubt = list(previous.in_doubt) if is_blind and facts.probe is None else []
    for item in previous.findings:
        if item.rule in spoken_for:
            continue
        is_as_it_was = (is_blind and previous.setup in ("", setup)) or (unchanged and item.rule in diagnosis.errors)
        if item.rule in ABOUT_APP and previous.app and facts.environment:
            is_as_it_was = is_as_it_was and previous.app.stamp == app_stamp(facts.environment, facts.launch)
        if is_as_it_was or (is_untimed and holds[_STANDS_UNTIMED.get(item.rule, "never")]):
            standing.append(item)
        elif is_blind and item.is_alarm and item.rule in diagnosis.unknown:
            in_doubt.append(f"Found earlier, and not tried since the packages changed: {item.title}.")
    return _Earlier(standing, tuple(in_doubt))


def _replaced(facts: Facts) -> str | None:
    torch, origin = facts.fingerprint.torch, facts.origins.get("torch")
    if not (torch and facts.replacement) or facts.is_guarded:
        return None
    change = Change("package", "torch", facts.replacement.before, torch.version, origin.by if origin else None)
    return f"{change_line(change)}."


def _without_samples(measurement: Measurement) -> Measurement:
    return replace(measurement, kernels={name: replace(item, samples=()) for name, item in measurement.kernels.items()})


def changes_since(state: attribution.State, code: Sequence[CodeVersion] | None, facts: Facts) -> tuple[Change, ...]:
    of_code = () if code is None else code_changes(code, facts.code)
    return (*of_code, *attribution.changes_since(state, facts))


def result_of(facts: Facts, diagnosis: Diagnosis, depth: Depth, previous: Result | None) -> Result:
    environment = facts.environment
    assert environment and facts.hardware
    launch = launch_digest(app_launch(environment))
    trigger = trigger_of(facts.fingerprint.stamp, launch, monitor.identity(facts.hardware))
    setup = digest(facts.fingerprint, facts.unreadable, facts.launch.flags, facts.launch.app_options)
    earlier = _from_earlier(previous, facts, diagnosis, trigger, setup) if previous else _Earlier([], ())
    findings = [*diagnosis.findings, *earlier.standing]
    repeated = (f"From an earlier check, and not tried again: {i.title}." for i in earlier.standing if i.is_alarm)
    version = fact_queries.cudnn_version(facts)
    states = states_of(environment)
    speedups = [] if facts.timed_at else _speedups(facts)
    return Result(
        environment,
        now(),
        depth,
        torch=facts.fingerprint.torch,
        cudnn=cudnn.short(version) if version else None,
        measurement=facts.measurement and _without_samples(facts.measurement),
        findings=by_severity(finding_status.with_dismissals(findings, finding_status.load(environment.id))),
        unknown=diagnosis.unknown,
        notes=(*speedups, *_experiments(facts), *diagnosis.notes, *repeated, *_app_notes(facts)),
        launch=facts.launch,
        changes=changes_since(states.latest, states.latest_code, facts),
        trigger=trigger,
        speedup=next(iter(speedups), None),
        failed_rules=tuple(diagnosis.errors),
        gaps=(*_gaps(facts), *_app_gaps(facts.app_check), *earlier.in_doubt),
        in_doubt=earlier.in_doubt,
        setup=setup,
        app=_app_summary(facts.app_check) if facts.app_check else None,
        timed_at=facts.timed_at,
        replaced=_replaced(facts),
        awaited=troubles.awaited(facts.runs) if facts.runs else (),
        app_code=next((replace(code, stamp="") for code in facts.code if code.is_app), None),
    )
