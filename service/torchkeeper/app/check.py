"""A check: gather the facts, let the rules judge them, store the result."""

import logging
from dataclasses import dataclass, field, replace

from torchkeeper.app import failed_fixes, marks, probing, speed
from torchkeeper.app.job import Job, app_launch, exclusive, launch_digest, wait_for_installer, waiting_for
from torchkeeper.environments import activity, layout
from torchkeeper.errors import BadInput, InUse, Refused
from torchkeeper.fingerprint import hardware
from torchkeeper.fingerprint.reader import read_fingerprint
from torchkeeper.fingerprint.stamp import stamp
from torchkeeper.fixes import journal, restore_points
from torchkeeper.knowledge import cudnn, derive
from torchkeeper.knowledge.stack import BUILT_ON_TORCH
from torchkeeper.knowledge.variables import watched_only
from torchkeeper.model import Check, Depth, Environment, Facts, Finding, Fingerprint, Measurement, Result
from torchkeeper.rules.engine import by_severity, diagnose
from torchkeeper.rules.registry import RULES
from torchkeeper.store import history, watchlist
from torchkeeper.timing import attribution, felt, rating
from torchkeeper.wording import duration, felt_line, is_block, listing, now, shift_line

_RESTORABLE = {rule.name for rule in RULES if rule.restorable}
_ATTEMPTS = 3


class NoTorch(BadInput):
    def __init__(self, environment: Environment) -> None:
        super().__init__(f"There is no torch in {environment.prefix}, so there is nothing to check.")


@dataclass(frozen=True)
class States:
    latest: attribution.State = field(default_factory=dict)
    last_good: attribution.State = field(default_factory=dict)


@dataclass(frozen=True)
class LastRun:
    """The last check that ran torch."""

    trigger: str
    at: str
    inconclusive: bool


def trigger_of(files_stamp: str | None, launch: str, cards: str) -> str:
    return f"{files_stamp} {launch} {cards}"


def _expects_torch(fingerprint: Fingerprint) -> bool:
    return bool(fingerprint.torch or fingerprint.damage or fingerprint.packages.keys() & set(BUILT_ON_TORCH))


def _gather(job: Job, depth: Depth, had_torch: bool) -> Facts:
    environment = job.environment
    with hardware.observe(job.settings.ignore_card_load, identify_only=depth == "quick") as observer:
        job.progress.say("reading files")
        fingerprint = read_fingerprint(environment, job.launch)
        if not had_torch and not _expects_torch(fingerprint):
            raise NoTorch(environment)
        facts = Facts(
            fingerprint,
            layout.platform_of(environment),
            environment.python_version,
            environment.app,
            environment,
            job.launch,
            observer.hardware,
            had_torch=had_torch,
            failed_fixes=failed_fixes.known(environment, fingerprint.stamp),
            origin="environment",
        )
        if depth == "quick" or fingerprint.torch is None:
            return facts
        with waiting_for("benchmark", job.progress):
            bench = probing.bench_for(job, facts, observer)
            spared = probing.reason_to_spare_card(facts, bench)
            bench = bench.changed(
                use_card=not spared, benchmark=not spared, accelerators=depth == "deep" and not spared
            )
            job.progress.say("running torch" if spared else "running torch and timing it")
            probe, measurement = probing.probe_once(job, facts, bench)
            if spared:
                measurement = Measurement(bench.card.name if bench.card else "the card", True, "", inconclusive=spared)
            facts = speed.compare(job, replace(facts, probe=probe, measurement=measurement), bench)
            facts = (speed.try_alternatives if depth == "deep" else speed.explain_slowness)(job, facts, bench)
    return replace(facts, measurement=facts.measurement and replace(facts.measurement, rating=rating.rate(facts)))


def _reverted(environment: Environment, findings: tuple[Finding, ...]) -> dict[str, int]:
    changes = [change.journal() for change in journal.applied(environment)]
    found = {}
    for finding in findings:
        fixes = [
            i for i, item in enumerate(changes) if (item.plan.rule, item.plan.basis) == (finding.rule, finding.basis)
        ]
        if fixes:
            ours = [move.path for later in changes[fixes[-1] + 1 :] for move in later.plan.moves]
            altered = journal.altered_since(environment, changes[fixes[-1]])
            if altered and not any(path.startswith(tuple(ours)) for path in altered):
                found[finding.rule] = len(fixes)
    return found


def _with_ways_back(facts: Facts) -> Facts:
    """Looking through restore points and backups takes a moment, so it is done only when something is wrong."""
    assert facts.environment
    findings = diagnose(facts).findings
    if not any(finding.is_alarm for finding in findings):
        return facts
    is_damaged = bool(facts.fingerprint.damage)
    # If the installed files are themselves a restore point, they were good, and something else is the cause.
    was_good = restore_points.is_installed(facts.environment) and not is_damaged
    saved = None if was_good else restore_points.first_whole(restore_points.ways_back(facts.environment, is_damaged))
    point = saved.point if saved else None
    return replace(facts, restore_point=point, reverted=_reverted(facts.environment, findings))


def _notes(facts: Facts) -> tuple[str, ...]:
    faster, blocks = (facts.baseline.faster, facts.baseline.blocks) if facts.baseline else ((), ())
    notes = [f"Faster than before: {felt_line(shift)}." for shift in felt.felt(faster, blocks)]
    notes += [f"Faster than before, {shift_line(shift)}" for shift in faster if not is_block(shift.kernel)]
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
    return tuple(notes)


def saw_everything(facts: Facts) -> bool:
    card_was_spared = facts.measurement is not None and not facts.measurement.key
    return facts.fingerprint.torch is None or (facts.probe is not None and not card_was_spared)


def examine(job: Job, depth: Depth = "full") -> Check:
    """Stores no result. The caller holds the environment's lock."""
    environment, previous = job.environment, history.latest_result(job.environment.id)
    had_torch = previous is not None or bool(restore_points.saved_points(environment))
    facts = _with_ways_back(_gather(job, depth, had_torch))
    assert facts.hardware
    diagnosis = diagnose(facts)
    trigger = trigger_of(
        facts.fingerprint.stamp, launch_digest(app_launch(environment)), hardware.identity(facts.hardware)
    )
    findings = list(diagnosis.findings)
    if previous:
        # What an earlier check saw by running torch still stands if this one did not look, and nothing has changed.
        unchanged = previous.trigger == trigger and previous.launch.variables == job.launch.variables
        spoken_for = {rule for item in findings for rule in (item.rule, *(item.covers if item.is_alarm else ()))}
        untimed = {"slowdown"} & set(diagnosis.unknown) if facts.fingerprint.torch else set()
        if unchanged and (facts.measurement is None or facts.measurement.inconclusive):
            untimed.add("slow-from-start")
        findings += [
            item
            for item in previous.findings
            if item.rule not in spoken_for and (item.rule in untimed or (unchanged and not saw_everything(facts)))
        ]
    measurement, version = facts.measurement, derive.cudnn_version(facts)
    if measurement:
        measurement = replace(measurement, kernels={n: replace(k, samples=()) for n, k in measurement.kernels.items()})
    result = Result(
        environment,
        now(),
        depth,
        facts.fingerprint.torch,
        cudnn.short(version) if version else None,
        measurement,
        by_severity(marks.with_dismissals(findings, marks.load(environment.id))),
        diagnosis.unknown,
        _notes(facts),
        job.launch,
        attribution.changes_since(states_of(environment).latest, facts),
        trigger,
    )
    return Check(result, facts)


def states_of(environment: Environment) -> States:
    return history.memo(States, "states", environment.id) or States()


def _keep_if_good(job: Job, check: Check) -> None:
    facts, environment = check.facts, job.environment
    runs_well = facts.measurement and not facts.measurement.inconclusive and not derive.core_failures(facts)
    suspect = any(finding.rule in _RESTORABLE for finding in check.result.alarms)
    if not runs_well or suspect or facts.fingerprint.owner or environment.id not in watchlist.load().watched:
        return
    try:
        if job.settings.restore_points and stamp(environment) == facts.fingerprint.stamp:
            job.progress.say("saving a restore point")
            restore_points.save(environment, facts.fingerprint)
            restore_points.prune(environment, job.settings.restore_limit_gb * 1e9)
    except (Refused, OSError) as error:
        logging.getLogger(__name__).warning("No restore point for %s: %s", environment.name, error)


def _without_private_defaults(check: Check) -> Check:
    fingerprint = check.facts.fingerprint
    hook = replace(fingerprint.hook, defaults=watched_only(fingerprint.hook.defaults))
    return replace(check, facts=replace(check.facts, fingerprint=replace(fingerprint, hook=hook)))


def _is_slow_from_the_start(check: Check) -> bool:
    """Such a speed is nothing to hold later checks to, unless the user has dismissed the finding."""
    measurement = check.result.measurement
    is_rated_slow = measurement and measurement.rating and measurement.rating.verdict == "slow"
    return check.facts.baseline is None and any(
        item.rule == "slow-from-start" or (is_rated_slow and "slow-from-start" in item.covers)
        for item in check.result.alarms
    )


def record(job: Job, check: Check, announced: bool) -> None:
    """`announced`: the user is seeing this result now, so it needs no notification."""
    environment, result = job.environment.id, check.result
    new_marks = marks.after_check(marks.load(environment), result, saw_everything(check.facts))
    states = states_of(job.environment)
    latest = states.latest | attribution.state_of(check.facts)
    measurement = result.measurement
    last_run = LastRun(result.trigger, result.checked_at, bool(measurement and measurement.inconclusive))
    is_good = not result.alarms and saw_everything(check.facts)
    history.add_check(
        environment,
        _without_private_defaults(check),
        job.settings.history_checks,
        marks.saving(environment, marks.announcing(new_marks, result) if announced else new_marks),
        history.remembering("states", environment, States(latest, latest if is_good else states.last_good)),
        *([] if _is_slow_from_the_start(check) else speed.baseline_update(job, check.facts, result.checked_at)),
        *([] if result.depth == "quick" else [history.remembering("run", environment, last_run)]),
    )
    _keep_if_good(job, check)


def examine_settled(job: Job, depth: Depth) -> Check:
    """A result from the middle of an install would be a false alarm, so it is thrown away."""
    for _ in range(_ATTEMPTS):
        wait_for_installer(job)
        check = examine(job, depth)
        if stamp(job.environment) == check.facts.fingerprint.stamp and not activity.installer(job.environment):
            return check
    raise InUse(f"{job.environment.name} keeps changing. Check again when it is at rest.")


def check(job: Job, depth: Depth = "full") -> Check:
    with exclusive(job):
        found = examine_settled(job, depth)
        record(job, found, announced=True)
    return found
