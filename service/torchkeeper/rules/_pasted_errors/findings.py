"""Asks the kinds about each error that no other finding explains, and words their answers."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

from torchkeeper._fix_kinds.commands import setting_line
from torchkeeper._fix_kinds.manual import manual
from torchkeeper.knowledge import _signatures
from torchkeeper.knowledge.stack import in_stack
from torchkeeper.model import NOT_THE_ENVIRONMENT, PASTED_ERROR, Crash, Facts, Finding, Raised, Severity
from torchkeeper.rules._app import telling
from torchkeeper.rules._pasted_errors import compiled, known, misfit, missing, own_code, remedies
from torchkeeper.rules._pasted_errors.case import Case, Cause, present
from torchkeeper.wording import counted, listing, one_line, sentence

NAMES = (
    *("package-missing", "package-misfit", "package-shadowed", "package-damaged", "torch-too-old", "python-unfit"),
    *("library-missing", "install-failed", "out-of-memory", "gpu-error", "packages-conflict"),
    *NOT_THE_ENVIRONMENT,
    "unexplained-error",
)
_KINDS = (
    known.explain,
    own_code.lacks_own_module,
    misfit.demands_version,
    missing.explain,
    misfit.lacks_name,
    compiled.explain,
    own_code.mistake,
    known.explain_symptom,
    misfit.bad_call,
    misfit.fails_inside,
    own_code.misfit_with_app,
)
_USER_SITE = re.compile(r"(?i)Roaming[\\/]Python[\\/]|/\.local/lib/")
_MOST_TOLD, _MOST_UNEXPLAINED, _MOST_CAUSES = 4, 3, 30
Told = tuple[Case, Cause]


def _unexplained(case: Case) -> Cause:
    who = case.name_of(case.raiser) if case.raiser else None
    paste = manual(
        "Paste more",
        f"Copy all that {case.app_name} printed, from its first line to the end of the error, and explain that.",
        "If the answer stays the same, send that text to the authors of the code named above.",
    )
    reason = f"{who} raised an error" if who else "the cause is not known"
    if not case.error.line:
        reason = "the text does not give the error"
    fixes = present((paste, remedies.update_the_code(case) if case.part.kind == "node" else None))
    return Cause("unexplained-error", reason, fixes, is_note=True)


def _known(cases: Sequence[Case], kinds: Sequence[Callable[[Case], Cause | None]]) -> list[Told]:
    return [(case, cause) for case in cases if (cause := next(filter(None, (kind(case) for kind in kinds)), None))]


def _with_user_site(case: Case, cause: Cause) -> Told:
    """A package in the user's personal folder comes before the app's own, unless that folder is kept out."""
    frames = (frame for frame in reversed(case.error.frames) if frame.owner == "package")
    stray = next((frame for frame in frames if _USER_SITE.search(frame.folder)), None)
    if stray is None or cause.is_note or not (case.pasted.python and re.search(r"[\\/]", case.pasted.python)):
        return case, cause
    line = setting_line(case.facts, "PYTHONNOUSERSITE", "1")
    keep_out = manual("Keep your personal packages out", f"Add this line near the top of the app's launcher: {line}")
    evidence = f"{case.name_of(stray)} was loaded from your personal packages folder, not from the app's own."
    return case, replace(cause, fixes=(keep_out, *cause.fixes), evidence=(*cause.evidence, evidence))


def _tell(facts: Facts, crash: Crash) -> Told:
    cases = [Case(facts, crash, error) for error in crash.errors or (Raised("", ""),)]
    # A message may go on in the next lines. Those count only where its first line says nothing that is known.
    longer = [
        replace(case, error=replace(case.error, message=glue.join([case.error.message, *lines]), more=""))
        for case in cases
        for glue in (" ", "")
        if case.error.message and (lines := case.error.more.splitlines()[:4])
    ]
    told = _known(cases, _KINDS)
    if all(cause.is_guess or cause.follows or cause.rule == "unexplained-error" for _, cause in told):
        told += _known(longer, (known.explain,) if told else (known.explain, known.explain_symptom))
    # A chain's first link is the likeliest cause, but a later one may be the one that is known.
    told.sort(key=lambda pair: (pair[1].follows, pair[1].rule == "unexplained-error", pair[1].is_guess))
    return _with_user_site(*told[0]) if told else (cases[0], _unexplained(cases[0]))


def _lead(cases: Sequence[Case]) -> str | None:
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


def _where(case: Case) -> str:
    frame = case.error.code[-1] if case.error.code else None
    if frame is None or frame.owner == "build" or frame.function == "load_custom_node":
        return ""
    who, behalf = case.name_of(frame), case.name_of(case.crash.node)
    file = "/".join(re.split(r"[\\/]", frame.file)[-2:])
    on_behalf = f", on behalf of {behalf}" * (behalf != who and any(f.owner != "package" for f in case.error.code))
    return f"Raised in the code of {who} ({one_line(file, 80)}, line {frame.line}){on_behalf}."


def _evidence(told: Sequence[Told]) -> Iterator[str]:
    for case, cause in told[:_MOST_TOLD]:
        yield from (one_line(case.error.line, 400), _where(case), *cause.evidence)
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


def _finding(told: Sequence[Told]) -> Finding:
    cause = told[0][1]
    lead = None if cause.rule == "harmless-error" else _lead([case for case, _ in told])
    if lead:
        title = f"{lead}: {cause.reason}"
    else:  # a package's name keeps its spelling
        title = sentence(cause.reason) if re.match(r"(?:the|an?|this|two|its?|there) ", cause.reason) else cause.reason
    evidence = tuple(dict.fromkeys(filter(None, _evidence(told))))
    is_remark = cause.is_note and cause.rule in ("memory-spill", "package-damaged", "requirements-unmet")
    parts = () if is_remark else (PASTED_ERROR,)
    return Finding(_severity(told), title, _effect(told), evidence, cause.fixes, rule=cause.rule, parts=parts)


def _explains(finding: Finding, case: Case, cause: Cause) -> bool:
    rules = {finding.rule, *finding.covers}
    if any(row.rule in rules and not row.says and row.search(case.crash.text) for row in _signatures.rows()):
        return True
    is_vague = cause.is_guess or cause.rule in ("unexplained-error", "gpu-error")
    raiser = case.name_of(case.raiser)
    return (
        is_vague
        and "torch-broken" in rules
        and in_stack(raiser)
        and (raiser in finding.title or finding.severity == "error")
    )


def _is_worth_telling(case: Case) -> bool:
    """Beside a known cause. Frames with no error are most likely part of that cause's traceback."""
    return case.crash.stage != "survived" and bool(case.error.line or not case.error.frames)


def _conflicts(facts: Facts, said: str) -> Iterator[Finding]:
    """What pip finds amiss is only evidence: such packages often work all the same."""
    conflicts = [each for each in (facts.pasted.conflicts if facts.pasted else ()) if f"{each.asker} " not in said]
    causes = [misfit.from_conflict(Case(facts, Crash(), Raised("", "")), conflict) for conflict in conflicts[:8]]
    if causes:
        title = f"The installer reports {counted(len(conflicts), 'conflict')} between packages"
        effect = "Such packages often work all the same. If the app and its nodes load, leave them alone."
        evidence = tuple(line for cause in causes for line in cause.evidence)
        yield Finding("info", title, effect, evidence, causes[0].fixes, rule="packages-conflict")


def with_pasted_errors(facts: Facts, findings: Sequence[Finding]) -> list[Finding]:
    """The findings, then one for each other cause of an error in the text."""
    explained: dict[int, list[Case]] = {}
    groups: dict[tuple[str, str], list[Told]] = {}
    for case, cause in (_tell(facts, crash) for crash in (facts.pasted.crashes if facts.pasted else ())):
        index = next((i for i, item in enumerate(findings) if item.is_alarm and _explains(item, case, cause)), None)
        if index is not None and cause.rule not in ("harmless-error", "out-of-memory"):
            explained.setdefault(index, []).append(case)
        else:
            about = case.part.id if cause.is_note and cause.rule != "harmless-error" else ""
            groups.setdefault((cause.reason, about), []).append((case, cause))
    told = list(findings)
    for index, cases in explained.items():
        lead, item = _lead(cases), told[index]
        effect, evidence = f"{lead}. {item.effect}" if lead else item.effect, (*item.evidence, _where(cases[0]))
        told[index] = replace(item, effect=effect, evidence=tuple(filter(None, evidence)))
    causes = [group for group in groups.values() if not group[0][1].follows and group[0][1].rule != "unexplained-error"]
    has_cause = bool(explained) or any(
        not group[0][1].is_note or group[0][1].rule in NOT_THE_ENVIRONMENT[1:] for group in causes
    )
    vague = [group for group in groups.values() if not group[0][1].follows and group[0][1].rule == "unexplained-error"]
    if has_cause or any(finding.is_alarm for finding in findings):
        vague = [group for group in vague if _is_worth_telling(group[0][0])]
    symptoms = [group for group in groups.values() if group[0][1].follows and not has_cause]
    is_told = bool(vague or has_cause or any(finding.is_alarm for finding in findings))
    symptoms = [group for group in symptoms if not (is_told and group[0][1].rule == "unexplained-error")]
    symptoms = sorted(symptoms, key=lambda group: (group[0][1].is_note, group[0][1].rule == "memory-spill"))[:1]
    new = sorted(map(_finding, causes), key=lambda finding: not finding.is_alarm)[:_MOST_CAUSES]
    told += [*new, *map(_finding, (*symptoms, *vague[-_MOST_UNEXPLAINED:]))]
    return [*told, *_conflicts(facts, " ".join(line for finding in told for line in finding.evidence))]
