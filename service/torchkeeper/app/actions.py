"""What a user can ask to have changed."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace

from torchkeeper.app import change, dismissing, failed_fixes
from torchkeeper.app.change import Options, Outcome
from torchkeeper.app.check import NoTorch, examine, examine_settled, record
from torchkeeper.app.job import Job, exclusive, refuse_if_in_use
from torchkeeper.errors import BadInput, Cancelled, Refused, Unworkable
from torchkeeper.fixes import cudnn_swap, executor, hook, journal, restore_points
from torchkeeper.knowledge import cudnn, derive
from torchkeeper.knowledge.tables import numbers
from torchkeeper.model import Check, Cudnn, Event, Finding, Fix, Hook, Move, Plan, RestorePoint
from torchkeeper.rules import offers
from torchkeeper.rules.registry import FIX_REVERTED
from torchkeeper.store import history
from torchkeeper.wording import now

_TAKE_WHEELS = ("cudnn", "build", "packages")


class ManualFix(Refused):
    def __init__(self, fix: Fix) -> None:
        super().__init__("\n  ".join((f"This one needs you. {fix.summary}:", *fix.steps)))


@dataclass(frozen=True)
class CudnnChoices:
    present: Cudnn
    candidates: list[str]


@contextmanager
def _changing(job: Job, options: Options) -> Iterator[None]:
    if options.source and not options.source.exists():
        raise BadInput(f"{options.source} does not exist.")
    with exclusive(job):
        if not options.dry_run:
            refuse_if_in_use(job.environment)
        yield


def _look(job: Job, options: Options) -> Check:
    """What is wrong now decides, not what an older check found."""
    before = examine_settled(job, "full")
    if not options.dry_run:
        record(job, before, announced=True)
    return before


def _apply_fix(job: Job, before: Check, finding: Finding, fix: Fix, options: Options) -> Outcome:
    if fix.safety == "manual":
        raise ManualFix(fix)
    if finding.rule == FIX_REVERTED:
        finding = next(item for item in before.result.findings if item.rule in finding.covers)
    try:
        return change.apply(job, before, replace(fix, summary=fix.summary.removeprefix(offers.AGAIN)), options, finding)
    except change.NoGain:
        if not options.dry_run:
            dismissing.dismiss_locked(job, finding.rule)  # measured, and found not to matter here
        raise
    except Unworkable as error:
        if options.dry_run or (options.source and fix.kind in _TAKE_WHEELS):
            raise  # the user's own wheels say nothing of those that would be downloaded
        following = failed_fixes.record(job.environment, before.facts, finding, fix, str(error))
        steps = following.steps if following.safety == "manual" else ()
        raise type(error)("\n  ".join((f"{error}\nNext to try: {following.summary}.", *steps))) from error


def _preferred(fixes: Sequence[Fix], options: Options) -> Fix:
    if options.source:
        usable = (fix for fix in fixes if fix.kind in _TAKE_WHEELS)
    else:
        usable = (fix for fix in fixes if fix.safety != "manual" and not fix.has_failed)
    return next(usable, fixes[0])


def fix(job: Job, rule: str, options: Options, choose: Callable[[Sequence[Fix]], Fix] | None = None) -> Outcome | None:
    """None if the rule finds nothing now."""
    dismissing.require_rule(rule)
    with _changing(job, options):
        before = _look(job, options)
        finding = next((item for item in before.result.findings if item.rule == rule), None)
        if finding is None:
            if cause := next((item for item in before.result.alarms if rule in item.covers), None):
                raise Refused(f"{rule} is not reported by itself. Fix this first: {cause.title} [{cause.rule}].")
            return None
        chosen = choose(finding.fixes) if choose else _preferred(finding.fixes, options)
        return _apply_fix(job, before, finding, chosen, options)


def fix_all_safe(job: Job, options: Options, report: Callable[[Outcome], None]) -> tuple[Check, int]:
    """Each finding is tried once. Returns the latest check and the number of fixes."""
    with _changing(job, options):
        latest, tried, count = _look(job, options), {FIX_REVERTED}, 0
        while True:
            # A fix that keeps being undone is no longer a safe one.
            tried |= {rule for rule, times in latest.facts.reverted.items() if times > 1}
            offered = (
                (item, _preferred(item.fixes, options)) for item in latest.result.alarms if item.rule not in tried
            )
            finding, chosen = next(((item, fix) for item, fix in offered if fix.safety == "safe"), (None, None))
            if finding is None or chosen is None:
                return latest, count
            tried.add(finding.rule)
            outcome = _apply_fix(job, latest, finding, chosen, options)
            report(outcome)
            latest, count = outcome.check or latest, count + 1


def cudnn_choices(job: Job) -> CudnnChoices:
    with exclusive(job):
        facts = examine(job, "quick").facts
    present, _, needs = cudnn_swap.swappable(facts)
    return CudnnChoices(present, cudnn.candidates(needs))


def swap_cudnn(job: Job, version: str | None, options: Options) -> Outcome:
    if version is not None and ".".join(map(str, numbers(version))) != version:
        raise BadInput(f"{version} is not a cuDNN version. Write it like 8.7 or 9.19.0.56.")
    with _changing(job, options):
        before = _look(job, options)
        _, _, needs = cudnn_swap.swappable(before.facts)
        size = cudnn.download_bytes(needs.cuda_major)
        swap = Fix("cudnn", "Swap cuDNN", "safe", download_bytes=size, exact_cudnn=version)
        if before.facts.fingerprint.owner:
            raise ManualFix(offers.as_commands(before.facts, replace(swap, minimum_cudnn=version)))
        # Noting the finding lets a later check say so if pip puts the old cuDNN back.
        finding = next((item for item in before.result.alarms if item.rule.startswith("cudnn-")), None)
        return change.apply(job, before, swap, options, finding)


def set_defaults(job: Job, values: Mapping[str, str], unset: Sequence[str], options: Options) -> Outcome:
    for name, value in values.items():
        hook.check_variable(name, value)
    with _changing(job, options):
        before = _look(job, options)
        present = before.facts.fingerprint.hook
        if unknown := [name for name in unset if name not in (*present.defaults, *present.dropped, hook.PRELOAD)]:
            raise BadInput(f"{unknown[0]} is not one of this environment's defaults.")
        edit = Fix("hook", "Change the default variables", "safe", hook=Hook(dict(values)), unset=tuple(unset))
        return change.apply(job, before, edit, options, may_slow=True)


def keep(job: Job) -> RestorePoint:
    with exclusive(job):
        facts = _look(job, Options()).facts
        faults = [f"{item.package} is damaged" for item in facts.fingerprint.damage]
        faults += [f"torch does not work ({item.message})" for item in derive.core_failures(facts)]
        if faults:
            raise Refused(f"No restore point was saved, because {faults[0]}.")
        point = restore_points.save(job.environment, facts.fingerprint, by_user=True)
        restore_points.prune(job.environment, job.settings.restore_limit_gb * 1e9)
    return point


def restore(job: Job, options: Options) -> Outcome:
    with _changing(job, options):
        if not restore_points.saved_points(job.environment):
            raise Refused(f"{job.environment.name} has no restore point. Save one with `torchkeeper keep`.")
        # The state to go back to is known to work, so the present one is not run again just to compare.
        before, stored = examine(job, "quick"), history.latest_check(job.environment.id)
        if stored and (stored.result.trigger, stored.result.launch) == (before.result.trigger, job.launch):
            before = stored
        return change.apply(job, before, Fix("restore", "Go back", "safe"), options, may_slow=True)


def undo(job: Job, options: Options, change_id: str | None = None, earlier: bool = False) -> Outcome:
    """With `change_id`, only if that is still the last change: a stale button must not undo another.

    `earlier` passes over the latest changes whose files have been replaced since.
    """
    with _changing(job, options):
        applied = journal.applied(job.environment)
        while earlier and applied and executor.why_not_undoable(job.environment, applied[-1]):
            applied.pop()
        if not applied or change_id not in (None, applied[-1].id):
            raise Refused("That change has been undone already." if change_id else "There is nothing to undo.")
        plan = applied[-1].journal().plan
        reverse = tuple(Move(move.path, move.has_new, move.has_old) for move in plan.moves)
        shown = Plan(f'Undo "{plan.summary}"', (), reverse)
        if options.dry_run:
            return Outcome(shown)
        if not options.confirm(shown):
            raise Cancelled
        executor.undo(job.environment, applied[-1])
        history.add_event(job.environment.id, Event(now(), "undone", plan.summary, (), plan.rule, applied[-1].id))
        try:
            after = examine(job)
        except (NoTorch, Cancelled):
            return Outcome(plan, change_id=applied[-1].id)
        record(job, after, announced=True)
        return Outcome(plan, change_id=applied[-1].id, check=after)
