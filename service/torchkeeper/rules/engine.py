"""Runs every rule, and reports each cause once."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from torchkeeper.model import Facts, Finding, Fix, Shift
from torchkeeper.rules import fix_reverted, offers
from torchkeeper.rules.outcome import RANK, UNKNOWN
from torchkeeper.rules.registry import FIX_REVERTED, RULES, Rule
from torchkeeper.timing import felt, rating
from torchkeeper.wording import felt_line, is_block, reversed_shift, shift_line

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


def _offering(facts: Facts, rule: Rule, found: Finding) -> Finding:
    finding = replace(found, rule=rule.name, fixes=_fixes(facts, rule, found))
    for failed in facts.failed_fixes:
        if (failed.rule, failed.basis) == (finding.rule, finding.basis):
            finding = offers.after_failure(finding, failed)
    return finding


def _measured(facts: Facts, rule: str, cause: Finding) -> tuple[Sequence[Shift], Sequence[Shift]]:
    """The kernels and blocks behind a finding of that rule, from how they should be to how they are."""
    if rule == "slowdown" and facts.baseline:
        return facts.baseline.slower, facts.baseline.blocks
    trial = rating.best_trial(facts) if rule == "slow-from-start" else None
    if trial and any(offers.is_trial_of(fix, trial.arm) for fix in cause.fixes):
        return list(map(reversed_shift, trial.faster)), list(map(reversed_shift, trial.blocks))
    return (), ()


def _with_measured(cause: Finding, slower: Sequence[Shift], blocks: Sequence[Shift]) -> Finding:
    """What was measured of a symptom goes to its cause, and what the user will feel goes first."""
    feels = [f"{felt_line(shift)}." for shift in felt.felt(slower, blocks)[:2]]
    kernels = (f"Measured: {shift_line(shift)}" for shift in slower if not is_block(shift.kernel))
    return replace(cause, effect=" ".join([*feels, cause.effect]), evidence=(*cause.evidence, *kernels))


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
            findings.append(_offering(facts, rule, outcome))
        else:
            findings[cause] = _with_measured(findings[cause], *_measured(facts, rule.name, findings[cause]))
    if reverted := fix_reverted.judge(facts, findings):
        findings.insert(0, replace(reverted, rule=FIX_REVERTED))
    return Diagnosis(by_severity(findings), tuple(unknown))
