"""Judges a trial of launch flags by the user's own jobs: by their errors, their pictures and their times."""

from dataclasses import replace
from statistics import median

from torchkeeper.diagnose.runs import learning
from torchkeeper.diagnose.runs.timings import FEWEST_AFTER, FEWEST_BEFORE, SLOWER_COMPUTER
from torchkeeper.knowledge import flags
from torchkeeper.model import FlagTrial, Moment, Pairing, RunLog, SeenJob, Series, TrialRecord, Workflow, digest
from torchkeeper.wording import counted, job_time

_WORTHWHILE = 0.95
_MOST_SAMPLES = 8  # with no clear gain by then, there is none
_MOST_JOBS = 16  # for jobs that cannot be compared
_CURED_AFTER = 3
_FAILS_FOR_GOOD = 3


def is_under(trial: FlagTrial, start: Moment) -> bool:
    """Whether that start had the trial's flags. The user's own may have kept them out."""
    names = {option.partition("=")[0] for option in start.options}
    if start.at < trial.began_at or any(flag[0] in names for flag in flags.leaving(trial.before, trial.after)):
        return False
    added = [flag for flag in trial.after.added if flag not in trial.before.added]
    return all(flags.as_option(flag) in start.options for flag in added)


def _earlier_times(trial: FlagTrial, workflow: Workflow, seen: SeenJob, moment: Moment) -> Series | None:
    """Those of the last like jobs, if no other flag differs."""
    variant = learning.like_variant(workflow, seen)
    timing = variant.timings.get(seen.work or "") if variant else None
    if timing is None:
        return None
    series = replace(timing.slow, moment=timing.latest) if timing.slow and timing.latest else timing.usual
    differing = set(series.moment.other_options(moment))
    is_comparable = differing and differing <= flags.names_in(trial) and len(series.samples) >= FEWEST_BEFORE
    return series if is_comparable else None


def _with_time(record: TrialRecord, workflow: Workflow, seen: SeenJob, moment: Moment) -> TrialRecord:
    before = _earlier_times(record.trial, workflow, seen, moment)
    if before is None or seen.sample is None:
        return record
    paces = sorted((seen.sample.pace_s, median(sample.pace_s for sample in before.samples)))
    if paces[1] > SLOWER_COMPUTER * paces[0]:
        return record
    key = digest(seen.job.workflow, seen.work, before.moment.at)
    times = tuple(sample.seconds for sample in before.samples)
    pairing = record.pairings.get(key) or Pairing(workflow.name, times, (), before.moment.versions != moment.versions)
    return replace(
        record, pairings={**record.pairings, key: replace(pairing, after=(*pairing.after, seen.sample.seconds))}
    )


def _is_faster(one: tuple[float, ...], other: tuple[float, ...]) -> bool:
    """By 5%, and with at most one of its jobs among the other's times."""
    return median(one) <= _WORTHWHILE * median(other) and sum(seconds >= min(other) for seconds in one) <= 1


def _is_slower(pairing: Pairing) -> bool:
    """A great loss needs fewer jobs to show."""
    if len(pairing.after) >= 2 and min(pairing.after) > 1.5 * max(pairing.before):
        return True
    return len(pairing.after) >= FEWEST_AFTER and _is_faster(pairing.before, pairing.after)


def figures(pairing: Pairing) -> str:
    update = ", with an update in between" if pairing.has_update else ""
    return (
        f"Your {pairing.workflow} workflow took {job_time(median(pairing.after))} that way, and "
        f"{job_time(median(pairing.before))} before (the medians of {len(pairing.after)} and {len(pairing.before)} "
        f"jobs{update})."
    )


def _ended(record: TrialRecord, is_kept: bool, reason: str, moment: Moment) -> TrialRecord:
    return replace(record, verdict="kept" if is_kept else "withdrawn", reason=reason, ended=moment, pairings={})


def _by_times(record: TrialRecord, moment: Moment) -> TrialRecord:
    pairings = sorted(record.pairings.values(), key=lambda pairing: -len(pairing.after))
    if slower := next(filter(_is_slower, pairings), None):
        return _ended(record, False, figures(slower), moment)
    is_for_speed = record.trial.goal == "speed"
    enough = [pairing for pairing in pairings if len(pairing.after) >= FEWEST_AFTER]
    if faster := next((pairing for pairing in enough if _is_faster(pairing.after, pairing.before)), None):
        return _ended(record, True, figures(faster), moment)
    if enough and (len(enough[0].after) >= _MOST_SAMPLES or record.worked >= _MOST_JOBS):
        verdict = "That is no clear gain." if is_for_speed else "That is no clear loss."
        return _ended(record, not is_for_speed, f"{figures(enough[0])} {verdict}", moment)
    if record.worked >= _MOST_JOBS:
        reason = f"{counted(record.worked, 'job')} worked. Too few were like earlier ones to compare their times."
        return _ended(record, True, reason, moment)
    return record


def _with_error(record: TrialRecord, workflow: Workflow, seen: SeenJob, moment: Moment, is_target: bool) -> TrialRecord:
    if seen.source == "user":
        return record
    error = f" {seen.error.message}" if seen.error else ""
    if is_target:
        return _ended(record, False, f"Your {workflow.name} workflow failed all the same.{error}", moment)
    has_worked = learning.last_like(workflow, seen) is not None
    if not has_worked and (record.worked or record.trial.goal == "cure"):
        return record  # nothing says that it would work without
    record = replace(record, failed=record.failed + 1)
    needed = 1 if seen.source in ("code", "inputs") else 2
    if record.failed < (needed if has_worked else _FAILS_FOR_GOOD):
        return record
    return _ended(record, False, f"Your {workflow.name} workflow failed that way.{error}", moment)


def with_job(record: TrialRecord, workflow: Workflow, seen: SeenJob, moment: Moment) -> TrialRecord:
    """`workflow` is as it was before this job."""
    trial = record.trial
    is_target = trial.goal == "cure" and (trial.trouble or "").endswith(f":{seen.job.workflow}")
    if seen.job.outcome == "interrupted":
        return record
    if seen.job.outcome == "error":
        return _with_error(record, workflow, seen, moment, is_target)
    if seen.is_blank and (is_target or not workflow.is_blank):
        return _ended(record, False, f"Your {workflow.name} workflow gave a blank picture that way.", moment)
    if is_target and seen.symptom and trial.trouble == learning.symptom_id(seen):
        return _ended(record, False, f"Your {workflow.name} workflow logged the same trouble.", moment)
    if trial.goal != "cure":
        return _by_times(_with_time(replace(record, worked=record.worked + 1), workflow, seen, moment), moment)
    # An app that works beats a faster one that does not, so the times are only told.
    record = _with_time(record, workflow, seen, moment)
    if is_target or not (trial.trouble or "").startswith(("job:", "symptom:")):
        record = replace(record, worked=record.worked + 1)
    if record.worked < _CURED_AFTER:
        return record
    times = [figures(pairing) for pairing in record.pairings.values()][:1]
    return _ended(
        record, True, " ".join([f"Your {workflow.name} workflow worked {record.worked} times.", *times]), moment
    )


def lesson_of(seen: SeenJob, log: RunLog) -> SeenJob:
    """What may be learnt from a job whose flags may not last. A new symptom may be their own doing."""
    symptom = seen.symptom if learning.symptom_id(seen) in log.symptoms else None
    return replace(seen, sample=None, is_blank=None, symptom=symptom)


def with_failed_start(record: TrialRecord, message: str, moment: Moment) -> TrialRecord:
    return _ended(record, False, f"The app did not start that way. {message}", moment)


def verdict_line(record: TrialRecord) -> str:
    phrase = flags.phrase(record.trial.before, record.trial.after)
    if record.verdict == "kept":
        return f"The app goes on starting {phrase}. {record.reason}"
    return f"From its next start on, the app no longer starts {phrase}. {record.reason}"


def waiting_line(record: TrialRecord) -> str:
    phrase = flags.phrase(record.trial.before, record.trial.after)
    so_far = f"{counted(record.worked, 'job')} so far" if record.worked else "Run your usual workflow a few times"
    return f"The start {phrase} is on trial. {so_far}."
