"""Settles which fixes a finding offers, given the ways back, who owns the files, and what has failed before."""

from dataclasses import replace

from torchkeeper.diagnose.offers import amd_source, kind_of
from torchkeeper.diagnose.offers.manual import ask_for_help
from torchkeeper.diagnose.offers.restore import restore
from torchkeeper.model import REQUIREMENTS, Facts, FailedFix, Finding, Fix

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
    return kind.as_manual(facts, fix) if is_out_of_reach else amd_source.with_notice(facts, fix)


def _has_culprit(facts: Facts, finding: Finding) -> bool:
    parts = facts.app_check.parts if facts.app_check else ()
    return REQUIREMENTS in finding.parts or any(part.culprits for part in parts if part.id in finding.parts)


def with_offers(facts: Facts, finding: Finding, is_restorable: bool) -> Finding:
    fixes = finding.fixes
    put_back = next((fix for fix in facts.put_backs.values() if set(fix.parts) <= set(finding.parts)), None)
    if put_back and not is_restorable:
        # Nothing that was there before can supply what an update newly asks for.
        is_new_need = fixes and fixes[0].kind == "missing" and not _has_culprit(facts, finding)
        fixes = (fixes[0], put_back, *fixes[1:]) if is_new_need else (put_back, *fixes)
    fixes = tuple(_within_reach(facts, fix) for fix in fixes)
    point = facts.restore_point if facts.environment and not facts.fingerprint.owner else None
    if point and is_restorable and finding.severity != "info":
        fixes = (restore(point, facts.restore_cautions), *fixes)
    if put_back and is_restorable and (facts.others_changed or (put_back.point and not point)):
        fixes = (_within_reach(facts, put_back), *fixes)
    finding = replace(finding, fixes=fixes)
    for failed in facts.failed_fixes:
        if (failed.rule, failed.basis) == (finding.rule, finding.basis):
            finding = after_failure(finding, failed)
    return finding
