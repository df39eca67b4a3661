"""Silencing a finding."""

from dataclasses import replace

from torchkeeper.diagnose.engine import by_severity
from torchkeeper.diagnose.rules.registry import FIX_REVERTED, RULE_NAMES
from torchkeeper.diagnose.rules.speed import slowdown
from torchkeeper.errors import BadInput
from torchkeeper.model import Finding
from torchkeeper.store import database, finding_status, history
from torchkeeper.wording import now
from torchkeeper.workflows.check import speed
from torchkeeper.workflows.job import Job
from torchkeeper.workflows.locking import exclusive


def require_rule(rule: str) -> None:
    if rule not in RULE_NAMES:
        raise BadInput(f"There is no rule called {rule}. `torchkeeper check` shows each finding's name in brackets.")


def dismiss_locked(job: Job, rule: str) -> Finding:
    """The same as `dismiss`, for a caller that holds the environment's lock."""
    environment, latest = job.environment.id, history.latest_check(job.environment.id)
    finding = next((item for item in latest.result.findings if item.rule == rule), None) if latest else None
    if latest is None or finding is None:
        raise BadInput(f"The last check of {job.environment.name} did not report {rule}.")
    rules = (rule, *finding.covers) if rule == FIX_REVERTED else (rule,)
    bases = {item.rule: item.basis for item in latest.result.findings if item.rule in rules}
    old = finding_status.load(environment)
    new = replace(old, dismissed=old.dismissed | bases)
    result = replace(latest.result, findings=by_severity(finding_status.with_dismissals(latest.result.findings, new)))
    database.run(finding_status.saving(environment, new), history.replacing_latest(environment, result))
    if slowdown.RULE.name in (rule, *finding.covers):
        speed.accept_present_speed(job, latest.facts, now())
    return finding


def dismiss(job: Job, rule: str) -> Finding:
    """Silences a finding until the facts behind it change. For a slowdown, the present speed becomes the baseline."""
    require_rule(rule)
    with exclusive(job):
        return dismiss_locked(job, rule)
