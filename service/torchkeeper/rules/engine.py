"""Runs every rule once, reports each cause once, and then attaches the offers."""

import logging
import traceback
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial

from torchkeeper.model import Facts, Finding, Shift
from torchkeeper.rules._offering import with_offers
from torchkeeper.rules.install_and_settings import fix_reverted
from torchkeeper.rules.outcome import PASS, RANK, UNKNOWN, Outcome
from torchkeeper.rules.registry import RULES
from torchkeeper.timing import felt
from torchkeeper.wording import felt_line, is_block, shift_line

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Diagnosis:
    findings: tuple[Finding, ...]
    unknown: tuple[str, ...]
    errors: dict[str, Exception] = field(default_factory=dict, compare=False)  # of the unknown rules that raised

    @property
    def notes(self) -> tuple[str, ...]:
        return tuple(f"Not checked, because of a mistake in torchkeeper: {rule}." for rule in self.errors)


def by_severity(findings: list[Finding]) -> tuple[Finding, ...]:
    return tuple(sorted(findings, key=lambda finding: (finding.dismissed, RANK[finding.severity])))


def _with_measured(cause: Finding, slower: Sequence[Shift], blocks: Sequence[Shift]) -> Finding:
    """What was measured of a symptom goes to its cause, and what the user will feel goes first."""
    feels = [f"{felt_line(shift)}." for shift in felt.felt(slower, blocks)[:2]]
    kernels = (f"Measured: {shift_line(shift)}" for shift in slower if not is_block(shift.kernel))
    return replace(cause, effect=" ".join([*feels, cause.effect]), evidence=(*cause.evidence, *kernels))


def _outcome(rule: str, ask: Callable[[], Outcome | None], errors: dict[str, Exception]) -> Outcome:
    """A mistake in one rule must not cost the user the other rules' answers."""
    try:
        return ask() or PASS
    except Exception as error:
        place = traceback.extract_tb(error.__traceback__)[-1]
        log.error("The rule %s failed: %r, in %s, line %s", rule, error, place.filename, place.lineno)
        errors[rule] = error
        return UNKNOWN


def judge(facts: Facts) -> Diagnosis:
    """The findings in the rules' order, each with only the fixes that its rule named."""
    findings: list[Finding] = []
    unknown = []
    errors: dict[str, Exception] = {}
    causes: dict[str, int] = {}  # rule -> the finding that already explains it
    for rule in RULES:
        outcome = _outcome(rule.name, partial(rule.judge, facts), errors)
        if outcome is UNKNOWN:
            unknown.append(rule.name)
        if not isinstance(outcome, Finding):
            continue
        cause = causes.get(rule.name, len(findings))
        if outcome.severity != "info":
            causes = dict.fromkeys(outcome.covers, cause) | causes
        if cause == len(findings):
            findings.append(replace(outcome, rule=rule.name))
        elif rule.measured:
            findings[cause] = _with_measured(findings[cause], *rule.measured(facts, findings[cause]))
    return Diagnosis(tuple(findings), tuple(unknown), errors)


def attach_offers(facts: Facts, judged: Diagnosis) -> Diagnosis:
    """Reads `facts.restore_point`, `reverted` and `failed_fixes`, which no rule does. The worst finding comes first."""
    restorable, errors = {rule.name for rule in RULES if rule.restorable}, dict(judged.errors)
    findings = [with_offers(facts, finding, finding.rule in restorable) for finding in judged.findings]
    reverted = _outcome(fix_reverted.NAME, partial(fix_reverted.judge, facts, findings), errors)
    if isinstance(reverted, Finding):
        findings.insert(0, reverted)
    return Diagnosis(by_severity(findings), tuple(dict.fromkeys((*judged.unknown, *errors))), errors)


def diagnose(facts: Facts) -> Diagnosis:
    return attach_offers(facts, judge(facts))
