"""Jobs that end well, but slowly. A log lacks the picture's size, so this is a note, and its advice a trial."""

from collections.abc import Sequence

from torchkeeper.diagnose.offers.manual import manual
from torchkeeper.diagnose.rules.errors import flags
from torchkeeper.diagnose.rules.errors.case import Case, distinct_fixes
from torchkeeper.diagnose.runs.symptoms import NOTICEABLE_S, WAITS, is_mostly_waiting
from torchkeeper.knowledge.signatures import cures_of_slow_jobs
from torchkeeper.model import SLOW_JOBS, Finding
from torchkeeper.model.pasted import LoggedJob

_SLOW_STEP = 10  # seconds
_SMALLER = manual(
    "Leave the card some room",
    "Close other programs that use it, or use a smaller or quantised model or a lower resolution.",
)


def _slowed(jobs: Sequence[LoggedJob]) -> tuple[float, float] | None:
    """The times of a job and of a later one that looks the same."""
    fastest: dict[tuple[int, ...], LoggedJob] = {}
    for job in jobs:
        if not job.seconds:
            continue
        best = fastest.setdefault(job.steps, job)
        assert best.seconds
        if set(job.models) <= set(best.models) and job.seconds > max(2 * best.seconds, best.seconds + NOTICEABLE_S):
            return best.seconds, job.seconds
        if job.seconds < best.seconds:
            fastest[job.steps] = job
    return None


def _waits(jobs: Sequence[LoggedJob]) -> LoggedJob | None:
    """A job after the first, if every one of those spends most of its time outside sampling."""
    later = [job for job in jobs[1:] if job.seconds]
    waiting = [job for job in later if is_mostly_waiting(job.seconds or 0, job.sampling_seconds)]
    return later[-1] if later and waiting == later else None


def _note(case: Case, title: str, evidence: str, symptom: str) -> Finding:
    cures = (cure.split(" ", 1) for cure in cures_of_slow_jobs(symptom))
    fixes = distinct_fixes(flags.add(case, flag) if verb == "add" else flags.drop(case, flag) for verb, flag in cures)
    effect = "The log does not show how large the jobs are. If they used to be faster, try one of these at a time."
    return Finding("info", title, effect, (evidence,), (*fixes[:3], _SMALLER), rule=SLOW_JOBS)


def judge(case: Case) -> Finding | None:
    if case.facts.app != "comfyui":
        return None
    jobs = case.pasted.jobs
    if times := _slowed(jobs):
        evidence = f"A job took {times[0]:.0f} s, and a later one with the same models and steps {times[1]:.0f} s."
        return _note(case, "The jobs get slower as they go on", evidence, "worsening")
    if job := _waits(jobs):
        evidence = (
            f"A job after the first took {job.seconds:.0f} s, of which {job.sampling_seconds:.0f} s were sampling."
        )
        title = "Most of each job's time is not sampling, so the models may be loaded anew each time"
        return _note(case, title, evidence, WAITS)
    slowest = max(jobs, key=lambda job: job.step_seconds, default=LoggedJob())
    if slowest.step_seconds < _SLOW_STEP:
        return None
    evidence = f"A step took {slowest.step_seconds:.0f} s."
    if slowest.is_partly_loaded:
        title = "The steps are slow, and the model does not fit into the card's memory"
        return _note(case, title, evidence, "offloads")
    return _note(case, "The steps are slow", evidence, "steps")
