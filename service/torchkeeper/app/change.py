"""The one path that every change takes: stage, show, time, recheck, apply, verify, and keep or roll back."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

from torchkeeper.app import probing, proof, speed
from torchkeeper.app.check import examine, record
from torchkeeper.app.job import Job, refuse_if_in_use, waiting_for
from torchkeeper.errors import Cancelled, Refused, Unworkable
from torchkeeper.fingerprint import hardware
from torchkeeper.fingerprint.stamp import stamp
from torchkeeper.fixes import cudnn_swap, executor, hook, packages, restore_points, sources
from torchkeeper.fixes.executor import Transaction
from torchkeeper.fixes.prepared import Prepared
from torchkeeper.knowledge import derive
from torchkeeper.model import Check, Event, Facts, Finding, Fix, Hook, Measurement, Plan, Shift, Trial
from torchkeeper.store import history
from torchkeeper.timing.measuring import Bench
from torchkeeper.timing.statistics import as_runs, block_shifts, shifts
from torchkeeper.timing.trials import run_trials
from torchkeeper.wording import duration, now, sentence

Shifts = tuple[tuple[Shift, ...], tuple[Shift, ...]]  # slower, faster
_CALLS_PER_SIZE = 2000  # about how often a session runs a convolution for each search that MIOpen makes
_WORTHWHILE = 0.85


class NoGain(Refused):
    """Every setting was tried, and none was better."""


@dataclass(frozen=True)
class Options:
    source: Path | None = None  # wheels come from here, not from the network
    dry_run: bool = False
    confirm: Callable[[Plan], bool] = lambda plan: True
    confirm_download: Callable[[Fix], bool] = lambda fix: True


@dataclass(frozen=True)
class Outcome:
    plan: Plan
    lines: tuple[str, ...] = ()
    change_id: str | None = None  # None for a dry run
    check: Check | None = None


@contextmanager
def _bench(job: Job, facts: Facts) -> Iterator[Bench]:
    with waiting_for("benchmark", job.progress), hardware.observe(job.settings.ignore_card_load) as observer:
        yield probing.bench_for(job, facts, observer).changed(own_miopen_files=derive.backend(facts) == "rocm")


def _session_costs(trial: Trial) -> tuple[float, float]:
    """Time spent on convolutions, before and after, counting the search as well as the steady speed."""
    weighted = [(shift, 1) for shift in trial.first_calls] + [(shift, _CALLS_PER_SIZE) for shift in trial.timings]
    convolutions = [(shift, weight) for shift, weight in weighted if shift.kernel.startswith("conv")]
    return sum(s.before_s * weight for s, weight in convolutions), sum(s.after_s * weight for s, weight in convolutions)


def _best_miopen_setting(job: Job, facts: Facts) -> Trial:
    if not proof.can_time(facts):
        raise Refused(f"Nothing was changed, because this fix has to be timed. {proof.untimed_line(facts, facts)}")
    with _bench(job, facts) as bench:
        trials = run_trials(bench, speed.miopen_arms(facts), job.progress)
    if reason := next((trial.inconclusive for trial in trials if trial.inconclusive), None):
        raise Refused(f"Nothing was changed: {reason}. Try again when the card is idle.")
    sound = [trial for trial in trials if not trial.failure and not trial.slower]
    best = min(sound, key=lambda trial: _session_costs(trial)[1], default=None)
    if best is None or _session_costs(best)[1] > _session_costs(best)[0] * _WORTHWHILE:
        verdicts = (f"{t.arm.label} it {f'crashed ({t.failure})' if t.failure else 'was no faster'}" for t in trials)
        raise NoGain(f"Nothing was changed: {'; '.join(verdicts)}. Your present setting is the best for this card.")
    return best


def prepare(job: Job, fix: Fix, facts: Facts, transaction: Transaction, options: Options) -> Prepared:
    if fix.kind == "hook":
        return hook.prepare(fix, facts, transaction)
    if fix.kind == "tidy":
        return packages.prepare_tidy(fix, transaction)
    if fix.kind == "restore":
        points = restore_points.ways_back(job.environment, is_damaged=restore_points.is_altered(job.environment))
        if not points:
            raise Refused("There is no earlier restore point to go back to.")
        saved = restore_points.first_whole(points) or points[0]  # if all are damaged, the planner says how
        if saved.point.linked:
            return restore_points.prepare(saved, transaction)
        fix = restore_points.as_reinstall(saved.point, facts.fingerprint)
    source: sources.Source
    if options.source:
        source = sources.Folder(options.source, job.environment)
    elif (fix.install or fix.kind != "packages") and not options.confirm_download(fix):
        raise Cancelled
    else:
        source = sources.Index(job.environment, transaction.scratch, job.progress)
    if fix.kind == "cudnn":
        return cudnn_swap.prepare(fix, facts, transaction, source, job.progress)
    return packages.prepare(fix, facts, transaction, source, job.progress, job.settings.torch_index)


def _rehearse(job: Job, facts: Facts, prepared: Prepared) -> Trial | None:
    if prepared.arm is None or not proof.can_time(facts) or derive.core_failures(facts):
        return None
    with _bench(job, facts) as bench:
        (trial,) = run_trials(bench, [prepared.arm], job.progress)
    if trial.failure:
        raise Unworkable(f"Nothing was changed, because torch fails with it. {trial.failure}")
    return None if trial.inconclusive else trial


def _between(old: Measurement, *new: Measurement) -> tuple[Shifts, tuple[Shift, ...]]:
    return shifts(as_runs(old), *new), block_shifts(as_runs(old), *new)


def _shifts_across(job: Job, before: Facts, after: Facts) -> tuple[Shifts, tuple[Shift, ...]] | None:
    """With the blocks, for changes that cannot be rehearsed. A slowdown must show in a second process too."""
    old, new = before.measurement, after.measurement
    if not (old and new and proof.can_time(before) and proof.can_time(after) and old.key == new.key):
        return None
    if not shifts(as_runs(old), new)[0]:
        return _between(old, new)
    job.progress.say("timing again to be sure")
    with _bench(job, after) as bench:
        _, again = bench.timing_only().changed(own_miopen_files=False).run()
    return _between(old, new, again) if again and not again.inconclusive and again.key == old.key else None


def _first_call_line(trial: Trial) -> str:
    searches = [shift for shift in trial.first_calls if shift.kernel.startswith("conv")]
    before, after = sum(shift.before_s for shift in searches), sum(shift.after_s for shift in searches)
    return f"First convolutions: {duration(before)} -> {duration(after)}"


def apply(
    job: Job, before: Check, fix: Fix, options: Options, finding: Finding | None = None, may_slow: bool = False
) -> Outcome:
    """The caller holds the environment's lock. `may_slow`: the user chose this state, so speed is only reported."""
    environment, facts = job.environment, before.facts
    tuned = _best_miopen_setting(job, facts) if fix.kind == "miopen" else None
    if tuned:
        fix = Fix("hook", f"Run {tuned.arm.label}", "safe", hook=Hook(tuned.arm.variables))
    with executor.transaction(environment) as transaction:
        prepared = prepare(job, fix, facts, transaction, options)
        plan = replace(prepared.plan, rule=finding.rule, basis=finding.basis) if finding else prepared.plan
        if options.dry_run:
            return Outcome(plan)
        if not options.confirm(plan):
            raise Cancelled
        trial = tuned or (None if may_slow else _rehearse(job, facts, prepared))
        if trial and (reason := proof.too_slow(trial.slower, trial.blocks)):
            raise Unworkable(f"Nothing was changed, because in a trial {reason}.")
        job.progress.tick()
        refuse_if_in_use(environment)
        if stamp(environment) != facts.fingerprint.stamp:
            raise Refused(f"{environment.name} was changed by something else meanwhile, so the fix was not applied.")
        job.progress.say("swapping the files")
        transaction.apply(plan)
        after = examine(job)
        reason = proof.objection(prepared, finding, before, after, must_load=fix.kind != "hook")
        rehearsed = ((trial.slower, trial.faster), trial.blocks) if trial else None
        moved, blocks = (None if reason else rehearsed or _shifts_across(job, facts, after.facts)) or (None, ())
        reason = reason or (proof.too_slow(moved[0], blocks) if moved and not may_slow else None)
        if not reason:
            transaction.keep()
    if reason:
        history.add_event(environment.id, Event(now(), "rolled-back", plan.summary, (sentence(reason),), plan.rule))
        raise Unworkable(f"The change was rolled back, because {reason.rstrip('.')}. Everything is as it was before.")
    lines = proof.speed_lines(*moved, blocks) if moved else (proof.untimed_line(facts, after.facts),)
    if tuned:
        lines = (*(lines if tuned.faster else ()), _first_call_line(tuned))
    history.add_event(environment.id, Event(now(), "fixed", plan.summary, lines, plan.rule, transaction.id))
    if fix.kind == "restore":
        restore_points.forget_later_points(environment)
    record(job, after, announced=True)
    executor.prune(environment, job.settings.restore_limit_gb * 1e9)
    return Outcome(plan, lines, transaction.id, after)
