"""The second half of every change: rehearse, swap, verify, and keep or roll back."""

import contextlib
import logging
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from typing import NamedTuple

from torchkeeper.diagnose.rules.registry import ABOUT_APP
from torchkeeper.errors import Cancelled, Overtaken, RecoveryWaits, Refused, TorchkeeperError, Unworkable
from torchkeeper.model import Check, Environment, Event, Facts, Plan
from torchkeeper.observe.apps.whole_app import packages_stamp
from torchkeeper.observe.packages import torch_files
from torchkeeper.observe.packages.stamp import stamp
from torchkeeper.repair.fixes.base import kind_of
from torchkeeper.repair.prepared import Prepared
from torchkeeper.repair.transaction import backups, untracked
from torchkeeper.repair.transaction.executor import Transaction
from torchkeeper.store import history
from torchkeeper.system import files
from torchkeeper.wording import app_line, now, sentence
from torchkeeper.workflows.change import speed_effect, verifying
from torchkeeper.workflows.change.planned import Intent, Outcome
from torchkeeper.workflows.change.speed_effect import SpeedEffect
from torchkeeper.workflows.check.pipeline import examine_settled
from torchkeeper.workflows.check.recording import record
from torchkeeper.workflows.errors import NoTorch
from torchkeeper.workflows.locking import note, refuse_if_in_use, wait_for_installer

AS_BEFORE = "Everything is as it was before."


def _too_slow(effect: SpeedEffect | None) -> str | None:
    return verifying.too_slow(effect.slower, effect.blocks) if effect else None


def _rehearse(intent: Intent, prepared: Prepared) -> SpeedEffect | None:
    effect = speed_effect.of_trial(prepared.trial) if prepared.trial else None
    if not (effect or intent.may_slow):
        effect = speed_effect.rehearse(intent.job, intent.before.facts, prepared.arm)
    if not intent.may_slow and (reason := _too_slow(effect)):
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
    before, finding = intent.before.facts, intent.finding
    if finding and finding.rule in ABOUT_APP:
        unmended = verifying.not_mended(intent.fix, finding, before, after)
    else:
        unmended = verifying.still_there(finding, after.result)
    return (
        verifying.what_broke(before, after.facts, prepared.removed)
        or verifying.what_broke_in_app(before, after.facts, prepared)
        or kind_of(intent.fix).objection(intent.fix.action, prepared, after.facts)
        or verifying.other_torch(prepared.torch, after.facts)
        or unmended
        or (verifying.new_problem(intent.before.result, after.result) if intent.is_tidying else None)
    )


class _Proof(NamedTuple):
    after: Check
    effect: SpeedEffect | None
    objection: str | None
    was_disturbed: bool  # by an installer, so the check was not of our change alone


def _prove(intent: Intent, prepared: Prepared, effect: SpeedEffect | None) -> _Proof:
    job = replace(intent.job, given_up=prepared.given_up, is_own_change=True)
    swapped = stamp(job.environment), packages_stamp(job.environment, job.launch)
    after = examine_settled(job, "full")
    objection = _objection(intent, prepared, after)
    if not objection:
        effect = effect or speed_effect.across(job, intent.before.facts, after.facts)
        objection = None if intent.may_slow else _too_slow(effect)
    wait_for_installer(job)
    if stamp(job.environment) != after.facts.fingerprint.stamp:
        objection = "it could not be tested"
    return _Proof(
        after, effect, objection, (stamp(job.environment), packages_stamp(job.environment, job.launch)) != swapped
    )


@contextmanager
def afterwards(lines: list[str]) -> Iterator[None]:
    """For the work that follows a finished change. Its failure adds a line, and must not turn "Done" into an error."""
    try:
        yield
    except (Cancelled, KeyboardInterrupt, NoTorch):
        pass
    except Exception as error:
        if not isinstance(error, (TorchkeeperError, OSError)):
            logging.getLogger(__name__).exception("The work after a change failed")
        lines.append(f"The history could not be brought up to date: {error}")


def has_now(environment: Environment) -> str:
    torch = torch_files.stated_version(environment.site_packages)
    return f"{environment.name} now has {f'torch {torch}' if torch else 'no torch'}."


def _rolled_back(intent: Intent, prepared: Prepared, change_id: str, proof: _Proof) -> Refused:
    environment, plan, reason = intent.job.environment, prepared.plan, str(proof.objection).rstrip(".")
    aside = untracked.told(environment, change_id)
    if proof.was_disturbed:
        reason = f"something else changed {environment.name} meanwhile, and then {reason}"
    note(environment, Event(now(), "rolled-back", plan.summary, (sentence(f"{reason}."), *aside), plan.rule))
    said = f"The change was rolled back, because {reason}."
    if proof.was_disturbed:  # that does not count against the fix
        return Refused(" ".join((said, *aside)))
    with contextlib.suppress(OSError):
        kind_of(intent.fix).after_rollback(intent.fix.action, prepared, proof.after.facts)
    return Unworkable(" ".join((said, *(aside or [AS_BEFORE]))))


def _speed_lines(before: Facts, after: Facts, effect: SpeedEffect | None) -> tuple[str, ...]:
    if effect is None:
        return (verifying.untimed_line(before, after),)
    if effect.inconclusive:
        return (f"Speed was not measured: {effect.inconclusive}.",)
    return verifying.speed_lines(effect.slower, effect.faster, effect.blocks)


def _kept(intent: Intent, prepared: Prepared, transaction: Transaction, proof: _Proof) -> Outcome:
    job, kind, plan, after = intent.job, kind_of(intent.fix), prepared.plan, proof.after
    timed = _speed_lines(intent.before.facts, after.facts, proof.effect)
    lines = [
        *verifying.unproven_lines(intent.finding, after.result),
        *kind.result_lines(intent.fix.action, prepared, timed),
    ]
    lines += kind.before_and_after(intent.before, after, bool(proof.effect and not proof.effect.inconclusive))
    if prepared.untracked:
        lines.append(f"Kept in {files.ordinary(transaction.backup)}: {untracked.names(prepared.untracked)}.")
    event = Event(now(), "fixed", plan.summary, (*lines, app_line(after.result)), plan.rule, transaction.id)
    with afterwards(lines):
        kind.after_commit(intent.fix.action, prepared, job.environment)
    with afterwards(lines):
        backups.prune(job.environment, job.settings.restore_limit_gb * 1e9)
        history.add_event(job.environment.id, event)
        after = record(replace(job, given_up=prepared.given_up), after, announced=True)
    return Outcome(plan, tuple(lines), transaction.id, after)


def apply(intent: Intent, prepared: Prepared, transaction: Transaction, ending: ExitStack) -> Outcome:
    """Makes a staged change, or raises with the reason.

    `ending` closes the transaction, which takes the change back unless it was kept.
    """
    environment, proof = intent.job.environment, None
    try:
        with ending:
            effect = _rehearse(intent, prepared)
            _swap(intent, prepared.plan, transaction)
            proof = _prove(intent, prepared, effect)
            if transaction.is_overtaken():
                proof = proof._replace(objection="its files were replaced", was_disturbed=True)
            if not proof.objection:
                transaction.commit()
    except Overtaken as error:
        note(environment, Event(now(), "unfinished", prepared.plan.summary, (str(error),), prepared.plan.rule))
        raise Overtaken(f"{error} {has_now(environment)}") from None
    except RecoveryWaits as error:
        if proof and proof.objection:
            raise RecoveryWaits(f"The change has to go back, because {proof.objection.rstrip('.')}. {error}") from None
        raise
    if proof.objection:
        raise _rolled_back(intent, prepared, transaction.id, proof)
    return _kept(intent, prepared, transaction, proof)
