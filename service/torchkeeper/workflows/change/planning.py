"""The first half of every change: lock, look at the environment as it is now, and stage the new files beside it."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, closing, contextmanager, nullcontext
from dataclasses import replace
from functools import partial
from pathlib import Path

from torchkeeper.errors import BadInput, Cancelled
from torchkeeper.model import ChangePackages, Check, Facts, Fix
from torchkeeper.observe.packages import torch_files
from torchkeeper.repair.fixes.base import Staging, kind_of
from torchkeeper.repair.fixes.manual import ManualFix
from torchkeeper.repair.prepared import Prepared
from torchkeeper.repair.transaction import executor, untracked
from torchkeeper.repair.transaction.executor import Transaction
from torchkeeper.repair.wheels import sources
from torchkeeper.workflows.change import applying, speed_effect
from torchkeeper.workflows.change.planned import Intent, Outcome, PlannedChange, PlanOptions
from torchkeeper.workflows.check import app_trying
from torchkeeper.workflows.check.pipeline import examine_settled
from torchkeeper.workflows.check.recording import record
from torchkeeper.workflows.job import Job
from torchkeeper.workflows.locking import changing, exclusive, refuse_if_in_use

Guard = Callable[[], AbstractContextManager[None]]


@contextmanager
def locked(job: Job, options: PlanOptions, is_step_back: bool = False) -> Iterator[None]:
    if options.source and not Path(options.source).exists():
        raise BadInput(f"{options.source} does not exist.")
    with nullcontext() if options.dry_run else changing(job, is_step_back), exclusive(job):
        if not options.dry_run:
            refuse_if_in_use(job.environment)
        yield


def look(job: Job, options: PlanOptions) -> Check:
    """Checks again before a change, since an older check may be out of date."""
    before = examine_settled(job, "full")
    return before if options.dry_run else record(job, before, announced=True)


def prepare(job: Job, fix: Fix, facts: Facts, transaction: Transaction, options: PlanOptions) -> Prepared:
    def confirm_download(wanted: Fix) -> None:
        if not (options.source or options.confirm_download(wanted)):
            raise Cancelled

    source: sources.Source = (
        sources.Folder(Path(options.source), job.environment)
        if options.source
        else sources.Index(job.environment, transaction.scratch, job.progress, job.settings.amd_index)
    )
    timer, try_app = partial(speed_effect.time_arms, job, facts), partial(app_trying.try_with, job)
    staging = Staging(
        fix, facts, transaction, job.progress, job.settings.torch_index, source, confirm_download, timer, try_app
    )
    prepared = kind_of(fix).stage(fix.action, staging)
    leaving = (move.path for move in prepared.plan.moves if move.has_old)
    prepared = untracked.with_untracked(prepared, job.environment, leaving, transaction.staging)
    return replace(prepared, torch=prepared.torch or torch_files.stated_version(transaction.site))


@contextmanager
def plan(intent: Intent, options: PlanOptions, guard: Guard = nullcontext) -> Iterator[PlannedChange]:
    """Stages a fix, and clears it away afterwards unless it was applied.

    The caller holds the environment's lock. `guard` sees the errors of staging and of applying, and no others.
    """
    job, fix, finding = intent.job, intent.fix, intent.finding
    if fix.safety == "manual":
        raise ManualFix(fix)
    with guard(), ExitStack() as opening:
        transaction = opening.enter_context(executor.transaction(job.environment))
        prepared = prepare(job, fix, intent.before.facts, transaction, options)
        shown = prepared.plan
        shown = replace(shown, details=(*shown.details, *intent.notes), cautions=(*shown.cautions, *intent.cautions))
        prepared = replace(prepared, plan=replace(shown, rule=finding.rule, basis=finding.basis) if finding else shown)
        ending = opening.pop_all()

    def carry_out() -> Outcome:
        with guard():
            return applying.apply(intent, prepared, transaction, ending)

    # Each removal is one caution, and those that the offer named are no surprise.
    unsaid = [caution for caution in prepared.plan.cautions if caution not in fix.steps]
    announced = fix.action.remove if isinstance(fix.action, ChangePackages) else ()
    has_surprises = len(unsaid) > len(set(prepared.removed) & set(announced))
    with (
        closing(ending),
        closing(PlannedChange(prepared.plan, None if options.dry_run else carry_out, has_surprises)) as planned,
    ):
        yield planned
