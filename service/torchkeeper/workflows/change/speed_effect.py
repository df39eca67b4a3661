"""Measures what a change does to the speed: in a trial before any file moves, or else across the swap."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

from torchkeeper.diagnose.speed.statistics import as_runs, block_shifts, shifts, was_host_busy
from torchkeeper.errors import Refused, Unworkable
from torchkeeper.knowledge import fact_queries
from torchkeeper.model import Arm, Facts, Measurement, Shift, Trial
from torchkeeper.observe.hardware import monitor
from torchkeeper.observe.probes.measuring import BUSY_HOST, Bench
from torchkeeper.observe.probes.trials import run_trials
from torchkeeper.workflows.change import verifying
from torchkeeper.workflows.check import probing
from torchkeeper.workflows.job import Job
from torchkeeper.workflows.locking import waiting_for


class SpeedEffect(NamedTuple):
    slower: tuple[Shift, ...] = ()
    faster: tuple[Shift, ...] = ()
    blocks: tuple[Shift, ...] = ()
    inconclusive: str | None = None


@contextmanager
def bench_for(job: Job, facts: Facts) -> Iterator[Bench]:
    with waiting_for("benchmark", job.progress), monitor.observe(job.settings.ignore_card_load) as observer:
        yield probing.bench_for(job, facts, observer).changed(own_miopen_files=fact_queries.backend(facts) == "rocm")


def time_arms(job: Job, facts: Facts, arms: Sequence[Arm]) -> tuple[Trial, ...]:
    if not verifying.can_time(facts):
        why = verifying.untimed_line(facts, facts)
        raise Refused(f"Nothing was changed, because this fix has to be timed. {why}")
    with bench_for(job, facts) as bench:
        return run_trials(bench, arms, job.progress)


def of_trial(trial: Trial) -> SpeedEffect:
    return SpeedEffect(trial.slower, trial.faster, trial.blocks)


def rehearse(job: Job, facts: Facts, arm: Arm | None) -> SpeedEffect | None:
    if arm is None or not verifying.can_time(facts) or fact_queries.core_failures(facts):
        return None
    (trial,) = time_arms(job, facts, [arm])
    if trial.failure:
        raise Unworkable(f"Nothing was changed, because torch fails with it. {trial.failure}")
    return None if trial.inconclusive else of_trial(trial)


def _between(old: Measurement, *new: Measurement) -> SpeedEffect:
    return SpeedEffect(*shifts(as_runs(old), *new), block_shifts(as_runs(old), *new))


def across(job: Job, before: Facts, after: Facts) -> SpeedEffect | None:
    """Compares the checks before and after a change that had no trial.

    A slowdown must show in two processes, both while the host was quiet.
    """
    old, new = before.measurement, after.measurement
    if not (old and new and verifying.can_time(before) and verifying.can_time(after) and old.key == new.key):
        return None
    effect = _between(old, new)
    quiet = [] if was_host_busy(new) else [new]
    while effect.slower and len(quiet) < 2:
        job.progress.say("timing again to be sure")
        with bench_for(job, after) as bench:
            _, again = bench.changed(own_miopen_files=False).run_on_quiet_host()
        if again is None or again.inconclusive or again.key != old.key:
            return SpeedEffect(inconclusive=(again and again.inconclusive) or "a second run did not finish")
        quiet.append(again)
        effect = _between(old, *quiet)
    if was_host_busy(old) and not effect.slower:  # that would hide a loss, or pass for a gain
        return SpeedEffect(inconclusive=BUSY_HOST)
    return effect
