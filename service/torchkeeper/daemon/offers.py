"""Findings and their fixes, as clients see them."""

from collections.abc import Iterable

from torchkeeper import secrets
from torchkeeper.model import Finding, Fix, SetFlags, SwitchNodes, TakeBack, UpdateCode, digest
from torchkeeper.protocol.changes import Change, OfferedFix
from torchkeeper.protocol.messages import Offer, Problem
from torchkeeper.store import history


def _change_for(finding: Finding, fix: Fix) -> OfferedFix:
    shown = [fix.summary]
    if fix.safety == "ask":  # a yes holds only for what was shown
        shown += map(secrets.hide, fix.steps)
    return OfferedFix(digest(finding.rule, finding.basis, fix.safety, *shown))


def _verb(fix: Fix) -> str:
    match fix.action:
        case TakeBack(code) if code:
            return "Go back"
        case UpdateCode():
            return "Update"
        case SetFlags(goal=goal) if goal:
            return "Try it"
        case SwitchNodes(parts):
            return "Switch them off" if len(parts) > 1 else "Switch it off"
    return "Fix"


def of_fix(change: Change, fix: Fix) -> Offer:
    return Offer(change, fix.summary, fix.safety, fix.steps, fix.download_bytes, verb=_verb(fix))


def all_of(finding: Finding) -> tuple[Offer, ...]:
    return tuple(of_fix(_change_for(finding, fix), fix) for fix in finding.fixes)


def first_of(finding: Finding) -> Offer | None:
    return next(iter(all_of(finding)), None)


def as_problem(finding: Finding) -> Problem:
    others = all_of(finding)[1:]
    return Problem(finding.rule, finding.severity, finding.title, finding.effect, first_of(finding), others)


def by_change(findings: Iterable[Finding]) -> dict[Change, tuple[Finding, Fix]]:
    return {_change_for(finding, fix): (finding, fix) for finding in findings for fix in finding.fixes}


def standing(environment_id: str) -> dict[Change, tuple[Finding, Fix]]:
    """The fixes that the latest check offers."""
    result = history.latest_result(environment_id)
    return by_change(result.findings) if result else {}
