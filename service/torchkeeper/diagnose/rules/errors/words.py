"""Words a cause, and the errors that it stands behind, as a finding."""

import re
from collections.abc import Iterator, Sequence

from torchkeeper.diagnose.rules.app import telling
from torchkeeper.diagnose.rules.errors.case import Case, Told
from torchkeeper.model import NOT_THE_ENVIRONMENT, PASTED_ERROR, Finding, Severity
from torchkeeper.wording import listing, one_line, sentence

_MOST_TOLD = 4


def lead_of(cases: Sequence[Case]) -> str | None:
    """What failed, in the app check's words."""
    first = next((case for case in cases if case.crash.stage == "start"), cases[0])
    stage, check = first.crash.stage, first.check
    parts = list({case.part.id: case.part for case in cases if case.crash.node and case.crash.stage == stage}.values())
    if stage == "start":
        return f"{first.app.name or 'The app'} will not start"
    if stage == "load" and parts:
        return sentence(f"{telling.subject(check, parts)} {'do' if parts[1:] else 'does'} not load")
    if parts and stage != "survived":
        subject = telling.subject(check, parts)
        return f"{'A job' if stage == 'job' else 'Something'} fails in {subject[:1].lower()}{subject[1:]}"
    return {"job": "A job fails", "install": "An install fails", "load": "A script does not load"}.get(stage or "")


def where_of(case: Case) -> str:
    frame = case.error.code[-1] if case.error.code else None
    if frame is None or frame.owner == "build" or frame.function == "load_custom_node":
        return ""
    who, behalf = case.name_of(frame), case.name_of(case.crash.node)
    file = "/".join(frame.path[-2:])
    on_behalf = f", on behalf of {behalf}" * (behalf != who and any(f.owner != "package" for f in case.error.code))
    return f"Raised in the code of {who} ({one_line(file, 80)}, line {frame.line}){on_behalf}."


def _evidence(told: Sequence[Told]) -> Iterator[str]:
    for case, cause in told[:_MOST_TOLD]:
        yield from (one_line(case.error.line, 400), where_of(case), *cause.evidence)
    nodes = list(dict.fromkeys(telling.label(case.check, case.part) for case, _ in told if case.crash.node))
    if nodes[1:]:
        yield f"They are {listing(nodes, 20)}."


def _severity(told: Sequence[Told]) -> Severity:
    stages, cause = {case.crash.stage for case, _ in told}, told[0][1]
    if cause.is_note or (stages == {"survived"} and cause.rule.startswith(("package-mis", "library-", "python-"))):
        return "info"
    return "error" if "start" in stages else "warning"


def _effect(told: Sequence[Told]) -> str:
    case, cause = told[0]
    if cause.effect:
        return cause.effect
    if cause.rule in NOT_THE_ENVIRONMENT:
        return "The Python packages and the driver are not at fault."
    if cause.rule == "unexplained-error":
        return "Nothing in the text shows that a package or the driver is at fault."
    effects = {
        "start": "It stops with an error before its window opens.",
        "load": f"{case.app.name or 'The app'} starts without that part.",
        "job": "The job stops with an error.",
        "install": "What was to be installed is missing.",
        "survived": f"{case.app.name or 'The app'} went on, so this matters only if you miss something.",
    }
    return effects.get(case.crash.stage or "", "What needs it stops with an error.")


def finding_of(told: Sequence[Told]) -> Finding:
    cause = told[0][1]
    lead = None if cause.rule == "harmless-error" else lead_of([case for case, _ in told])
    if lead:
        title = f"{lead}: {cause.reason}"
    else:  # a package's name keeps its spelling
        title = sentence(cause.reason) if re.match(r"(?:the|an?|this|two|its?|there) ", cause.reason) else cause.reason
    evidence = tuple(dict.fromkeys(filter(None, _evidence(told))))
    is_remark = cause.is_note and cause.rule in ("memory-spill", "package-damaged", "requirements-unmet")
    parts = () if is_remark else (PASTED_ERROR,)
    return Finding(_severity(told), title, _effect(told), evidence, cause.fixes, rule=cause.rule, parts=parts)
