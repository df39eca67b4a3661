"""Which findings have been announced to the user, and which the user has dismissed.

A finding is announced once. A dismissal holds until the facts behind the finding change. Both end when it is gone.
"""

from collections.abc import Iterable
from dataclasses import replace

from torchkeeper.model import Finding, Result
from torchkeeper.store._memos import MARKS, Marks
from torchkeeper.store.database import Statement


def load(environment: str) -> Marks:
    return MARKS.load(environment) or Marks()


def saving(environment: str, marks: Marks) -> Statement:
    return MARKS.saving(environment, marks)


def with_dismissals(findings: Iterable[Finding], marks: Marks) -> list[Finding]:
    return [replace(item, dismissed=marks.dismissed.get(item.rule) == item.basis) for item in findings]


def after_check(marks: Marks, result: Result, saw_everything: bool) -> Marks:
    """Forgets the findings that are gone. A check that did not run torch cannot tell that a finding is gone."""
    present = {finding.rule: finding for finding in result.findings}
    undecided = set(result.unknown) if saw_everything else {*marks.announced, *marks.dismissed}
    lasting = {rule for rule in undecided if rule not in present}
    dismissed = {
        rule: basis
        for rule, basis in marks.dismissed.items()
        if rule in lasting or (rule in present and present[rule].dismissed)
    }
    still_alarming = {finding.rule for finding in result.alarms}
    return Marks(tuple(rule for rule in marks.announced if rule in lasting | still_alarming), dismissed)


def unannounced(marks: Marks, result: Result) -> list[Finding]:
    return [finding for finding in result.alarms if finding.rule not in marks.announced]


def announcing(marks: Marks, result: Result) -> Marks:
    return replace(marks, announced=(*marks.announced, *(finding.rule for finding in unannounced(marks, result))))
