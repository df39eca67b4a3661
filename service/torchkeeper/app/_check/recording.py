"""Step 4 of a check: stores the result, moves the baseline on, and saves a restore point of a good state."""

import logging
from dataclasses import replace

from torchkeeper.app._check import app_trying, speed
from torchkeeper.app._check.gathering import is_current, saw_everything
from torchkeeper.app._context import Job
from torchkeeper.app._installs.origins import remembering_torch
from torchkeeper.errors import Refused
from torchkeeper.fixes import restore_points
from torchkeeper.knowledge import fact_queries
from torchkeeper.knowledge.variables import watched_only
from torchkeeper.model import Check, Event, Facts
from torchkeeper.rules._app import requirements_unmet
from torchkeeper.rules.registry import ABOUT_APP, RULES
from torchkeeper.rules.speed_and_results import slow_from_start
from torchkeeper.store import finding_status, history, watchlist
from torchkeeper.store._memos import LAST_APP_CHECK, LAST_RUN, STATES, WORKED, LastRun, States, states_of
from torchkeeper.store.database import Statement
from torchkeeper.timing import attribution
from torchkeeper.timing.statistics import was_host_busy
from torchkeeper.wording import local_time, now

_RESTORABLE = {rule.name for rule in RULES if rule.restorable}


def prune_points(job: Job) -> None:
    limit = job.settings.restore_limit_gb
    for point in restore_points.prune(job.environment, limit * 1e9):
        summary = f"The restore point of torch {point.torch} that you kept on {local_time(point.saved_at)}"
        why = f"It did not fit in restore_limit_gb, which is {limit:g}."
        logging.getLogger(__name__).warning("%s was deleted. %s", summary, why)
        history.add_event(job.environment.id, Event(now(), "dropped", summary, (why,)))


def _accepted(check: Check) -> set[str]:
    return {part for finding in check.result.findings if finding.dismissed for part in finding.parts}


def _is_app_as_good(check: Check) -> bool:
    """Whether the app starts, and all that passed before still does."""
    app, accepted = check.facts.app_check, _accepted(check)
    if app is None or (app.gaps and not app.parts):
        return False
    worse = (part for part in app.parts if part.stops_the_app or (part.worked and part.state != "loads"))
    is_unmet = any(finding.rule == requirements_unmet.RULE.name for finding in check.result.alarms)
    spoilt = app.app and is_unmet and {item.name for item in app.app.unmet} & {change.name for change in app.changes}
    return not spoilt and all(part.id in accepted for part in worse)


def _keep_if_good(job: Job, check: Check) -> None:
    facts, environment = check.facts, job.environment
    runs_well = facts.measurement and not facts.measurement.inconclusive and not fact_queries.core_failures(facts)
    suspect = _RESTORABLE & {*(finding.rule for finding in check.result.alarms), *check.result.failed_rules}
    is_looked_after = facts.is_guarded or environment.id in watchlist.load().watched
    if not runs_well or suspect or facts.fingerprint.owner or not is_looked_after:
        return
    try:
        if job.settings.restore_points and _is_app_as_good(check) and is_current(job, facts):
            job.progress.say("saving a restore point")
            restore_points.save(environment, facts.fingerprint, loaded=loaded_parts(facts))
            prune_points(job)
    except (Refused, OSError) as error:
        logging.getLogger(__name__).warning("No restore point for %s: %s", environment.name, error)


def loaded_parts(facts: Facts) -> tuple[str, ...]:
    return tuple(part.id for part in (facts.app_check.parts if facts.app_check else ()) if part.state == "loads")


def _about_the_app(job: Job, check: Check) -> list[Statement]:
    app, environment = check.facts.app_check, job.environment.id
    if app is None:
        return []
    worked = app_trying.worked_after(job, app, check.result.checked_at, _accepted(check), _is_app_as_good(check))
    return [WORKED.saving(environment, worked), LAST_APP_CHECK.saving(environment, app.stamp)]


def _without_private_defaults(check: Check) -> Check:
    fingerprint = check.facts.fingerprint
    hook = replace(fingerprint.hook, defaults=watched_only(fingerprint.hook.defaults))
    return replace(check, facts=replace(check.facts, fingerprint=replace(fingerprint, hook=hook)))


def _is_slow_from_the_start(check: Check) -> bool:
    """Whether a first timing is too slow to become the baseline. Dismissing the finding accepts it."""
    measurement = check.result.measurement
    is_rated_slow = measurement and measurement.rating and measurement.rating.verdict == "slow"
    return check.facts.baseline is None and any(
        item.rule == slow_from_start.RULE.name or (is_rated_slow and slow_from_start.RULE.name in item.covers)
        for item in check.result.alarms
    )


def _is_broken(check: Check) -> bool:
    """A state that the user will go back from is no yardstick for speed, however fast it is."""
    app, accepted = check.facts.app_check, _accepted(check)
    has_lost_part = any(part.has_regressed and part.id not in accepted for part in (app.parts if app else ()))
    return has_lost_part or any(finding.severity == "error" for finding in check.result.alarms)


def _last_run(job: Job, check: Check) -> LastRun:
    result, measurement = check.result, check.result.measurement
    lacks_baseline = measurement and was_host_busy(measurement) and check.facts.baseline is None
    if not (measurement and (measurement.inconclusive or lacks_baseline)):
        return LastRun(result.trigger, result.checked_at, False)
    earlier = LAST_RUN.load(job.environment.id)
    tries = earlier.tries if earlier and earlier.inconclusive and earlier.trigger == result.trigger else 0
    return LastRun(result.trigger, result.checked_at, True, tries + 1)


def record(job: Job, check: Check, announced: bool) -> None:
    """Stores a check. `announced`: the user is seeing this result now, so it needs no notification."""
    environment, result = job.environment.id, check.result
    decided = ABOUT_APP - set(result.unknown)
    marks = finding_status.after_check(finding_status.load(environment), result, saw_everything(check.facts), decided)
    is_new_run = result.depth != "quick" and not result.timed_at
    states = states_of(job.environment)
    latest = states.latest | attribution.state_of(check.facts)
    is_good = not (result.alarms or result.failed_rules or result.gaps) and saw_everything(check.facts)
    moves_baseline = is_new_run and not (_is_slow_from_the_start(check) or _is_broken(check))
    history.add_check(
        environment,
        _without_private_defaults(check),
        job.settings.history_checks,
        finding_status.saving(environment, finding_status.announcing(marks, result) if announced else marks),
        STATES.saving(environment, States(latest, latest if is_good else states.last_good)),
        *(speed.baseline_update(job, check.facts, result.checked_at) if moves_baseline else []),
        *([LAST_RUN.saving(environment, _last_run(job, check))] if is_new_run else []),
        *_about_the_app(job, check),
        *remembering_torch(job, check),
    )
    if result.in_doubt:
        LAST_RUN.forget(environment)  # so that the service runs torch again
    _keep_if_good(job, check)
