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
from torchkeeper.workflows.check.pipeline import examine_code, examine_settled, examine_unless_proven
from torchkeeper.workflows.check.recording import record
from torchkeeper.workflows.job import Job
from torchkeeper.workflows.locking import changing, exclusive, refuse_if_in_use

ErrorScope = Callable[[], AbstractContextManager[None]]


@contextmanager
def locked(job: Job, options: PlanOptions, is_step_back: bool = False) -> Iterator[None]:
    if options.source and not Path(options.source).exists():
        raise BadInput(f"{options.source} does not exist.")
    if options.dry_run:
        with exclusive(job):
            yield
    else:
        with changing(job, is_step_back), exclusive(job):
            refuse_if_in_use(job.environment)
            yield


def recheck(job: Job, options: PlanOptions, only_code: bool = False, may_reuse: bool = False) -> Check:
    """Checks again before a change, since an older check may be out of date."""
    if only_code:
        before = examine_code(job)
    elif may_reuse:
        before = examine_unless_proven(job)
    else:
        before = examine_settled(job, "full")
    return before if options.dry_run else record(job, before, announced=True)


def wheel_source(job: Job, options: PlanOptions, scratch: Path) -> sources.Folder | sources.Index:
    if options.source:
        return sources.Folder(Path(options.source), job.environment)
    return sources.Index(job.environment, scratch, job.progress, job.settings.amd_index)


def prepare(job: Job, fix: Fix, facts: Facts, transaction: Transaction, options: PlanOptions) -> Prepared:
    def confirm_download(wanted: Fix) -> None:
        if not (options.source or options.confirm_download(wanted)):
            raise Cancelled

    staging = Staging(
        fix,
        facts,
        transaction,
        job.progress,
        job.settings.torch_index,
        wheel_source(job, options, transaction.scratch),
        confirm_download,
        time=partial(speed_effect.time_arms, job, facts),
        try_app=partial(app_trying.try_with, job),
    )
    prepared = kind_of(fix).stage(fix.action, staging)
    leaving = (move.path for move in prepared.plan.moves if move.has_old and move.root == "env")
    prepared = untracked.with_untracked(prepared, job.environment, leaving, transaction.staging_for("env"))
    return replace(prepared, torch=prepared.torch or torch_files.stated_version(transaction.site))


@contextmanager
def plan(intent: Intent, options: PlanOptions, error_scope: ErrorScope = nullcontext) -> Iterator[PlannedChange]:
    """Stages a fix, and clears it away afterwards unless it was applied.

    The caller holds the environment's lock. `error_scope` sees the errors of staging and of applying, and no others.
    """
    job, fix = intent.job, intent.fix
    if fix.safety == "manual":
        raise ManualFix(fix)
    with error_scope(), ExitStack() as opening:
        transaction = opening.enter_context(executor.transaction(job.environment))
        prepared = prepare(job, fix, intent.before.facts, transaction, options)
        shown = prepared.plan
        shown = replace(shown, details=(*shown.details, *intent.notes), cautions=(*shown.cautions, *intent.cautions))
        if intent.finding:
            basis = intent.finding.basis if kind_of(fix).is_meant_to_last else ""
            shown = replace(shown, rule=intent.finding.rule, basis=basis)
        prepared = replace(prepared, plan=shown)
        ending = opening.pop_all()

    def carry_out() -> Outcome:
        with error_scope():
            return applying.apply(intent, prepared, transaction, ending)

    # Each removal is one caution, and those that the offer named are no surprise.
    unsaid = [caution for caution in prepared.plan.cautions if caution not in fix.steps]
    announced = fix.action.remove if isinstance(fix.action, ChangePackages) else ()
    has_surprises = len(unsaid) > len(set(prepared.removed) & set(announced))
    planned = PlannedChange(prepared.plan, None if options.dry_run else carry_out, has_surprises, prepared.in_the_way)
    with closing(ending), closing(planned):
        yield planned
