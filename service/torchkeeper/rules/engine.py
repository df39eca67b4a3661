"""Runs every rule, and reports each cause once."""

from dataclasses import dataclass, replace

from torchkeeper.model import Facts, Finding, Fix
from torchkeeper.rules import fix_reverted, offers
from torchkeeper.rules.outcome import UNKNOWN
from torchkeeper.rules.registry import FIX_REVERTED, RULES, Rule
from torchkeeper.wording import shift_line

_RANK = {"error": 0, "warning": 1, "info": 2}
_CHANGES_PACKAGES = ("cudnn", "build", "packages", "tidy")


@dataclass(frozen=True)
class Diagnosis:
    findings: tuple[Finding, ...]
    unknown: tuple[str, ...]


def by_severity(findings: list[Finding]) -> tuple[Finding, ...]:
    return tuple(sorted(findings, key=lambda finding: (finding.dismissed, _RANK[finding.severity])))


def _fixes(facts: Facts, rule: Rule, finding: Finding) -> tuple[Fix, ...]:
    fixes = finding.fixes
    if facts.environment is None or facts.fingerprint.owner:
        return tuple(_by_hand(facts, fix) for fix in fixes)
    if facts.restore_point and rule.restorable and finding.severity != "info":
        return (offers.restore(facts.restore_point), *fixes)
    return fixes


def _by_hand(facts: Facts, fix: Fix) -> Fix:
    if fix.kind in _CHANGES_PACKAGES:
        return offers.as_commands(facts, fix)
    return fix if facts.environment else replace(fix, safety="manual")


def diagnose(facts: Facts) -> Diagnosis:
    findings: list[Finding] = []
    unknown = []
    for rule in RULES:
        outcome = rule.judge(facts)
        if outcome is UNKNOWN:
            unknown.append(rule.name)
        if not isinstance(outcome, Finding):
            continue
        causes = (index for index, kept in enumerate(findings) if kept.severity != "info" and rule.name in kept.covers)
        cause = next(causes, None)
        if cause is None:
            findings.append(replace(outcome, rule=rule.name, fixes=_fixes(facts, rule, outcome)))
        elif rule.name == "slowdown" and facts.baseline:
            measured = tuple(f"Measured: {shift_line(shift)}" for shift in facts.baseline.slower)
            findings[cause] = replace(findings[cause], evidence=findings[cause].evidence + measured)
    if reverted := fix_reverted.judge(facts, findings):
        findings.insert(0, replace(reverted, rule=FIX_REVERTED))
    return Diagnosis(by_severity(findings), tuple(unknown))
