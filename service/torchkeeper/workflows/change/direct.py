"""The changes that a user asks for outright, with no finding behind them."""

import contextlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial

from torchkeeper.diagnose.offers import restore
from torchkeeper.diagnose.offers.by_hand import as_manual
from torchkeeper.diagnose.offers.cudnn import chosen_cudnn
from torchkeeper.diagnose.offers.hook import edit_defaults
from torchkeeper.diagnose.offers.restore import GO_BACK
from torchkeeper.diagnose.rules.app import app_broken
from torchkeeper.diagnose.rules.install import python_changed
from torchkeeper.diagnose.rules.registry import RULES
from torchkeeper.errors import BadInput, Cancelled, Overtaken, Refused
from torchkeeper.knowledge import cudnn, fact_queries
from torchkeeper.knowledge.tables import numbers
from torchkeeper.knowledge.variables import watched_names
from torchkeeper.model import Check, Cudnn, Environment, Event, Facts, Fix, Move, Plan, RestorePoint, SwapCudnn
from torchkeeper.repair.fixes import hook
from torchkeeper.repair.fixes.cudnn import swappable
from torchkeeper.repair.fixes.manual import ManualFix
from torchkeeper.repair.restore_points import choosing, held_packages, pruning, restoring, saved_points
from torchkeeper.repair.transaction import executor, journal, signatures, undo_costs, untracked
from torchkeeper.store import history
from torchkeeper.wording import listing, local_time, now
from torchkeeper.workflows.change import planning
from torchkeeper.workflows.change.applying import afterwards, has_now
from torchkeeper.workflows.change.planned import Intent, Outcome, PlannedChange, PlanOptions
from torchkeeper.workflows.check import saving
from torchkeeper.workflows.check.gathering import saw_everything
from torchkeeper.workflows.check.pipeline import examine, examine_code, examine_settled
from torchkeeper.workflows.check.recording import record
from torchkeeper.workflows.job import Job
from torchkeeper.workflows.locking import exclusive

_ABOUT_CUDNN = {rule.name for rule in RULES if rule.about_cudnn}


@dataclass(frozen=True)
class CudnnChoices:
    present: Cudnn
    candidates: list[str]


def cudnn_choices(job: Job) -> CudnnChoices:
    with exclusive(job):
        facts = examine(job, "quick").facts
    present, _, needs = swappable(facts)
    return CudnnChoices(present, cudnn.candidates(needs))


@contextmanager
def plan_cudnn(job: Job, version: str | None, options: PlanOptions) -> Iterator[PlannedChange]:
    if version is not None and ".".join(map(str, numbers(version))) != version:
        raise BadInput(f"{version} is not a cuDNN version. Write it like 8.7 or 9.19.0.56.")
    with planning.locked(job, options):
        before = planning.recheck(job, options)
        _, _, needs = swappable(before.facts)
        swap = chosen_cudnn(version, needs.cuda_major)
        if before.facts.fingerprint.owner:
            raise ManualFix(as_manual(before.facts, replace(swap, action=SwapCudnn(version, version))))
        # Noting the finding lets a later check say so if pip puts the old cuDNN back.
        finding = next((item for item in before.result.alarms if item.rule in _ABOUT_CUDNN), None)
        with planning.plan(Intent(job, before, swap, finding), options) as planned:
            yield planned


@contextmanager
def plan_defaults(
    job: Job, values: Mapping[str, str], unset: Sequence[str], options: PlanOptions
) -> Iterator[PlannedChange]:
    for name, value in values.items():
        hook.check_variable(name, value)
    with planning.locked(job, options):
        before = planning.recheck(job, options)
        present = before.facts.fingerprint.hook
        if unknown := [name for name in unset if name not in (*present.defaults, *present.dropped, hook.PRELOAD)]:
            raise BadInput(f"{unknown[0]} is not one of this environment's defaults.")
        with planning.plan(Intent(job, before, edit_defaults(values, unset), may_slow=True), options) as planned:
            yield planned


def remove_defaults_if_unneeded(job: Job) -> None:
    """Takes out all defaults, as a change that must break and slow nothing. Raises the reason to leave them."""
    with planning.locked(job, PlanOptions()):
        before = planning.recheck(job, PlanOptions())
        present = before.facts.fingerprint.hook
        affects_torch = present.preload or watched_names() & {*present.defaults, *present.dropped}
        if affects_torch and not saw_everything(before.facts):
            raise Refused("torch could not be tried on the card without them.")
        removal = edit_defaults({}, (*present.defaults, *present.dropped, hook.PRELOAD))
        with planning.plan(Intent(job, before, removal, is_optional=True), PlanOptions()) as planned:
            planned.apply()


def keep(job: Job) -> RestorePoint:
    with exclusive(job):
        check = planning.recheck(job, PlanOptions())
        facts = check.facts
        faults = [f"{item.package} is damaged" for item in facts.fingerprint.damage]
        faults += [f"torch does not work ({item.message})" for item in fact_queries.core_failures(facts)]
        faults += [item.title for item in check.result.alarms if item.rule == app_broken.RULE.name]
        if faults:
            raise Refused(f"No restore point was saved, because {faults[0]}.")
        return saving.save(job, facts, by_user=True)


def remove_point(job: Job, point_id: str, confirm: Callable[[RestorePoint], bool]) -> None:
    if not confirm(saved_points.by_id(job.environment, point_id).point):
        raise Cancelled
    with exclusive(job):
        saved = saved_points.by_id(job.environment, point_id)
        saved_points.remove(job.environment, saved)
        pruning.drop_unused_code(job.environment)
    summary = f"The restore point of torch {saved.point.torch}, saved on {local_time(saved.point.saved_at)}"
    history.add_event(job.environment.id, Event(now(), "dropped", summary))


def _no_point(environment: Environment) -> Refused:
    if others := saved_points.all_points(environment):
        return Refused(
            f"The restore points of {environment.name} are for Python {others[0].point.python}, "
            f"and it now has Python {environment.python_version}."
        )
    return Refused(f"{environment.name} has no restore point. Save one with `torchkeeper keep`.")


def _refuse_if_torch_is_the_same(environment: Environment, before: Check) -> None:
    """Going back to an older torch would not take back a change of other packages or code, as the user means to."""
    points = choosing.of_same_stack(environment, before.facts.code)
    if not points or saved_points.is_altered(environment):
        return
    kept = next((saved for saved in points if saved.point.by_user), None)
    is_app_unwell = any(item.parts for item in before.result.alarms)
    if kept or is_app_unwell or not choosing.earlier_stacks(environment):
        saved = kept or points[0]
        others = listing(
            choosing.differences(environment, saved, held_packages.installed(environment), before.facts.code)
        )
        point = saved.point
        raise Refused(
            f"torch is already as it was on {local_time(point.saved_at)}, so nothing was changed. That restore point "
            f"has {others}. To go back with all packages and code, add --all, or --to {point.id}."
        )


def _way_back(environment: Environment, facts: Facts, everything: bool, to: str | None) -> Fix:
    if to is not None:
        return restore.whole_point(choosing.by_id(environment, to).point)
    if not everything:
        return GO_BACK
    saved = choosing.last_other(environment, facts)
    if saved is None:
        raise Refused(restoring.NO_EARLIER_POINT)
    return restore.whole_point(saved.point)


@contextmanager
def plan_restore(
    job: Job, options: PlanOptions, everything: bool = False, to: str | None = None
) -> Iterator[PlannedChange]:
    with planning.locked(job, options, is_step_back=to is None):
        if not saved_points.saved_points(job.environment):
            raise _no_point(job.environment)
        # The state to go back to is known to work, so torch is not run again just to compare.
        before, stored = examine(job, "quick", with_app=True), history.latest_check(job.environment.id)
        if cause := next((item for item in before.result.findings if item.rule == python_changed.RULE.name), None):
            raise Refused(f"Going back cannot help. {cause.title}. {' '.join(cause.fixes[0].steps)}")
        fix = _way_back(job.environment, before.facts, everything, to)
        if fix is GO_BACK:
            _refuse_if_torch_is_the_same(job.environment, before)
        if stored and (stored.result.trigger, stored.result.launch) == (before.result.trigger, job.launch):
            before = Check(
                before.result, replace(stored.facts, app_check=before.facts.app_check, code=before.facts.code)
            )
        with planning.plan(Intent(job, before, fix, may_slow=True), options) as planned:
            yield planned


def _record_times(environment: Environment, plan: Plan) -> list[str]:
    """These change when an installer replaces one of the plan's packages."""
    records = (move.path for move in plan.moves if move.root == "env" and ".dist-info" in move.path)
    return [signatures.times(environment.prefix / path) for path in records]


def _undo(job: Job, change: journal.ChangeFolder, plan: Plan) -> Outcome:
    environment = job.environment
    after = None
    executor.undo(environment, change)
    lines, records = list(untracked.set_aside_lines(environment, change.id)), _record_times(environment, plan)
    with contextlib.suppress(OSError):
        saved_points.settle_after_undo(environment)
    with afterwards(lines):
        history.add_event(environment.id, Event(now(), "undone", plan.summary, tuple(lines), plan.rule, change.id))
        own = job.after_change()
        after = examine_code(own) if plan.moves_only_code else examine_settled(own, "full")
        after = record(replace(job, launch=own.launch), after, announced=True)
    if _record_times(environment, plan) != records:
        raise Overtaken(
            f'"{plan.summary}" was undone, and then something else changed the same files. {has_now(environment)}'
        )
    return Outcome(plan, tuple(lines), change.id, after)


def _reversed(move: Move) -> Move:
    if move.renamed_to:
        return replace(move, path=move.renamed_to, renamed_to=move.path)
    return replace(move, has_old=move.has_new, has_new=move.has_old, is_set_aside=False)


@contextmanager
def plan_undo(job: Job, options: PlanOptions, change_id: str | None, earlier: bool) -> Iterator[PlannedChange]:
    with planning.locked(job, options, is_step_back=change_id is None):
        applied = journal.applied(job.environment)
        while earlier and applied and executor.why_not_undoable(job.environment, applied[-1]):
            applied.pop()
        if not applied or change_id not in (None, applied[-1].id):
            raise Refused("That change has been undone already." if change_id else "There is nothing to undo.")
        plan = applied[-1].journal().plan
        reverse = tuple(map(_reversed, plan.moves))
        shown = Plan(f'Undo "{plan.summary}"', (), reverse, undo_costs.cautions(job.environment, applied[-1]))
        carry_out = None if options.dry_run else partial(_undo, job, applied[-1], plan)
        with contextlib.closing(PlannedChange(shown, carry_out, bool(shown.cautions))) as planned:
            yield planned
