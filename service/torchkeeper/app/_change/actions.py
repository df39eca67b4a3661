"""The changes that a user asks for outright, with no finding behind them."""

import contextlib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial

from torchkeeper._fix_kinds import kind_of
from torchkeeper._fix_kinds.cudnn import chosen_cudnn
from torchkeeper._fix_kinds.hook import edit_defaults
from torchkeeper._fix_kinds.manual import ManualFix
from torchkeeper._fix_kinds.restore import GO_BACK
from torchkeeper.app._change import planning
from torchkeeper.app._change.planned import Intent, Outcome, PlannedChange, PlanOptions
from torchkeeper.app._check.pipeline import examine
from torchkeeper.app._check.recording import record
from torchkeeper.app._context import Job
from torchkeeper.app._errors import NoTorch
from torchkeeper.app._exclusive_use import exclusive, refuse_if_in_use
from torchkeeper.errors import BadInput, Cancelled, Refused
from torchkeeper.fixes import cudnn_swap, executor, hook, journal, restore_points
from torchkeeper.knowledge import cudnn, fact_queries
from torchkeeper.knowledge.tables import numbers
from torchkeeper.model import Cudnn, Event, Move, Plan, RestorePoint
from torchkeeper.rules.registry import RULES
from torchkeeper.store import history
from torchkeeper.wording import now

_ABOUT_CUDNN = {rule.name for rule in RULES if rule.about_cudnn}


@dataclass(frozen=True)
class CudnnChoices:
    present: Cudnn
    candidates: list[str]


def cudnn_choices(job: Job) -> CudnnChoices:
    with exclusive(job):
        facts = examine(job, "quick").facts
    present, _, needs = cudnn_swap.swappable(facts)
    return CudnnChoices(present, cudnn.candidates(needs))


@contextmanager
def plan_cudnn(job: Job, version: str | None, options: PlanOptions) -> Iterator[PlannedChange]:
    if version is not None and ".".join(map(str, numbers(version))) != version:
        raise BadInput(f"{version} is not a cuDNN version. Write it like 8.7 or 9.19.0.56.")
    with planning.locked(job, options):
        before = planning.look(job, options)
        _, _, needs = cudnn_swap.swappable(before.facts)
        swap = chosen_cudnn(version, needs.cuda_major)
        if before.facts.fingerprint.owner:
            raise ManualFix(kind_of(swap).as_manual(before.facts, replace(swap, minimum_cudnn=version)))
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
        before = planning.look(job, options)
        present = before.facts.fingerprint.hook
        if unknown := [name for name in unset if name not in (*present.defaults, *present.dropped, hook.PRELOAD)]:
            raise BadInput(f"{unknown[0]} is not one of this environment's defaults.")
        with planning.plan(Intent(job, before, edit_defaults(values, unset), may_slow=True), options) as planned:
            yield planned


def keep(job: Job) -> RestorePoint:
    with exclusive(job):
        facts = planning.look(job, PlanOptions()).facts
        faults = [f"{item.package} is damaged" for item in facts.fingerprint.damage]
        faults += [f"torch does not work ({item.message})" for item in fact_queries.core_failures(facts)]
        if faults:
            raise Refused(f"No restore point was saved, because {faults[0]}.")
        point = restore_points.save(job.environment, facts.fingerprint, by_user=True)
        restore_points.prune(job.environment, job.settings.restore_limit_gb * 1e9)
    return point


@contextmanager
def plan_restore(job: Job, options: PlanOptions) -> Iterator[PlannedChange]:
    with planning.locked(job, options):
        if not restore_points.saved_points(job.environment):
            raise Refused(f"{job.environment.name} has no restore point. Save one with `torchkeeper keep`.")
        # The state to go back to is known to work, so the present one is not run again just to compare.
        before, stored = examine(job, "quick"), history.latest_check(job.environment.id)
        if stored and (stored.result.trigger, stored.result.launch) == (before.result.trigger, job.launch):
            before = stored
        with planning.plan(Intent(job, before, GO_BACK, may_slow=True), options) as planned:
            yield planned


def _undo(job: Job, change: journal.ChangeFolder, plan: Plan) -> Outcome:
    refuse_if_in_use(job.environment)
    executor.undo(job.environment, change)
    history.add_event(job.environment.id, Event(now(), "undone", plan.summary, (), plan.rule, change.id))
    try:
        after = examine(job)
    except (NoTorch, Cancelled):
        return Outcome(plan, change_id=change.id)
    record(job, after, announced=True)
    return Outcome(plan, change_id=change.id, check=after)


@contextmanager
def plan_undo(job: Job, options: PlanOptions, change_id: str | None, earlier: bool) -> Iterator[PlannedChange]:
    with planning.locked(job, options):
        applied = journal.applied(job.environment)
        while earlier and applied and executor.why_not_undoable(job.environment, applied[-1]):
            applied.pop()
        if not applied or change_id not in (None, applied[-1].id):
            raise Refused("That change has been undone already." if change_id else "There is nothing to undo.")
        plan = applied[-1].journal().plan
        reverse = tuple(Move(move.path, move.has_new, move.has_old) for move in plan.moves)
        shown = Plan(f'Undo "{plan.summary}"', (), reverse)
        carry_out = None if options.dry_run else partial(_undo, job, applied[-1], plan)
        with contextlib.closing(PlannedChange(shown, carry_out)) as planned:
            yield planned
