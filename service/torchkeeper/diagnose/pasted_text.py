"""Diagnoses a pasted log: the rules, and then the errors in it that they leave unexplained."""

from torchkeeper.diagnose.engine import Diagnosis, attach_offers, judge, recording_failure
from torchkeeper.diagnose.rules.errors.case import UNEXPLAINED
from torchkeeper.diagnose.rules.errors.findings import with_pasted_errors
from torchkeeper.model import Facts, OfferContext


def diagnose_pasted(facts: Facts) -> Diagnosis:
    judged = judge(facts)
    findings = judged.findings
    errors = dict(judged.errors)
    with recording_failure(UNEXPLAINED, errors):
        findings = tuple(with_pasted_errors(facts, findings))
    return attach_offers(facts, OfferContext(), Diagnosis(findings, judged.unknown, errors))
