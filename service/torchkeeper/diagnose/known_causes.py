"""Gives the errors of the app check and of real runs to the classifier of pasted errors, for what it knows besides."""

from collections.abc import Sequence
from dataclasses import replace

from torchkeeper.diagnose.rules.errors.case import Cause
from torchkeeper.model import Crash, Facts, Finding, Frame, Part, Raised
from torchkeeper.wording import sentence

# For the others, the installed files tell more than the error does.
_BEYOND_PACKAGES = ("library-missing", "python-unfit", "torch-too-old", "out-of-memory", "gpu-error")


def _cause(facts: Facts, part: Part, is_of_job: bool) -> Cause | None:
    from torchkeeper.diagnose.rules.errors import kinds  # a healthy check does without it

    assert part.failure
    exception, _, message = part.failure.message.partition(": ")
    node = Frame("node", part.name, part.name) if part.kind == "node" else None
    error = Raised(exception, message, frames=part.failure.frames)
    cause = kinds.judge(facts, Crash((error,), "job" if is_of_job else "load", node, part.failure.message)).cause
    return cause if cause.rule in _BEYOND_PACKAGES and not (cause.is_guess or cause.is_symptom) else None


def _with_cause(finding: Finding, cause: Cause) -> Finding:
    """Its steps come after the fixes that torchkeeper can make, and before switching off and general advice."""
    mending = [fix for fix in finding.fixes if fix.safety != "manual" and fix.kind != "switch"]
    fixes = (*mending, *cause.fixes, *(fix for fix in finding.fixes if fix not in mending))
    return replace(finding, evidence=(*finding.evidence, sentence(f"{cause.reason}."), *cause.evidence), fixes=fixes)


def with_known_causes(facts: Facts, findings: Sequence[Finding]) -> list[Finding]:
    of_check = {part.id: part for part in facts.parts}
    of_runs = {key: each.part for key, each in facts.runs.regressions.items()} if facts.runs else {}
    found = []
    for finding in findings:
        key = finding.parts[0] if finding.parts else ""
        part = of_check.get(key) or of_runs.get(key)
        cause = _cause(facts, part, key not in of_check) if part and part.failure else None
        found.append(_with_cause(finding, cause) if cause else finding)
    return found
