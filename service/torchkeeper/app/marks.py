"""A finding's life: announced once, dismissed until its facts change, forgotten when it is gone."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace

from torchkeeper.model import Finding, Result
from torchkeeper.store import history
from torchkeeper.store.database import Statement


@dataclass(frozen=True)
class Marks:
    announced: tuple[str, ...] = ()  # rules
    dismissed: dict[str, str] = field(default_factory=dict)  # rule -> the basis it had then


def load(environment: str) -> Marks:
    return history.memo(Marks, "marks", environment) or Marks()


def saving(environment: str, marks: Marks) -> Statement:
    return history.remembering("marks", environment, marks)


def with_dismissals(findings: Iterable[Finding], marks: Marks) -> list[Finding]:
    return [replace(item, dismissed=marks.dismissed.get(item.rule) == item.basis) for item in findings]


def after_check(marks: Marks, result: Result, saw_everything: bool) -> Marks:
    """A check that did not run torch cannot tell that a finding is gone."""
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
