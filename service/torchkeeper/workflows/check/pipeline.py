"""The steps of a check, in order."""

from collections.abc import Callable
from dataclasses import replace

from torchkeeper.diagnose import engine
from torchkeeper.diagnose.rules.registry import ABOUT_APP
from torchkeeper.errors import InUse
from torchkeeper.model import Check, Depth, OfferContext
from torchkeeper.observe.environments import activity
from torchkeeper.repair.transaction import journal
from torchkeeper.store import history
from torchkeeper.workflows.change import failed_fixes
from torchkeeper.workflows.check.gathering import gather, is_current
from torchkeeper.workflows.check.origins import with_origins
from torchkeeper.workflows.check.recording import record
from torchkeeper.workflows.check.summary import result_of
from torchkeeper.workflows.job import Job
from torchkeeper.workflows.locking import exclusive, wait_for_installer
from torchkeeper.workflows.runs.evidence import with_real_runs

_ATTEMPTS = 3


def examine(job: Job, depth: Depth = "full", with_app: bool = False) -> Check:
    """Gathers, judges and attaches offers, and records nothing. The caller holds the environment's lock."""
    previous = history.latest_result(job.environment.id)
    facts = with_origins(job, with_real_runs(job, gather(job, depth, previous is not None, with_app)))
    may_run = with_app or depth != "quick"
    depth = "full" if facts.timed_at else depth
    judged = engine.judge(facts)
    context = OfferContext()
    # Looking through points and backups takes a moment, and so does importing the code for it.
    if any(item.is_alarm or item.parts for item in judged.findings):
        from torchkeeper.workflows.check.ways_back import reverted_fixes, ways_back

        facts = replace(facts, reverted=reverted_fixes(job.environment, judged.findings))
        context = ways_back(job, facts, judged.findings, may_run)
    if context.updates and facts.app_check:  # a trial has shown which of the updates did it
        parts = tuple(replace(part, updates=context.updates.get(part.id, part.updates)) for part in facts.parts)
        facts = replace(facts, app_check=replace(facts.app_check, parts=parts))
        judged = engine.judge(facts)
    context = replace(context, failed_fixes=failed_fixes.known(job.environment, facts.fingerprint.stamp))
    return Check(result_of(facts, engine.attach_offers(facts, context, judged), depth, previous), facts)


def examine_settled(job: Job, depth: Depth, with_app: bool = False) -> Check:
    """Examines until no installer has come between: a result from the middle of an install would be a false alarm."""
    for _ in range(_ATTEMPTS):
        wait_for_installer(job)
        check = examine(job, depth, with_app)
        if is_current(job, check.facts) and not activity.installer(job.environment):
            return check
    raise InUse(f"{job.environment.name} keeps changing. Check again when it is at rest.")


def examine_code(job: Job) -> Check:
    """For a change that moves no package: the last run of torch stands, if there is one that still holds."""
    found = examine_settled(job, "quick", with_app=True)
    return found if found.facts.probe else examine_settled(job, "full")


def examine_unless_proven(job: Job) -> Check:
    """The last run of torch stands if it found all well, and nothing has changed. A fault is looked at afresh."""
    latest = history.latest_result(job.environment.id)
    if latest and latest.tested["speed"] and all(finding.rule in ABOUT_APP for finding in latest.alarms):
        found = examine_settled(job, "quick", with_app=True)
        if found.facts.timed_at and not found.result.gaps:
            return found
    return examine_settled(job, "full")


def check(
    job: Job,
    depth: Depth = "full",
    *,
    announced: bool = True,
    with_app: bool = False,
    before_start: Callable[[], None] = lambda: None,
    before_recording: Callable[[Check], None] = lambda found: None,
) -> Check:
    """A whole check: lock, examine, record.

    The two callbacks run under the environment's lock, and can raise to call the check off.
    """
    with exclusive(job):
        before_start()
        for change in journal.change_folders(job.environment):
            change.blank_secrets()
        found = examine_settled(job, depth, with_app)
        before_recording(found)
        return record(job, found, announced)
