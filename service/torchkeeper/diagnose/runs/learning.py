"""Adds one job to what is remembered. The cost does not depend on how many came before."""

from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

from torchkeeper.diagnose.runs import timings
from torchkeeper.diagnose.runs.starts import refusal_id
from torchkeeper.model import (
    Failed,
    Moment,
    RunLog,
    SeenJob,
    Slowed,
    Symptom,
    Timing,
    UsedType,
    Variant,
    Workflow,
    digest,
)
from torchkeeper.wording import job_time

_MOST_VARIANTS = 12
_MOST_TIMINGS = 4
_MOST_SYMPTOMS = 20
_MOST_WORKED_WITH = 3
_AVOIDED_ENOUGH = 3


class Learnt(NamedTuple):
    log: RunLog
    workflow: Workflow
    mended: dict[str, str]  # the id of each trouble that this job has shown to be over, and a sentence on that


def _agree(one: Mapping[str, str], other: Mapping[str, str]) -> bool:
    """In the inputs that both have, as an update may add some."""
    return all(other.get(name, value) == value for name, value in one.items())


def like_variant(workflow: Workflow, seen: SeenJob) -> Variant | None:
    return next((variant for variant in workflow.variants if _agree(variant.settings, seen.settings)), None)


def _settings_behind(seen: SeenJob) -> dict[str, str]:
    """Those that its error may depend on. No number would bring one about that is the code's."""
    return {name: seen.settings[name] for name in seen.switches} if seen.source == "code" else seen.settings


def last_like(workflow: Workflow, seen: SeenJob) -> Moment | None:
    """The last time that a job worked with all that this one's error may depend on."""
    settings = _settings_behind(seen)
    for variant in workflow.variants:
        if _agree(settings, variant.settings) and (seen.source != "text" or variant.texts == seen.texts):
            return variant.worked
    return None


def _with_failure(log: RunLog, workflow: Workflow, seen: SeenJob, moment: Moment) -> RunLog:
    key = f"job:{seen.job.workflow}"
    settings = _settings_behind(seen)
    worked = last_like(workflow, seen)
    earlier = log.failed_jobs.get(key)
    is_again = earlier is not None and not earlier.is_mended and earlier.node_type == (seen.job.node_type or "")
    if seen.source == "user" or worked is None or (worked.versions == moment.versions and not is_again):
        return log
    times = earlier.times + 1 if earlier and is_again else 1
    node_type = seen.job.node_type or ""
    failed = Failed(worked, moment, seen.parts, seen.error, workflow.name, node_type, seen.source, settings, times)
    return replace(log, failed_jobs={**log.failed_jobs, key: failed})


def _after_success(failed: Failed, seen: SeenJob, moment: Moment) -> Failed | None:
    """What is left of a failure of the same workflow."""
    is_like = _agree(failed.settings, seen.settings)
    if failed.seen.versions != moment.versions and (is_like or failed.source != "code"):
        return replace(failed, is_mended=True)  # it is back if those versions are
    if is_like or failed.avoided + 1 >= _AVOIDED_ENOUGH:
        return None
    return replace(failed, avoided=failed.avoided + 1)


def _with_success(log: RunLog, seen: SeenJob, moment: Moment, mended: dict[str, str]) -> RunLog:
    failed_jobs = dict(log.failed_jobs)
    for key in failed_jobs.keys() & {f"job:{seen.job.workflow}", *map(refusal_id, seen.node_types)}:
        failed = failed_jobs.pop(key)
        left = _after_success(failed, seen, moment)
        if left:
            failed_jobs[key] = left
        if not failed.is_mended and (left is None or left.is_mended):
            mended[key] = f"Your {failed.workflow} workflow works again."
    used = dict(log.used_types)
    for name, kind in seen.node_types.items():
        known = used.get(name)
        # Once a day, or the log would change with every job.
        if known is None or known.with_old_sockets or known.used_at[:10] != moment.at[:10]:
            used[name] = UsedType((kind.part,) if kind.part else (), moment.at, moment, kind.sockets)
    assert moment.versions
    worked_with = tuple(dict.fromkeys((moment.versions, *log.worked_with)))[:_MOST_WORKED_WITH]
    return replace(log, failed_jobs=failed_jobs, used_types=used, worked_with=worked_with)


def _with_variant(workflow: Workflow, variant: Variant, replaced: Variant | None) -> Workflow:
    others = [other for other in workflow.variants if other is not replaced]
    if len(others) >= _MOST_VARIANTS:  # settings that were tried once must not crowd out the usual ones
        others.remove(min(reversed(others), key=_weight))
    return replace(workflow, variants=(variant, *others))


def _weight(variant: Variant) -> int:
    return min(max((len(each.usual.samples) for each in variant.timings.values()), default=0), timings.FEWEST_BEFORE)


def _with_speed(
    log: RunLog, seen: SeenJob, name: str, old: Timing | None, new: Timing, mended: dict[str, str]
) -> RunLog:
    def key_of(timing: Timing) -> str:
        return f"speed:{digest(seen.job.workflow, timing.usual.moment.at)}"

    slowed = dict(log.slowed)
    if timings.is_slowed(new):
        assert new.latest
        slowed[key_of(new)] = Slowed(new.usual.moment, new.latest, seen.parts, name, new)
    elif old and slowed.pop(key_of(old), None):
        mended[key_of(old)] = f"Your {name} workflow is as fast as before: {job_time(seen.job.seconds)}."
    return replace(log, slowed=slowed)


def symptom_id(seen: SeenJob) -> str:
    return f"symptom:{seen.symptom}:{seen.job.workflow}"


def _with_symptom(log: RunLog, name: str, seen: SeenJob, moment: Moment) -> RunLog:
    symptoms = dict(log.symptoms)
    earlier = symptoms.pop(symptom_id(seen), None)
    for key, symptom in log.symptoms.items():
        if key in symptoms and key.endswith(f":{seen.job.workflow}") and seen.job.outcome == "ok":
            symptoms[key] = replace(symptom, jobs_without=symptom.jobs_without + 1)
    if seen.symptom:
        times = earlier.times + 1 if earlier else 1
        symptoms[symptom_id(seen)] = Symptom(seen.symptom, name, moment, seen.job.outcome == "error", times)
    lasting = [(key, each) for key, each in symptoms.items() if each.jobs_without < _AVOIDED_ENOUGH]
    return replace(log, symptoms=dict(lasting[-_MOST_SYMPTOMS:]))


def named(workflow: Workflow, seen: SeenJob) -> Workflow:
    return replace(workflow, name=seen.job.name or workflow.name or seen.other_name)


def with_job(log: RunLog, workflow: Workflow, seen: SeenJob, moment: Moment) -> Learnt:
    workflow = named(workflow, seen)
    if seen.is_blank is not None:
        workflow = replace(workflow, is_blank=seen.is_blank)
    log = _with_symptom(log, workflow.name, seen, moment)
    mended: dict[str, str] = {}
    if moment.versions is None or seen.job.outcome == "interrupted":
        return Learnt(log, workflow, mended)
    if seen.job.outcome == "error":
        return Learnt(_with_failure(log, workflow, seen, moment), workflow, mended)
    log = _with_success(log, seen, moment, mended)
    like = like_variant(workflow, seen)
    timed = dict(like.timings) if like else {}
    if seen.work and seen.sample:
        old = timed.pop(seen.work, None)
        timed[seen.work] = timings.with_sample(old, moment, seen.sample)
        log = _with_speed(log, seen, workflow.name, old, timed[seen.work], mended)
    variant = Variant(seen.settings, seen.texts, moment, dict(list(timed.items())[-_MOST_TIMINGS:]))
    return Learnt(log, _with_variant(workflow, variant, like), mended)
