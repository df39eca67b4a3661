"""Measures what would make the app's jobs faster on this card, and plans the choice that the user takes."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

from torchkeeper import codec
from torchkeeper.diagnose.offers.hook import set_defaults
from torchkeeper.diagnose.offers.miopen import miopen_arms
from torchkeeper.diagnose.rules import gpu_use
from torchkeeper.diagnose.speed import felt, tuning
from torchkeeper.diagnose.speed.tuning import Candidate
from torchkeeper.errors import BadInput, Refused, Unworkable
from torchkeeper.knowledge import fact_queries
from torchkeeper.knowledge.apps import profile_of
from torchkeeper.model import Check, Choice, Facts, JobEffect, JobSetting, SetFlags, Tuning, digest
from torchkeeper.observe.launch import app_flags
from torchkeeper.observe.probes.measuring import Bench
from torchkeeper.observe.probes.runner import run_probe
from torchkeeper.observe.probes.trials import ROUNDS, run_trials
from torchkeeper.repair.fixes.flags import edited
from torchkeeper.store.memos import TUNING, PastTuning
from torchkeeper.wording import kernel_label, tuning_verdict
from torchkeeper.workflows.change import flags, planning, speed_effect
from torchkeeper.workflows.change.planned import Intent, PlannedChange, PlanOptions
from torchkeeper.workflows.check import accelerators, probing
from torchkeeper.workflows.errors import AlreadySo
from torchkeeper.workflows.job import Job
from torchkeeper.workflows.locking import exclusive


def known_flags(job: Job) -> set[str]:
    options = app_flags.declared(job.environment)
    fast = options["--fast"].settings if "--fast" in options else None
    return {*options, *(fast or {}).get("choices", ())}


def _refuse_if_unworkable(job: Job, facts: Facts, bench: Bench, candidate: Candidate) -> None:
    if isinstance(action := candidate.fix.action, SetFlags):
        edited(job.environment, app_flags.users_own(job.launch), facts.fingerprint.hook.flags, action)
    if name := candidate.accelerator:
        run = accelerators.prove(job, facts, bench, [name]).get(name)
        if run and not run.works:
            raise Unworkable(f"it fails here ({run.failure.message})" if run.failure else "it gives wrong numbers here")


def effects_of(bench: Bench, present: JobSetting, other: JobSetting) -> tuple[JobEffect, ...]:
    """It takes a second process to confirm a gain, and none to let go of a choice that shows none."""
    task = {"present": codec.to_plain(present), "other": codec.to_plain(other)}
    processes: list[tuning.Ratios] = []
    for _ in range(ROUNDS):
        transcript = run_probe(replace(bench.request, only="tuning", task=task))
        if transcript.failures:
            raise Unworkable(f"it fails here ({transcript.failures[0].message})")
        if not transcript.answers:
            raise Refused("The card has too little free memory to be measured. Close your apps, and try again.")
        if bench.was_card_shared(transcript):
            raise Refused("Another program used the card meanwhile. Try again when it is idle.")
        processes.append({step.partition(":")[2]: data["ratios"] for step, data in transcript.answers.items()})
        if not tuning.gains(tuning.effects(processes)):
            break
    return tuning.effects(processes)


def _tried(job: Job, facts: Facts, bench: Bench, candidate: Candidate, done: float) -> Choice:
    try:
        _refuse_if_unworkable(job, facts, bench, candidate)
        job.progress.say(f"timing {candidate.label}", done)
        effects = effects_of(bench, tuning.present_setting(facts), candidate.setting)
    except Unworkable as error:
        return Choice(candidate.id, candidate.label, (), str(error).rstrip("."))
    return tuning.choice_of(candidate.id, candidate.label, effects, candidate.fix, candidate.caution)


def _miopen_choices(job: Job, facts: Facts, bench: Bench) -> Iterator[Choice]:
    """MIOpen reads its settings once, so each needs processes of its own, as in the speed test's trials."""
    for trial in run_trials(bench, miopen_arms(facts), job.progress):
        label = trial.arm.label.removeprefix("with ")
        name = f"miopen-{label.split()[1]}"
        if reason := trial.failure or trial.inconclusive:
            yield Choice(name, label, (), f"it could not be timed ({reason})")
            continue
        moved = felt.felt((*trial.faster, *trial.slower), trial.blocks)
        found = tuple(
            JobEffect(each.kernel, kernel_label(each.kernel), each.ratio, each in moved) for each in trial.blocks
        )
        yield tuning.choice_of(name, label, found, set_defaults(f"Run {trial.arm.label}", trial.arm.variables, "ask"))


def _refuse_if_unsound(check: Check) -> None:
    """Each of these would falsify the figures, or is the better way to gain time."""
    for finding in check.result.alarms:
        if finding.severity == "error" or finding.rule in ("accelerator-broken", "triton-headers", "slowdown"):
            raise Refused(f"Fix this first: {finding.title} [{finding.rule}].")
    measurement = check.facts.measurement
    if measurement and measurement.inconclusive:
        raise Refused(f"The card cannot be measured now: {measurement.inconclusive}.")


def _key(job: Job, facts: Facts) -> str:
    return digest(*probing.setup_key(job, facts), facts.app_traits, sorted(known_flags(job)))


def _measure(job: Job, check: Check) -> Tuning:
    _refuse_if_unsound(check)
    facts, app = check.facts, profile_of(check.facts.app)
    if gpu_use.is_declined(facts) or not (facts.measurement and facts.measurement.on_gpu):
        return Tuning("the processor", why_none="the app runs on the processor, and all the choices are for cards")
    device, backend = facts.measurement.device, fact_queries.backend(facts)
    listed = list(tuning.candidates(facts, known_flags(job))) if app.runs and backend != "xpu" else []
    with speed_effect.bench_for(job, facts) as bench:
        if reason := probing.reason_to_spare_card(facts, bench):
            raise Refused(f"The card cannot be measured now: {reason}.")
        choices = [_tried(job, facts, bench, each, count / len(listed)) for count, each in enumerate(listed)]
        if backend == "rocm":
            choices += _miopen_choices(job, facts, bench)
    why_none = None if choices else f"torchkeeper knows no setting to try for {job.environment.name} on this card"
    result = Tuning(device, tuning.best_first(choices), why_none)
    TUNING.save(job.environment.id, PastTuning(_key(job, facts), result))
    return result


def tune(job: Job) -> Tuning:
    with exclusive(job):
        return _measure(job, planning.recheck(job, PlanOptions(), may_reuse=True))


def _chosen(measured: Tuning, name: str | None) -> Choice:
    if name is None and not measured.offers:
        raise AlreadySo(tuning_verdict(measured))
    choice = next((choice for choice in measured.choices if name in (None, choice.id)), None)
    if choice is None:
        raise BadInput(f"There is no choice {name} here. `torchkeeper tune` lists them.")
    return choice


@contextmanager
def plan_tune(job: Job, name: str | None, options: PlanOptions) -> Iterator[PlannedChange]:
    with planning.locked(job, options):
        before = planning.recheck(job, options, may_reuse=True)
        past = TUNING.load(job.environment.id)
        choice = _chosen(past.tuning if past and past.key == _key(job, before.facts) else _measure(job, before), name)
        if choice.fix is None:
            raise Refused(f"{choice.label} is not offered, because {choice.why_not}.")
        is_flag = isinstance(choice.fix.action, SetFlags)
        if not is_flag:  # the speed test judges those, against a timing of just now
            before = planning.recheck(job, options)
        cautions = flags.cautions_of(job, choice.fix)
        intent = Intent(
            job, before, choice.fix, may_slow=is_flag, is_optional=True, notes=choice.notes, cautions=cautions
        )
        with planning.plan(intent, options) as planned:
            yield planned
