"""The functions and classes of release 0.1 that today's code no longer has in that shape. `_moved` hands them out."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from pathlib import Path

from torchkeeper._fix_kinds import KINDS, kind_of
from torchkeeper._fix_kinds.base import does_not_load
from torchkeeper._fix_kinds.cudnn import other_cudnn_loads
from torchkeeper.app._change import actions, offered, planning, verifying
from torchkeeper.app._change.planned import Intent, Outcome, PlannedChange, PlanOptions
from torchkeeper.app._context import Job
from torchkeeper.app._errors import NothingToFix
from torchkeeper.daemon.coordinator import Coordinator
from torchkeeper.daemon.file_watcher import FileWatcher
from torchkeeper.daemon.rest_detector import RestDetector
from torchkeeper.daemon.status_board import StatusBoard
from torchkeeper.errors import Cancelled
from torchkeeper.fixes.executor import Transaction
from torchkeeper.fixes.prepared import Prepared
from torchkeeper.model import Check, Facts, Finding, Fix, Plan, Shift

Board, Monitor, Watcher = StatusBoard, RestDetector, FileWatcher
Shifts = tuple[tuple[Shift, ...], tuple[Shift, ...]]


class Keeper(Coordinator):
    @property
    def monitor(self) -> RestDetector:
        return self.rest_detector


@dataclass(frozen=True)
class Options:
    source: Path | None = None
    dry_run: bool = False
    confirm: Callable[[Plan], bool] = lambda plan: True
    confirm_download: Callable[[Fix], bool] = lambda fix: True


def _for_plan(options: Options) -> PlanOptions:
    return PlanOptions(options.source, options.dry_run, options.confirm_download)


def _carry_out(planned: PlannedChange, options: Options) -> Outcome:
    if options.dry_run:
        return Outcome(planned.plan)
    if not options.confirm(planned.plan):
        raise Cancelled
    return planned.apply()


def _at_once(plan: AbstractContextManager[PlannedChange], options: Options) -> Outcome:
    with plan as planned:
        return _carry_out(planned, options)


def fix(job: Job, rule: str, options: Options, choose: offered.Choose | None = None) -> Outcome | None:
    try:
        return _at_once(offered.plan_fix(job, rule, _for_plan(options), choose), options)
    except NothingToFix:
        return None


def fix_all_safe(job: Job, options: Options, report: Callable[[Outcome], None]) -> tuple[Check, int]:
    def carry_out(planned: PlannedChange) -> Outcome:
        report(outcome := _carry_out(planned, options))
        return outcome

    return offered.fix_all_safe(job, _for_plan(options), carry_out)


def swap_cudnn(job: Job, version: str | None, options: Options) -> Outcome:
    return _at_once(actions.plan_cudnn(job, version, _for_plan(options)), options)


def set_defaults(job: Job, values: Mapping[str, str], unset: Sequence[str], options: Options) -> Outcome:
    return _at_once(actions.plan_defaults(job, values, unset, _for_plan(options)), options)


def restore(job: Job, options: Options) -> Outcome:
    return _at_once(actions.plan_restore(job, _for_plan(options)), options)


def undo(job: Job, options: Options, change_id: str | None = None, earlier: bool = False) -> Outcome:
    return _at_once(actions.plan_undo(job, _for_plan(options), change_id, earlier), options)


def prepare(job: Job, fix: Fix, facts: Facts, transaction: Transaction, options: Options) -> Prepared:
    return planning.prepare(job, fix, facts, transaction, _for_plan(options))


def apply(
    job: Job, before: Check, fix: Fix, options: Options, finding: Finding | None = None, may_slow: bool = False
) -> Outcome:
    return _at_once(planning.plan(Intent(job, before, fix, finding, may_slow), _for_plan(options)), options)


def objection(prepared: Prepared, finding: Finding | None, before: Check, after: Check, must_load: bool) -> str | None:
    return (
        verifying.what_broke(before.facts, after.facts, prepared.removed)
        or (does_not_load(after.facts) if must_load else None)
        or other_cudnn_loads(prepared, after.facts)
        or KINDS["hook"].objection(prepared, after.facts)
        or verifying.still_there(finding, after.result)
    )


def as_settings(facts: Facts, fix: Fix) -> Fix:
    return replace(fix, safety="manual") if kind_of(fix).changes_packages else kind_of(fix).as_manual(facts, fix)


def as_commands(facts: Facts, fix: Fix) -> Fix:
    return (kind_of(fix) if kind_of(fix).changes_packages else KINDS["tidy"]).as_manual(facts, fix)
