"""Runs every rule once, reports each cause once, and then attaches the offers."""

import logging
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import partial

from torchkeeper.diagnose.installed_by import with_installers
from torchkeeper.diagnose.offers.ranking import with_offers
from torchkeeper.diagnose.rules.app.causes import with_causes
from torchkeeper.diagnose.rules.install import fix_reverted
from torchkeeper.diagnose.rules.outcome import PASS, RANK, UNKNOWN, Judgement, Measured
from torchkeeper.diagnose.rules.registry import RULES
from torchkeeper.diagnose.speed import felt
from torchkeeper.model import (
    Facts,
    Finding,
    OfferContext,
)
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


def _with_measured(cause: Finding, facts: Facts, measured: Callable[[Facts, Finding], Measured]) -> Finding:
    """Adds a symptom's timings to the finding that explains it, with what the user will feel first."""
    slower, blocks = measured(facts, cause)
    feels = [f"{felt_line(shift)}." for shift in felt.felt(slower, blocks)[:2]]
    kernels = (f"Measured: {shift_line(shift)}" for shift in slower if not is_block(shift.kernel))
    return replace(cause, effect=" ".join([*feels, cause.effect]), evidence=(*cause.evidence, *kernels))


@contextmanager
def _logging_failure(rule: str, errors: dict[str, Exception]) -> Iterator[None]:
    """A rule that raises is logged and unknown, so the user still gets the others' answers."""
    try:
        yield
    except Exception as error:
        place = traceback.extract_tb(error.__traceback__)[-1]
        log.error("The rule %s failed: %r, in %s, line %s", rule, error, place.filename, place.lineno)
        errors[rule] = error


def _outcome(rule: str, ask: Callable[[], Judgement | None], errors: dict[str, Exception]) -> Judgement:
    with _logging_failure(rule, errors):
        return ask() or PASS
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
        if outcome.severity != "info" or rule.covers_as_note:
            causes = dict.fromkeys(outcome.covers, cause) | causes
        if cause == len(findings):
            findings.append(replace(outcome, rule=rule.name))
        elif rule.measured and findings[cause].severity != "info":
            fuller = _outcome(rule.name, partial(_with_measured, findings[cause], facts, rule.measured), errors)
            findings[cause] = fuller if isinstance(fuller, Finding) else findings[cause]
    if facts.pasted:
        from torchkeeper.diagnose.rules.errors.findings import with_pasted_errors  # no check needs it

        with _logging_failure("unexplained-error", errors):
            findings = with_pasted_errors(facts, findings)
    return Diagnosis(tuple(findings), tuple(unknown), errors)


def attach_offers(facts: Facts, context: OfferContext, judged: Diagnosis) -> Diagnosis:
    """Settles each finding's fixes. The worst finding comes first."""
    restorable, errors = {rule.name for rule in RULES if rule.restorable}, dict(judged.errors)
    explained = with_installers(facts, with_causes(facts, judged.findings), restorable)
    findings = [with_offers(facts, context, item, item.rule in restorable) for item in explained]
    reverted = _outcome(fix_reverted.NAME, partial(fix_reverted.judge, facts, findings), errors)
    if isinstance(reverted, Finding):
        findings.insert(0, reverted)
    return Diagnosis(by_severity(findings), tuple(dict.fromkeys((*judged.unknown, *errors))), errors)


def diagnose(facts: Facts) -> Diagnosis:
    """For facts from elsewhere, where there is nothing to go back to."""
    return attach_offers(facts, OfferContext(), judge(facts))
