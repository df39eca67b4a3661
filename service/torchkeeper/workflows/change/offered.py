"""Plans the fixes that findings offer, and remembers those that do not work."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import replace
from datetime import timedelta
from functools import partial

from torchkeeper.diagnose.offers.ranking import with_plain_summary
from torchkeeper.diagnose.rules.registry import FIX_REVERTED
from torchkeeper.errors import BadInput, Refused, Unworkable
from torchkeeper.model import REQUIREMENTS, Check, Facts, Finding, Fix, Result
from torchkeeper.repair.fixes.base import NoGain, kind_of
from torchkeeper.store import history
from torchkeeper.wording import age
from torchkeeper.workflows import dismissing
from torchkeeper.workflows.change import failed_fixes, planning
from torchkeeper.workflows.change.planned import Intent, Outcome, PlannedChange, PlanOptions
from torchkeeper.workflows.errors import NothingToFix
from torchkeeper.workflows.job import Job

_STILL_A_YARDSTICK = timedelta(hours=1)


@contextmanager
def _noting_failure(job: Job, facts: Facts, finding: Finding, fix: Fix, options: PlanOptions) -> Iterator[None]:
    try:
        yield
    except NoGain:
        if not options.dry_run:
            dismissing.dismiss_locked(job, finding.rule)  # measured, and found not to matter here
        raise
    except Unworkable as error:
        if options.dry_run or (options.source and kind_of(fix).takes_wheels(fix.action)):
            raise  # the user's own wheels say nothing of those that would be downloaded
        following = failed_fixes.record(job.environment, facts, finding, fix, str(error))
        steps = following.steps if following.safety == "manual" else ()
        raise type(error)("\n  ".join((f"{error}\nNext to try: {following.summary}.", *steps))) from error


def _plan_offer(
    job: Job, before: Check, finding: Finding, fix: Fix, options: PlanOptions
) -> AbstractContextManager[PlannedChange]:
    if finding.rule == FIX_REVERTED:
        finding = next(item for item in before.result.findings if item.rule in finding.covers)
    # An app that loads beats a faster one that does not.
    mends_loading = any(part != REQUIREMENTS for part in finding.parts)
    may_slow = mends_loading or kind_of(fix).goes_back
    intent = Intent(job, before, with_plain_summary(fix), finding, may_slow)
    return planning.plan(intent, options, partial(_noting_failure, job, before.facts, finding, fix, options))


def _preferred(fixes: Sequence[Fix], options: PlanOptions) -> Fix:
    if options.source:
        usable = (fix for fix in fixes if kind_of(fix).takes_wheels(fix.action))
    else:
        usable = (fix for fix in fixes if fix.safety != "manual" and not fix.has_failed)
    return next(usable, fixes[0])


def _same_as(shown: Fix, fixes: Sequence[Fix]) -> Fix:
    """The present offer that does and says what the user was shown."""
    for fix in fixes:
        if (fix.action, fix.summary) != (shown.action, shown.summary):
            continue
        has_new_cautions = fix.safety == "ask" and set(shown.steps) < set(fix.steps)
        if fix.safety == shown.safety or has_new_cautions:
            return replace(fix, steps=shown.steps)  # what the user did not see is a surprise in the plan
    raise Refused("Things have changed since that fix was offered. Check again, to see the present one.")


def _chosen(finding: Finding, choice: int | Fix | None, options: PlanOptions) -> Fix:
    if choice is None:
        return _preferred(finding.fixes, options)
    if isinstance(choice, Fix):
        return _same_as(choice, finding.fixes)
    if not 1 <= choice <= len(finding.fixes):
        raise BadInput(f"There is no choice {choice}: {finding.rule} has {len(finding.fixes)}.")
    return finding.fixes[choice - 1]


def _expected(result: Result | None, rule: str, choice: int | Fix | None, options: PlanOptions) -> Fix | None:
    """The fix that would be chosen, going by that check."""
    if result is None:
        return None
    for finding in result.findings:
        if finding.rule == rule:
            with suppress(BadInput, Refused):
                return _chosen(finding, choice, options)
    return None


def _recheck(job: Job, options: PlanOptions, has_work: Callable[[Result], bool]) -> Check:
    """An old timing can show that there is nothing to do, but is no yardstick for a change."""
    before = planning.recheck(job, options, may_reuse=True)
    is_old = before.result.timed_at is not None and age(before.result.timed_at) > _STILL_A_YARDSTICK
    return planning.recheck(job, options) if is_old and has_work(before.result) else before


def _recheck_for(job: Job, rule: str, choice: int | Fix | None, options: PlanOptions) -> Check:
    """torch is not timed again for a fix that moves only code."""
    expected = _expected(history.latest_result(job.environment.id), rule, choice, options)
    if expected and expected.moves_only_code:
        before = planning.recheck(job, options, only_code=True)
        expected = _expected(before.result, rule, choice, options)
        if expected is None or expected.moves_only_code:
            return before
    return _recheck(job, options, lambda result: any(finding.rule == rule for finding in result.findings))


@contextmanager
def plan_fix(job: Job, rule: str, options: PlanOptions, choice: int | Fix | None) -> Iterator[PlannedChange]:
    dismissing.require_rule(rule)
    with planning.locked(job, options):
        before = _recheck_for(job, rule, choice, options)
        finding = next((item for item in before.result.findings if item.rule == rule), None)
        if finding is None:
            if cause := next((item for item in before.result.alarms if rule in item.covers), None):
                raise Refused(f"{rule} is not reported by itself. Fix this first: {cause.title} [{cause.rule}].")
            if rule in before.result.failed_rules:
                raise Refused(f"Nothing was changed: a mistake in torchkeeper kept it from checking {rule}.")
            raise NothingToFix(job.environment, rule)
        chosen = _chosen(finding, choice, options)
        with _plan_offer(job, before, finding, chosen, options) as planned:
            yield planned


def _next_safe_fix(check: Check, tried: set[str], options: PlanOptions) -> tuple[Finding, Fix] | None:
    for finding in check.result.alarms:
        if finding.rule not in tried and (fix := _preferred(finding.fixes, options)).safety == "safe":
            return finding, fix
    return None


def fix_all_safe(job: Job, options: PlanOptions, carry_out: Callable[[PlannedChange], Outcome]) -> tuple[Check, int]:
    """Plans each problem's safe fix, and hands it to `carry_out`.

    Each finding is tried once. Returns the latest check and the number of fixes.
    """
    with planning.locked(job, options):
        latest = _recheck(job, options, lambda result: bool(result.alarms))
        tried = {FIX_REVERTED}
        count = 0
        while True:
            # A fix that keeps being undone is no longer a safe one.
            tried |= {rule for rule, times in latest.facts.reverted.items() if times > 1}
            offer = _next_safe_fix(latest, tried, options)
            if offer is None:
                return latest, count
            finding, fix = offer
            tried.add(finding.rule)
            with _plan_offer(job, latest, finding, fix, options) as planned:
                outcome = carry_out(planned)
            latest = outcome.check or latest
            count += 1
