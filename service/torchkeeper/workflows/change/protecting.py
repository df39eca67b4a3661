"""The two changes that keep torch from being a gamble: the guard, and the deliberate upgrade."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

from packaging.version import Version

from torchkeeper.diagnose.offers.by_hand import as_manual
from torchkeeper.diagnose.offers.guard import GUARD, UNGUARD
from torchkeeper.errors import Refused
from torchkeeper.model import Environment, Facts, Fix, UpgradeTorch
from torchkeeper.observe.environments import guard_files
from torchkeeper.observe.installs import guard_state
from torchkeeper.repair.fixes import upgrade
from torchkeeper.repair.fixes.manual import ManualFix
from torchkeeper.repair.wheels import choosing_torch
from torchkeeper.store import history
from torchkeeper.system import own_files, paths
from torchkeeper.wording import local_time
from torchkeeper.workflows.change import planning, verifying
from torchkeeper.workflows.change.planned import Intent, PlannedChange, PlanOptions
from torchkeeper.workflows.check.pipeline import examine
from torchkeeper.workflows.errors import AlreadySo
from torchkeeper.workflows.job import Job
from torchkeeper.workflows.locking import exclusive, recover


def refuse_if_guard_is(is_on: bool, environment: Environment) -> None:
    recover(environment)
    if is_on and guard_state.state(environment).works and guard_state.is_up_to_date(environment):
        raise AlreadySo(f"The guard of {environment.name} is on already.")
    if not (is_on or any(place.exists() for place in guard_files.places(environment))):
        raise AlreadySo(f"The guard of {environment.name} is off already.")


@contextmanager
def plan_guard(job: Job, is_on: bool, options: PlanOptions) -> Iterator[PlannedChange]:
    with planning.locked(job, options):
        refuse_if_guard_is(is_on, job.environment)
        intent = Intent(job, planning.recheck(job, options), GUARD if is_on else UNGUARD, may_slow=True)
        with planning.plan(intent, options) as planned:
            yield planned


def _refuse_if_tied(facts: Facts, name: str) -> None:
    if facts.fingerprint.torch is None:
        raise Refused(f"{name} has no torch to update. Check it, and use the fix that is offered.")
    if facts.fingerprint.zluda or "torch-directml" in facts.fingerprint.packages:
        tie = "ZLUDA" if facts.fingerprint.zluda else "DirectML"
        raise Refused(f"{name} uses {tie}, which works only with the torch it came with. Use the app's own updater.")


def _offer(job: Job, facts: Facts, wanted: Version | None, options: PlanOptions) -> tuple[Fix, list[str]]:
    _refuse_if_tied(facts, job.environment.name)
    scratch = paths.new_scratch()
    try:
        place = planning.wheel_source(job, options, scratch)
        builds, notes = choosing_torch.choose(facts, upgrade.card_for(facts), wanted, place, job.settings.torch_index)
    finally:
        own_files.remove_tree(scratch)
    if not builds:
        assert facts.fingerprint.torch
        has = f"{job.environment.name} already has torch {facts.fingerprint.torch.version}"
        if not wanted:
            has += f", the newest that fits in {options.source}" if options.source else ", the newest that fits"
        raise AlreadySo(" ".join((f"{has}.", *notes)))
    if facts.fingerprint.owner:
        raise ManualFix(as_manual(facts, Fix(UpgradeTorch(tuple(builds)), "Update torch", "ask")))
    fix = upgrade.offer(facts, builds, notes)
    return replace(fix, steps=(*_earlier_try(job, fix.summary), *fix.steps)), notes


def _earlier_try(job: Job, summary: str) -> list[str]:
    tries = [event for event in history.events(job.environment.id) if event.summary == summary][-1:]
    failed = (event for event in tries if event.kind == "rolled-back")
    return [f"This was tried on {local_time(event.at)}, and taken back. {event.lines[0]}" for event in failed]


def upgrade_offer(job: Job) -> Fix:
    with exclusive(job):
        facts = examine(job, "quick").facts
    return _offer(job, facts, None, PlanOptions())[0]


@contextmanager
def plan_upgrade(job: Job, version: str | None, options: PlanOptions) -> Iterator[PlannedChange]:
    wanted = None if version is None else choosing_torch.parsed(version)
    with planning.locked(job, options):
        before = planning.recheck(job, options)
        fix, notes = _offer(job, before.facts, wanted, options)
        cautions = _earlier_try(job, fix.summary)
        if not verifying.can_time(before.facts):
            cautions.append(f"A slowdown would not be noticed. {verifying.untimed_line(before.facts, before.facts)}")
        intent = Intent(job, before, fix, is_optional=True, notes=tuple(notes), cautions=tuple(cautions))
        with planning.plan(intent, options) as planned:
            yield planned
