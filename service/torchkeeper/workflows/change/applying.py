"""The second half of every change: rehearse, swap, verify, and commit or roll back."""

import contextlib
import logging
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from typing import NamedTuple

from torchkeeper.diagnose.rules.registry import ABOUT_APP
from torchkeeper.errors import Cancelled, Overtaken, RecoveryWaits, Refused, TorchkeeperError, Unworkable
from torchkeeper.model import Check, Environment, Event, Facts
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
from torchkeeper.workflows.check.pipeline import examine_code, examine_settled
from torchkeeper.workflows.check.recording import record
from torchkeeper.workflows.errors import NoTorch
from torchkeeper.workflows.job import Job
from torchkeeper.workflows.locking import note, refuse_if_in_use, wait_for_installer


def _too_slow(effect: SpeedEffect | None) -> str | None:
    return verifying.too_slow(effect.slower, effect.blocks) if effect else None


def _rehearse(intent: Intent, prepared: Prepared) -> SpeedEffect | None:
    effect = speed_effect.of_trial(prepared.trial) if prepared.trial else None
    if not (effect or intent.may_slow):
        effect = speed_effect.rehearse(intent.job, intent.before.facts, prepared.arm)
    if not intent.may_slow and (reason := _too_slow(effect)):
        raise Unworkable(f"Nothing was changed, because in a trial {reason}.")
    return effect


def _swap(intent: Intent, prepared: Prepared, transaction: Transaction) -> None:
    job, environment = intent.job, intent.job.environment
    job.progress.tick()
    refuse_if_in_use(environment)
    if stamp(environment) != intent.before.facts.fingerprint.stamp:
        raise Refused(f"{environment.name} was changed by something else meanwhile, so the fix was not applied.")
    job.progress.say("swapping the files")
    prepared.before_swap()
    transaction.apply(prepared.plan)


def _objection(intent: Intent, prepared: Prepared, after: Check) -> str | None:
    """Why the change must be rolled back, speed aside."""
    before, finding = intent.before.facts, intent.finding
    if finding and finding.rule in ABOUT_APP:
        unmended = verifying.not_mended(intent.fix, finding, before, after)
    else:
        unmended = verifying.still_there(finding, after.result)
    objection = (
        verifying.what_broke(before, after.facts, prepared.removed)
        or verifying.what_broke_in_app(before, after.facts, prepared)
        or kind_of(intent.fix).objection(intent.fix.action, prepared, after.facts)
        or verifying.other_torch(prepared.torch, after.facts)
        or unmended
    )
    if objection is None and intent.is_optional:
        return verifying.new_problem(intent.before.result, after.result)
    return objection


class _Verification(NamedTuple):
    after: Check
    effect: SpeedEffect | None
    objection: str | None
    was_disturbed: bool  # by an installer, so the check was not of our change alone


def _stamps(job: Job) -> tuple[str, str]:
    return stamp(job.environment), packages_stamp(job.environment, job.launch)


def _verify(intent: Intent, prepared: Prepared, effect: SpeedEffect | None) -> _Verification:
    job = replace(intent.job.after_change(), given_up=prepared.given_up)
    as_swapped = _stamps(job)
    only_code = prepared.plan.moves_only_code
    after = examine_code(job) if only_code else examine_settled(job, "full")
    objection = _objection(intent, prepared, after)
    if not (objection or only_code):
        effect = effect or speed_effect.across(job, intent.before.facts, after.facts)
        if not intent.may_slow:
            objection = _too_slow(effect)
    wait_for_installer(job)
    if stamp(job.environment) != after.facts.fingerprint.stamp:
        objection = "it could not be tested"
    return _Verification(after, effect, objection, was_disturbed=_stamps(job) != as_swapped)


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
    return f"{environment.name} now has torch {torch}." if torch else f"{environment.name} now has no torch."


def _rolled_back(intent: Intent, prepared: Prepared, change_id: str, verified: _Verification) -> Refused:
    environment, plan = intent.job.environment, prepared.plan
    reason = str(verified.objection).rstrip(".")
    aside = untracked.set_aside_lines(environment, change_id)
    if verified.was_disturbed:
        reason = f"something else changed {environment.name} meanwhile, and then {reason}"
    note(environment, Event(now(), "rolled-back", plan.summary, (sentence(f"{reason}."), *aside), plan.rule))
    said = f"The change was rolled back, because {reason}."
    if verified.was_disturbed:  # that does not count against the fix
        return Refused(" ".join((said, *aside)), " ".join((f"{reason}.", *aside)))
    with contextlib.suppress(OSError):
        kind_of(intent.fix).after_rollback(intent.fix.action, prepared, verified.after.facts)
    ending = " ".join(aside) or "Everything is as it was before."
    return Unworkable(f"{said} {ending}", " ".join((f"{reason}.", *aside)))


def _speed_lines(before: Facts, after: Facts, effect: SpeedEffect | None) -> tuple[str, ...]:
    if effect is None:
        return (verifying.untimed_line(before, after),)
    if effect.inconclusive:
        return (f"Speed was not measured: {effect.inconclusive}.",)
    return verifying.speed_lines(effect.slower, effect.faster, effect.blocks)


def _committed(intent: Intent, prepared: Prepared, transaction: Transaction, verified: _Verification) -> Outcome:
    job = intent.job
    kind = kind_of(intent.fix)
    plan = prepared.plan
    after = verified.after
    timed = () if plan.moves_only_code else _speed_lines(intent.before.facts, after.facts, verified.effect)
    lines = [
        *untracked.set_aside_lines(job.environment, transaction.id, "Kept"),
        *verifying.unproven_lines(intent.finding, after.result),
        *kind.result_lines(intent.fix.action, prepared, timed),
    ]
    lines += kind.before_and_after(intent.before, after, bool(verified.effect and not verified.effect.inconclusive))
    if prepared.untracked:
        lines.append(f"Kept in {files.ordinary(transaction.backup)}: {untracked.names(prepared.untracked)}.")
    event = Event(now(), "fixed", plan.summary, (*lines, app_line(after.result)), plan.rule, transaction.id)
    with afterwards(lines):
        kind.after_commit(intent.fix.action, prepared, job.environment)
    with afterwards(lines):
        backups.prune(job.environment, job.settings.restore_limit_gb * 1e9)
        history.add_event(job.environment.id, event)
        after = record(replace(job, launch=after.facts.launch, given_up=prepared.given_up), after, announced=True)
    return Outcome(plan, tuple(lines), transaction.id, after)


def apply(intent: Intent, prepared: Prepared, transaction: Transaction, ending: ExitStack) -> Outcome:
    """Makes a staged change, or raises with the reason.

    `ending` closes the transaction, which rolls the change back unless it was committed.
    """
    environment = intent.job.environment
    verified = None
    try:
        with ending:
            effect = _rehearse(intent, prepared)
            _swap(intent, prepared, transaction)
            verified = _verify(intent, prepared, effect)
            if transaction.is_overtaken():
                verified = verified._replace(objection="its files were replaced", was_disturbed=True)
            if not verified.objection:
                transaction.commit()
    except Overtaken as error:
        note(environment, Event(now(), "unfinished", prepared.plan.summary, (str(error),), prepared.plan.rule))
        raise Overtaken(f"{error} {has_now(environment)}") from None
    except RecoveryWaits as error:
        if verified and verified.objection:
            raise RecoveryWaits(
                f"The change has to go back, because {verified.objection.rstrip('.')}. {error}"
            ) from None
        raise
    if verified.objection:
        raise _rolled_back(intent, prepared, transaction.id, verified)
    return _committed(intent, prepared, transaction, verified)
