"""Settles which fixes a finding offers, given the ways back, who owns the files, and what has failed before."""

from dataclasses import replace

from torchkeeper.diagnose.offers import amd_source, missing
from torchkeeper.diagnose.offers.by_hand import as_manual
from torchkeeper.diagnose.offers.manual import ask_for_help
from torchkeeper.diagnose.offers.restore import last_good_torch
from torchkeeper.model import (
    REQUIREMENTS,
    Action,
    Facts,
    FailedFix,
    Finding,
    Fix,
    InstallMissing,
    OfferContext,
    Restore,
    TakeBack,
)
from torchkeeper.wording import lost_line

_AGAIN = "Try again: "


def _is_same(action: Action, stored: Action) -> bool:
    if isinstance(action, InstallMissing) and isinstance(stored, InstallMissing):
        return action.install == stored.install  # the stored notes have lost their passwords
    return action == stored


def after_failure(finding: Finding, failed: FailedFix) -> Finding:
    """Reorders a finding's offers.

    The fix that failed goes last, and asks first. If no other is left, steps take its place.
    """
    fix = next((fix for fix in finding.fixes if _is_same(fix.action, failed.action) and fix.safety != "manual"), None)
    if fix is None or fix.has_failed:
        return finding
    others = [other for other in finding.fixes if other is not fix]
    if all(other.has_failed for other in others):
        others.insert(0, ask_for_help())
    said = f'"{fix.summary}" was tried. {failed.reason}'
    again = replace(fix, summary=_AGAIN + fix.summary, safety="ask", steps=(said, *fix.steps), has_failed=True)
    return replace(finding, evidence=(*finding.evidence, said), fixes=(*others, again))


def with_plain_summary(fix: Fix) -> Fix:
    """For the plan and the history, where a second try reads like a first."""
    return replace(fix, summary=fix.summary.removeprefix(_AGAIN))


def _within_reach(facts: Facts, fix: Fix) -> Fix:
    """The fix, or steps to take by hand where torchkeeper may not change the files."""
    if facts.environment is None or (facts.fingerprint.owner and fix.action.changes_packages):
        return as_manual(facts, fix)
    return amd_source.with_notice(facts, fix)


def _is_new_need(facts: Facts, finding: Finding) -> bool:
    """Whether an update asks for a package that was never there, so that no way back can supply it."""
    if not finding.fixes or not isinstance(finding.fixes[0].action, InstallMissing) or REQUIREMENTS in finding.parts:
        return False
    return not any(part.culprits for part in facts.parts if part.id in finding.parts)


def _with_put_backs(
    facts: Facts, context: OfferContext, finding: Finding, is_restorable: bool, has_point: bool
) -> Finding:
    fixes = list(finding.fixes)
    evidence = [why for part, why in context.obstacles if part in finding.parts]
    own = [fix for fix in dict.fromkeys(context.put_backs) if set(fix.parts) <= set(finding.parts)]
    for put_back in reversed(own):
        if isinstance(put_back.action, TakeBack):  # a trial or a real run points to it
            fixes.insert(0, put_back)
            if put_back.action.lost:
                evidence.append(f'After "{put_back.summary}", {lost_line(put_back.action.lost)}.')
        elif put_back.against and fixes and isinstance(fixes[0].action, InstallMissing) and fixes[0].safety != "manual":
            # Going back would only last until the other's requirements are installed again.
            fixes[:1] = (missing.for_both(fixes[0], put_back.against), _within_reach(facts, put_back))
        elif not is_restorable:
            fixes.insert(1 if _is_new_need(facts, finding) else 0, _within_reach(facts, put_back))
        elif context.others_changed or (isinstance(put_back.action, Restore) and not has_point):
            fixes.insert(0, _within_reach(facts, put_back))
    return replace(finding, evidence=(*finding.evidence, *dict.fromkeys(evidence)), fixes=tuple(fixes))


def with_offers(facts: Facts, context: OfferContext, finding: Finding, is_restorable: bool) -> Finding:
    """`is_restorable`: an update of torch can cause the finding."""
    fixes = [_within_reach(facts, fix) for fix in finding.fixes]
    point = context.restore_point if facts.environment and not facts.fingerprint.owner else None
    if point and is_restorable and finding.severity != "info":
        fixes.insert(0, last_good_torch(point, context.restore_cautions))
    finding = _with_put_backs(facts, context, replace(finding, fixes=tuple(fixes)), is_restorable, point is not None)
    for failed in context.failed_fixes:
        if (failed.rule, failed.basis) == (finding.rule, finding.basis):
            finding = after_failure(finding, failed)
    return finding
