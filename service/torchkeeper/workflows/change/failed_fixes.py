"""Remembers the fixes that did not work, so that the next one is offered instead."""

from dataclasses import replace

from torchkeeper.diagnose.offers.ranking import after_failure
from torchkeeper.diagnose.rules.registry import FIX_REVERTED
from torchkeeper.model import Environment, Facts, FailedFix, Finding, Fix
from torchkeeper.store import database, history
from torchkeeper.store.memos import FAILED_FIXES, Failures


def _speaks_for(finding: Finding) -> tuple[str, ...]:
    """The rules whose offers this finding shows: its own, or for an undone fix those of the problem that is back."""
    return finding.covers if finding.rule == FIX_REVERTED else (finding.rule,)


def known(environment: Environment, stamp: str | None) -> tuple[FailedFix, ...]:
    failures = FAILED_FIXES.load(environment.id)
    return failures.fixes if failures and failures.stamp == stamp else ()


def record(environment: Environment, facts: Facts, finding: Finding, fix: Fix, reason: str) -> Fix:
    """Remembers that a fix failed.

    Also rewrites the latest result, which the offers are taken from. Returns the fix that comes next.
    """
    failed = FailedFix(finding.rule, finding.basis, fix.action, reason)
    earlier = [item for item in known(environment, facts.fingerprint.stamp) if replace(item, reason=reason) != failed]
    statements = [FAILED_FIXES.saving(environment.id, Failures(facts.fingerprint.stamp, (*earlier, failed)))]
    if latest := history.latest_result(environment.id):
        findings = tuple(
            after_failure(item, failed) if finding.rule in _speaks_for(item) else item for item in latest.findings
        )
        statements.append(history.replacing_latest(environment.id, replace(latest, findings=findings)))
    database.run(*statements)
    return after_failure(finding, failed).fixes[0]
