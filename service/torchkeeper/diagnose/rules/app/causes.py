"""Ties the app's failures to the findings that explain them, so that one cause counts as one problem."""

from collections.abc import Sequence
from dataclasses import replace

from torchkeeper.knowledge import fact_queries
from torchkeeper.knowledge.stack import in_stack
from torchkeeper.model import Facts, Finding, Part

# Findings about torch's stack that make an import fail.
_OF_THE_STACK = (
    "python-changed",
    "nvidia-wheels-overlap",
    "install-damaged",
    "torch-missing",
    "torch-shadowed",
    "vc-runtime",
    "library-shadowed",
    "cudnn-incompatible",
    "numpy-abi",
    "companion-mismatch",
    "torch-broken",
)


def _fails_in_stack(part: Part) -> bool:
    failure = part.failure
    return failure is not None and any(map(in_stack, (*failure.packages, *failure.modules)))


def _is_held_up_by_torch(facts: Facts, part: Part) -> bool:
    """The app may trip over a changed package before it gets to torch. Its way back must mend torch too."""
    torch_fails = any(failure.step == "import" for failure in fact_queries.core_failures(facts))
    return torch_fails and part.kind == "app" and bool(part.culprits)


def _follows_from(facts: Facts, symptom: Finding, failing: Sequence[Part], cause: Finding) -> bool:
    if symptom.severity == "error" and cause.severity != "error":
        return False
    is_torch_broken = cause.rule == "torch-broken"
    return all(_fails_in_stack(part) or (is_torch_broken and _is_held_up_by_torch(facts, part)) for part in failing)


def with_causes(facts: Facts, findings: Sequence[Finding]) -> list[Finding]:
    """Both findings stay, so that either can be fixed by name."""
    if facts.app_check is None:
        return list(findings)
    app = facts.app_check.app
    parts = {part.id: part for part in facts.app_check.parts}
    by_rule = {finding.rule: finding for finding in findings}
    problems = [finding for finding in findings if finding.severity != "info"]
    cause = next((finding for finding in problems if finding.rule in _OF_THE_STACK), None)
    for symptom in problems:
        if parts.keys().isdisjoint(symptom.parts):
            continue
        failing = [parts[key] for key in symptom.parts]
        unmet = by_rule.get("requirements-unmet")
        if cause and _follows_from(facts, symptom, failing, cause):
            what_fails = symptom.title.partition(": ")[0]
            cause = replace(cause, effect=f"{what_fails}. {cause.effect}", parts=(*cause.parts, *symptom.parts))
            by_rule[cause.rule] = cause
            by_rule[symptom.rule] = replace(symptom, follows_from=cause.rule)
        elif unmet and app and symptom.severity != "error":
            blamed = {name for part in failing for name in part.culprits}
            if {item.name for item in app.unmet} <= blamed:
                by_rule[unmet.rule] = replace(unmet, follows_from=symptom.rule)
    return list(by_rule.values())
