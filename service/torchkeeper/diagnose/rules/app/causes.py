"""Ties the app's failures to the findings that explain them, so that one cause counts as one problem."""

from collections.abc import Sequence
from dataclasses import replace

from torchkeeper.knowledge import fact_queries
from torchkeeper.knowledge.stack import in_stack
from torchkeeper.model import Facts, Finding, Part

# Findings about torch's stack that make an import fail.
_OF_THE_STACK = (
    *("python-changed", "nvidia-wheels-overlap", "install-damaged", "torch-missing", "torch-shadowed", "vc-runtime"),
    *("library-shadowed", "cudnn-incompatible", "numpy-abi", "companion-mismatch", "torch-broken"),
)


def _fails_in_stack(part: Part) -> bool:
    failure = part.failure
    return failure is not None and any(map(in_stack, (*failure.packages, *failure.modules)))


def _is_held_up_by_torch(facts: Facts, part: Part) -> bool:
    """The app may trip over a changed package before it gets to torch. Its way back must mend torch too."""
    torch_fails = any(failure.step == "import" for failure in fact_queries.core_failures(facts))
    return torch_fails and part.kind == "app" and bool(part.culprits)


def with_causes(facts: Facts, findings: Sequence[Finding]) -> list[Finding]:
    """Both findings stay, so that either can be fixed by name."""
    if facts.app_check is None:
        return list(findings)
    parts = {part.id: part for part in facts.app_check.parts}
    by_rule = {finding.rule: finding for finding in findings}
    cause = next((item.rule for item in findings if item.rule in _OF_THE_STACK and item.severity != "info"), None)
    for symptom in (item for item in findings if set(item.parts) & parts.keys() and item.severity != "info"):
        is_fatal, own = symptom.severity == "error", [parts[key] for key in symptom.parts]
        is_tied = all(
            _fails_in_stack(part) or (cause == "torch-broken" and _is_held_up_by_torch(facts, part)) for part in own
        )
        if cause and (by_rule[cause].severity == "error" or not is_fatal) and is_tied:
            known, lead = by_rule[cause], symptom.title.partition(": ")[0]
            by_rule[cause] = replace(known, effect=f"{lead}. {known.effect}", parts=(*known.parts, *symptom.parts))
            by_rule[symptom.rule] = replace(symptom, follows_from=cause)
        elif (unmet := by_rule.get("requirements-unmet")) and not is_fatal and facts.app_check.app:
            blamed = {name for part in own for name in part.culprits}
            if {item.name for item in facts.app_check.app.unmet} <= blamed:
                by_rule[unmet.rule] = replace(unmet, follows_from=symptom.rule)
    return list(by_rule.values())
