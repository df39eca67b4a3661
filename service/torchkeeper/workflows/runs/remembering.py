"""Stores what real starts and jobs, and pasted errors, have shown."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from datetime import timedelta

from torchkeeper.diagnose.runs import learning, starts, timings
from torchkeeper.diagnose.runs.flag_trials import lesson_of, verdict_line
from torchkeeper.diagnose.runs.suspects import changes_between, name_of
from torchkeeper.knowledge.apps import profile_of
from torchkeeper.model import (
    AppError,
    Change,
    Environment,
    Event,
    Failed,
    Moment,
    NodeType,
    RunLog,
    SeenJob,
    Start,
    Versions,
    Workflow,
    digest,
)
from torchkeeper.observe.apps import whole_app
from torchkeeper.observe.runs.console import Loading
from torchkeeper.observe.runs.errors import Classified
from torchkeeper.store import database, history, memos
from torchkeeper.store.database import Statement
from torchkeeper.system import locks
from torchkeeper.wording import age, now, time_at
from torchkeeper.workflows.check.gathering import present_code
from torchkeeper.workflows.launch_settings import app_launch
from torchkeeper.workflows.runs import installed
from torchkeeper.workflows.runs.flag_trials import Judging

_TYPES_KEPT = timedelta(days=60)  # after their last use


@dataclass
class _Draft:
    log: RunLog
    statements: list[Statement] = field(default_factory=list)


def _news_in(log: RunLog) -> str:
    """Changes with what a check would make of the log, and not with every job."""
    troubles = [
        (key, each.seen.versions, (min(each.times, 2), each.is_mended) if isinstance(each, Failed) else None)
        for key, each in log.troubles.items()
    ]
    start = log.start and (log.start.stamp, log.start.loaded, list(timings.slow_nodes(log.start)))
    symptoms = sorted(key for key, each in log.symptoms.items() if each.times > 1)
    verdicts = [key for key, each in log.trials.items() if each.verdict]
    pasted = [each.seen.at for each in log.pasted.values()]
    return digest(troubles, start, pasted, symptoms, verdicts)


@contextmanager
def _editing(environment: Environment) -> Iterator[_Draft]:
    """One transaction. An app may be open twice."""
    with locks.hold(f"runs-{environment.id}"):
        before = memos.RUN_LOG.load(environment.id) or RunLog()
        draft = _Draft(before)
        yield draft
        if _news_in(draft.log) != _news_in(before):
            draft.log = replace(draft.log, revision=before.revision + 1)
            draft.statements.append(memos.RUN_NEWS.saving(environment.id, draft.log.revision))
        if draft.log != before:
            draft.statements.append(memos.RUN_LOG.saving(environment.id, draft.log))
        database.run(*draft.statements)


def _present(environment: Environment) -> Versions:
    launch = app_launch(environment)
    return installed.present(environment, launch, present_code(environment, launch))


def _remembered(environment: Environment, versions: Versions) -> str:
    memos.versions(versions.id).save(environment.id, versions)
    return versions.id


def start_at(environment: Environment, began: float, options: tuple[str, ...], process: str) -> Start:
    """If something was updated after that time, what the app runs with is not known."""
    launch = app_launch(environment)
    versions = _present(environment)
    stamp = whole_app.app_stamp(environment, launch)
    if whole_app.last_update(environment, launch) > began:
        return Start(Moment(time_at(began), None, options), process)
    return Start(Moment(time_at(began), _remembered(environment, versions), options), process, stamp)


def _without_old(log: RunLog) -> RunLog:
    return replace(
        log,
        used_types={name: use for name, use in log.used_types.items() if age(use.used_at) < _TYPES_KEPT},
        failed_jobs={key: each for key, each in log.failed_jobs.items() if age(each.seen.at) < _TYPES_KEPT},
        slowed={key: each for key, each in log.slowed.items() if age(each.seen.at) < _TYPES_KEPT},
    )


def add_start(
    environment: Environment,
    start: Start,
    loading: Loading,
    node_types: Mapping[str, NodeType] | None = None,
    broken_types: Mapping[str, AppError] | None = None,
) -> list[Event]:
    """Returns the verdicts on launch flags that it has led to."""
    app = f"app:{profile_of(environment.app).name}"
    failed = {f"node:{name}": error for name, error in loading.failed.items()}
    loaded = {f"node:{name}" for name in loading.loaded} | {
        kind.part for kind in (node_types or {}).values() if kind.part
    }
    if loading.has_started:
        loaded.add(app)
    elif loading.stopped_by:
        failed[app] = loading.stopped_by
    seconds = {f"node:{name}": seconds for name, seconds in loading.seconds.items()}
    start = replace(
        start, loaded=tuple(sorted(loaded - failed.keys())), seconds=seconds, needed_flags=loading.needed_flags
    )
    judging = Judging(environment, start.moment)
    with _editing(environment) as draft:
        draft.log = starts.with_start(_without_old(draft.log), start, failed)
        if node_types:
            draft.log = starts.with_node_types(draft.log, node_types, broken_types or {})
        if loading.stopped_by:
            draft.log = judging.with_failed_start(draft.log, loading.stopped_by.message)
        draft.statements += memos.trimming_real_runs(environment.id)
    return _noted(environment, [], judging)


def _noted(environment: Environment, confirmed: Sequence[str], judging: Judging) -> list[Event]:
    events = [Event(now(), "confirmed", line) for line in confirmed]
    events += (Event(now(), each.verdict, verdict_line(each)) for each in judging.verdicts if each.verdict)
    for event in events:
        history.add_event(environment.id, event)
    return events


def _were_told(environment: Environment, mended: Mapping[str, str]) -> list[str]:
    facts = history.latest_facts(environment.id) if mended else None
    counted = facts.runs.regressions if facts and facts.runs else {}
    return [line for key, line in mended.items() if key in counted]


def _is_hit_by(updates: Sequence[Change], seen: SeenJob) -> bool:
    """An update under the open app can break a job until the next start."""
    if seen.error is None:
        return False
    has_package = bool(seen.error.modules) and any(change.kind == "package" for change in updates)
    return has_package or any(change.kind == "app" or name_of(change) in seen.parts for change in updates)


def add_refusals(environment: Environment, start: Start, refusals: Mapping[str, AppError]) -> None:
    with _editing(environment) as draft:
        draft.log = starts.with_refusals(draft.log, refusals, replace(start.moment, at=now()))


def _noting_accelerators(environment: Environment, jobs: Sequence[SeenJob]) -> list[Statement]:
    used = {name: seen.job.ended_at for seen in jobs for name in seen.accelerators}
    if not used:
        return []
    known = memos.NODE_ACCELERATORS.load(environment.id) or {}
    statements = [memos.NODE_ACCELERATORS.saving(environment.id, known | used)]
    if used.keys() - known.keys():  # so that the service proves it
        statements.append(history.forgetting(memos.LAST_RUN.name, environment.id))
    return statements


def add_jobs(environment: Environment, start: Start, jobs: Sequence[SeenJob]) -> list[Event]:
    """Returns what they have shown: that a problem is gone, or a verdict on launch flags."""
    moment = start.moment
    judging = Judging(environment, moment)
    began_with = installed.at(environment, moment) if any(seen.error for seen in jobs) else None
    updates = changes_between(began_with, _present(environment)) if began_with else []
    mended: dict[str, str] = {}
    workflows: dict[str, Workflow] = {}
    with _editing(environment) as draft:
        known = history.known_jobs(environment.id, [seen.key for seen in jobs])
        for seen in jobs:
            job = seen.job
            if seen.key in known:
                continue
            if job.workflow:
                workflow = (
                    workflows.get(job.workflow) or memos.workflow(job.workflow).load(environment.id) or Workflow()
                )
                at = replace(moment, at=job.ended_at, versions=None if _is_hit_by(updates, seen) else moment.versions)
                draft.log = judging.with_job(draft.log, learning.named(workflow, seen), seen, at)
                lesson = lesson_of(seen, draft.log) if judging.is_passing(draft.log) else seen
                draft.log, workflows[job.workflow], over = learning.with_job(draft.log, workflow, lesson, at)
                mended |= over
                job = replace(job, name=workflows[job.workflow].name)
            draft.statements.append(history.adding_job(environment.id, seen.key, job))
        draft.statements += (memos.workflow(key).saving(environment.id, each) for key, each in workflows.items())
        draft.statements.append(history.trimming_jobs(environment.id))
        draft.statements += _noting_accelerators(environment, jobs)
    return _noted(environment, _were_told(environment, mended), judging)


def as_pasted(environment: Environment, classified: Classified) -> Failed:
    moment = Moment(now(), _remembered(environment, _present(environment)))
    parts = tuple(f"node:{name}" for name in classified.node_names)
    return Failed(None, moment, parts, classified.error, source=classified.source)


def add_pasted(environment: Environment, failures: Sequence[Failed]) -> None:
    """They take the place of those of the text before."""
    with _editing(environment) as draft:
        pasted = {f"pasted:{digest(each.error and each.error.message, each.parts)}": each for each in failures}
        draft.log = replace(draft.log, pasted=pasted)
