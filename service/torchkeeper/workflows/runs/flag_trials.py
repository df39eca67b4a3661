"""Hands real starts and jobs to the trials of launch flags, and tells a check how those stand."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from torchkeeper.diagnose.runs import flag_trials
from torchkeeper.diagnose.runs.suspects import changes_between
from torchkeeper.knowledge import flags, signatures
from torchkeeper.model import (
    Change,
    Environment,
    Facts,
    Flags,
    FlagTrial,
    Moment,
    RealRuns,
    RunLog,
    SeenJob,
    TrialRecord,
    Workflow,
)
from torchkeeper.observe.launch import app_flags
from torchkeeper.observe.packages.fingerprinting import read_hook
from torchkeeper.payload import launch_flags
from torchkeeper.store import memos
from torchkeeper.workflows.job import Job
from torchkeeper.workflows.runs import installed

_MOST_RECORDS = 30


def running(trials: Sequence[FlagTrial], log: RunLog) -> list[TrialRecord]:
    records = (log.trials.get(trial.id) or TrialRecord(trial) for trial in trials)
    return [record for record in records if record.verdict is None]


def is_any_running(environment: Environment) -> bool:
    trials = read_hook(environment).trials
    return bool(trials and running(trials, memos.RUN_LOG.load(environment.id) or RunLog()))


class Judging:
    """For the jobs of one start. `verdicts` are those that they have led to."""

    def __init__(self, environment: Environment, start: Moment) -> None:
        self._environment = environment
        self._start = start
        self._trials = [trial for trial in read_hook(environment).trials if flag_trials.is_under(trial, start)]
        self.verdicts: list[TrialRecord] = []

    def _with(self, log: RunLog, record: TrialRecord) -> RunLog:
        if record.verdict == "withdrawn":
            from torchkeeper.repair.fixes.flags import withdraw  # seldom needed, and this process lasts

            withdraw(self._environment, record.trial)
        if record.verdict:
            self.verdicts.append(record)
        return replace(log, trials=dict(list((log.trials | {record.trial.id: record}).items())[-_MOST_RECORDS:]))

    def with_job(self, log: RunLog, workflow: Workflow, seen: SeenJob, moment: Moment) -> RunLog:
        for record in running(self._trials, log):
            log = self._with(log, flag_trials.with_job(record, workflow, seen, moment))
        return log

    def with_failed_start(self, log: RunLog, message: str) -> RunLog:
        for record in running(self._trials, log):
            log = self._with(log, flag_trials.with_failed_start(record, message, self._start))
        return log

    def is_passing(self, log: RunLog) -> bool:
        """Whether this start has flags that may not last, so that its jobs are no yardstick."""
        withdrawn = (record for record in log.trials.values() if record.verdict == "withdrawn")
        return bool(running(self._trials, log)) or any(
            record.ended and self._start.at <= record.ended.at and flag_trials.is_under(record.trial, self._start)
            for record in withdrawn
        )


def _addable(facts: Facts, log: RunLog) -> Iterator[str]:
    assert facts.environment
    options = app_flags.declared(facts.environment)
    for text, flag in signatures.flags().items():
        is_idle = flag.needs and log.start is not None and text not in log.start.needed_flags
        if not (is_idle or launch_flags.objection(text.split(), facts.launch.app_options, options)):
            yield text


def _update_since(job: Job, facts: Facts, record: TrialRecord) -> Change | None:
    then = installed.at(job.environment, record.ended)
    changes = changes_between(then, installed.present(job.environment, job.launch, facts.code)) if then else []
    return next(
        (each for each in changes if each.kind == "app" or (each.kind, each.name) == ("package", "torch")), None
    )


def _is_lasting(record: TrialRecord, present: Flags) -> bool:
    is_chosen = (record.verdict == "kept") != (record.trial.goal == "doubt")
    return is_chosen and flags.holds(present, *record.lasting)


def with_flag_trials(job: Job, facts: Facts, runs: RealRuns, log: RunLog) -> RealRuns:
    """`log` is all that is remembered, and `runs` what of it counts."""
    hook = facts.fingerprint.hook
    under_way = running(hook.trials, log)
    latest = {frozenset(flags.names_in(each.trial)): each for each in log.trials.values() if each.verdict}
    tried, doubted = [], {}
    for names, record in latest.items():
        update = _update_since(job, facts, record)
        if update is None and record.verdict == "withdrawn":
            tried += sorted(names)
        elif update and not under_way and _is_lasting(record, hook.flags):
            doubted[record.trial.id] = update
    awaited = {record.trial.trouble for record in under_way}
    regressions = {
        key: replace(regression, is_pending=True) if key in awaited else regression
        for key, regression in runs.regressions.items()
    }
    cured = awaited | {record.trial.trouble for record in latest.values() if _is_lasting(record, hook.flags)}
    symptoms = {key: symptom for key, symptom in runs.log.symptoms.items() if key not in cured}
    return replace(
        runs,
        log=replace(runs.log, trials=log.trials, symptoms=symptoms),
        regressions=regressions,
        on_trial=tuple(under_way),
        addable_flags=tuple(_addable(facts, log)) if symptoms or runs.log.troubles else (),
        tried_flags=tuple(tried),
        doubted=doubted,
    )
