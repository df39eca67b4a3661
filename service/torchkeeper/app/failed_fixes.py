"""Remembers the fixes that did not work, so that the next one is offered instead."""

from dataclasses import dataclass, replace

from torchkeeper.model import Environment, Facts, FailedFix, Finding, Fix
from torchkeeper.rules import offers
from torchkeeper.rules.registry import FIX_REVERTED
from torchkeeper.store import database, history


@dataclass(frozen=True)
class Failures:
    stamp: str | None  # with other files, a fix may well work
    fixes: tuple[FailedFix, ...]


def _speaks_for(finding: Finding) -> tuple[str, ...]:
    """A finding that a fix was undone repeats the offers of the one that came back."""
    return finding.covers if finding.rule == FIX_REVERTED else (finding.rule,)


def known(environment: Environment, stamp: str | None) -> tuple[FailedFix, ...]:
    failures = history.memo(Failures, "failed-fixes", environment.id)
    return failures.fixes if failures and failures.stamp == stamp else ()


def record(environment: Environment, facts: Facts, finding: Finding, fix: Fix, reason: str) -> Fix:
    """Also rewrites the latest result, which the tray takes its offers from. Returns the fix that comes next."""
    failed = FailedFix(finding.rule, finding.basis, fix.summary.removeprefix(offers.AGAIN), reason)
    earlier = [item for item in known(environment, facts.fingerprint.stamp) if replace(item, reason=reason) != failed]
    statements = [
        history.remembering("failed-fixes", environment.id, Failures(facts.fingerprint.stamp, (*earlier, failed)))
    ]
    if latest := history.latest_result(environment.id):
        findings = tuple(
            offers.after_failure(item, failed) if finding.rule in _speaks_for(item) else item
            for item in latest.findings
        )
        statements.append(history.replacing_latest(environment.id, replace(latest, findings=findings)))
    database.run(*statements)
    return offers.after_failure(finding, failed).fixes[0]
