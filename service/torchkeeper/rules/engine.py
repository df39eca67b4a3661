"""Runs every rule, and reports each cause once."""

from dataclasses import dataclass, replace

from torchkeeper.model import Facts, Finding, Fix
from torchkeeper.rules import fix_reverted, offers
from torchkeeper.rules.outcome import RANK, UNKNOWN
from torchkeeper.rules.registry import FIX_REVERTED, RULES, Rule
from torchkeeper.wording import shift_line

_CHANGES_PACKAGES = ("cudnn", "build", "packages", "tidy")


@dataclass(frozen=True)
class Diagnosis:
    findings: tuple[Finding, ...]
    unknown: tuple[str, ...]


def by_severity(findings: list[Finding]) -> tuple[Finding, ...]:
    return tuple(sorted(findings, key=lambda finding: (finding.dismissed, RANK[finding.severity])))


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
    return fix if facts.environment else offers.as_settings(facts, fix)


def diagnose(facts: Facts) -> Diagnosis:
    findings: list[Finding] = []
    unknown = []
    causes: dict[str, int] = {}  # rule -> the finding that already explains it
    for rule in RULES:
        outcome = rule.judge(facts)
        if outcome is UNKNOWN:
            unknown.append(rule.name)
        if not isinstance(outcome, Finding):
            continue
        cause = causes.get(rule.name, len(findings))
        if outcome.severity != "info":
            causes = dict.fromkeys(outcome.covers, cause) | causes
        if cause == len(findings):
            findings.append(replace(outcome, rule=rule.name, fixes=_fixes(facts, rule, outcome)))
        elif rule.name == "slowdown" and facts.baseline:
            measured = tuple(f"Measured: {shift_line(shift)}" for shift in facts.baseline.slower)
            findings[cause] = replace(findings[cause], evidence=findings[cause].evidence + measured)
    if reverted := fix_reverted.judge(facts, findings):
        findings.insert(0, replace(reverted, rule=FIX_REVERTED))
    return Diagnosis(by_severity(findings), tuple(unknown))
