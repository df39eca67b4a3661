"""Settles which fixes a finding offers, given the ways back, who owns the files, and what has failed before."""

from dataclasses import replace

from torchkeeper._fix_kinds import kind_of
from torchkeeper._fix_kinds.manual import ask_for_help
from torchkeeper._fix_kinds.restore import restore
from torchkeeper.model import Facts, FailedFix, Finding, Fix

AGAIN = "Try again: "


def after_failure(finding: Finding, failed: FailedFix) -> Finding:
    """Reorders a finding's offers.

    The fix that failed goes last, and asks first. If no other is left, steps take its place.
    """
    fix = next((fix for fix in finding.fixes if fix.summary == failed.summary and fix.safety != "manual"), None)
    if fix is None:
        return finding
    others = [other for other in finding.fixes if other is not fix]
    if all(other.has_failed for other in others):
        others.insert(0, ask_for_help())
    said = f'"{fix.summary}" was tried. {failed.reason}'
    again = replace(
        fix, summary=AGAIN + fix.summary, safety="ask", steps=(said, *fix.steps), has_failed=True, retry_of=fix.summary
    )
    return replace(finding, evidence=(*finding.evidence, said), fixes=(*others, again))


def _within_reach(facts: Facts, fix: Fix) -> Fix:
    kind = kind_of(fix)
    is_out_of_reach = facts.environment is None or (facts.fingerprint.owner and kind.changes_packages)
    return kind.as_manual(facts, fix) if is_out_of_reach else fix


def with_offers(facts: Facts, finding: Finding, is_restorable: bool) -> Finding:
    fixes = tuple(_within_reach(facts, fix) for fix in finding.fixes)
    point = facts.restore_point if facts.environment and not facts.fingerprint.owner else None
    if point and is_restorable and finding.severity != "info":
        fixes = (restore(point, facts.restore_cautions), *fixes)
    finding = replace(finding, fixes=fixes)
    for failed in facts.failed_fixes:
        if (failed.rule, failed.basis) == (finding.rule, finding.basis):
            finding = after_failure(finding, failed)
    return finding
