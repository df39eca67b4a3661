"""The second half of every change: rehearse, swap, verify, and keep or roll back."""

from contextlib import ExitStack

from torchkeeper._fix_kinds import kind_of
from torchkeeper.app._change import speed_effect, verifying
from torchkeeper.app._change.planned import Intent, Outcome
from torchkeeper.app._change.speed_effect import SpeedEffect
from torchkeeper.app._check.pipeline import examine
from torchkeeper.app._check.recording import record
from torchkeeper.app._exclusive_use import refuse_if_in_use
from torchkeeper.errors import Refused, Unworkable
from torchkeeper.fingerprint.stamp import stamp
from torchkeeper.fixes import executor
from torchkeeper.fixes.executor import Transaction
from torchkeeper.fixes.prepared import Prepared
from torchkeeper.model import Check, Environment, Event, Plan
from torchkeeper.store import history
from torchkeeper.wording import now, sentence


def _too_slow(effect: SpeedEffect | None) -> str | None:
    return verifying.too_slow(effect.slower, effect.blocks) if effect else None


def _rehearse(intent: Intent, prepared: Prepared) -> SpeedEffect | None:
    effect = speed_effect.of_trial(prepared.trial) if prepared.trial else None
    if not (effect or intent.may_slow):
        effect = speed_effect.rehearse(intent.job, intent.before.facts, prepared.arm)
    if reason := _too_slow(effect):
        raise Unworkable(f"Nothing was changed, because in a trial {reason}.")
    return effect


def _swap(intent: Intent, plan: Plan, transaction: Transaction) -> None:
    job, environment = intent.job, intent.job.environment
    job.progress.tick()
    refuse_if_in_use(environment)
    if stamp(environment) != intent.before.facts.fingerprint.stamp:
        raise Refused(f"{environment.name} was changed by something else meanwhile, so the fix was not applied.")
    job.progress.say("swapping the files")
    transaction.apply(plan)


def _objection(intent: Intent, prepared: Prepared, after: Check) -> str | None:
    """Why the change must go back, speed aside."""
    return (
        verifying.what_broke(intent.before.facts, after.facts, prepared.removed)
        or kind_of(intent.fix).objection(prepared, after.facts)
        or verifying.still_there(intent.finding, after.result)
    )


def _record_rollback(environment: Environment, plan: Plan, reason: str) -> Unworkable:
    history.add_event(environment.id, Event(now(), "rolled-back", plan.summary, (sentence(reason),), plan.rule))
    return Unworkable(f"The change was rolled back, because {reason.rstrip('.')}. Everything is as it was before.")


def _record_kept(
    intent: Intent, prepared: Prepared, change_id: str, after: Check, effect: SpeedEffect | None
) -> Outcome:
    job, kind, plan = intent.job, kind_of(intent.fix), prepared.plan
    timed = verifying.speed_lines(*effect) if effect else (verifying.untimed_line(intent.before.facts, after.facts),)
    lines = kind.result_lines(prepared, timed)
    history.add_event(job.environment.id, Event(now(), "fixed", plan.summary, lines, plan.rule, change_id))
    kind.after_keeping(job.environment)
    record(job, after, announced=True)
    executor.prune(job.environment, job.settings.restore_limit_gb * 1e9)
    return Outcome(plan, lines, change_id, after)


def apply(intent: Intent, prepared: Prepared, transaction: Transaction, ending: ExitStack) -> Outcome:
    """Makes a staged change, or raises with the reason.

    `ending` closes the transaction, which takes the change back unless it was kept.
    """
    with ending:
        effect = _rehearse(intent, prepared)
        _swap(intent, prepared.plan, transaction)
        after = examine(intent.job)
        reason = _objection(intent, prepared, after)
        if not reason:
            effect = effect or speed_effect.across(intent.job, intent.before.facts, after.facts)
            reason = None if intent.may_slow else _too_slow(effect)
        if not reason:
            transaction.keep()
    if reason:
        raise _record_rollback(intent.job.environment, prepared.plan, reason)
    return _record_kept(intent, prepared, transaction.id, after, effect)
