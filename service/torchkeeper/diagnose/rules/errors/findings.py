"""Adds a finding for each cause of an error that no other finding explains."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from torchkeeper.diagnose.rules.errors import kinds, misfit, words
from torchkeeper.diagnose.rules.errors.case import Case, Cause, Told
from torchkeeper.knowledge import signatures
from torchkeeper.knowledge.stack import in_stack
from torchkeeper.model import NOT_THE_ENVIRONMENT, Crash, Facts, Finding, Raised
from torchkeeper.wording import counted

_UNKNOWN = "unexplained-error"
NAMES = (
    *("package-missing", "package-misfit", "package-shadowed", "package-damaged", "torch-too-old", "python-unfit"),
    *("library-missing", "install-failed", "out-of-memory", "gpu-error", "packages-conflict"),
    *NOT_THE_ENVIRONMENT,
    _UNKNOWN,
)
_MOST_UNEXPLAINED, _MOST_CAUSES = 3, 30


def _explains(finding: Finding, case: Case, cause: Cause) -> bool:
    rules = {finding.rule, *finding.covers}
    if any(row.rule in rules and not row.says and row.search(case.crash.text) for row in signatures.rows()):
        return True
    is_vague = cause.is_guess or cause.rule in (_UNKNOWN, "gpu-error")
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


def _with_errors(finding: Finding, cases: Sequence[Case]) -> Finding:
    """Says what the errors that it explains have stopped."""
    lead = words.lead_of(cases)
    evidence = tuple(filter(None, (*finding.evidence, words.where_of(cases[0]))))
    return replace(finding, effect=f"{lead}. {finding.effect}" if lead else finding.effect, evidence=evidence)


def _chosen(answers: Sequence[Told], is_explained: bool, has_alarm: bool) -> list[Told]:
    """The causes first. A symptom is told only if there is none, and of the unknown errors only the last few."""
    symptoms = [(case, cause) for case, cause in answers if cause.follows]
    unknown = [(case, cause) for case, cause in answers if not cause.follows and cause.rule == _UNKNOWN]
    causes = [(case, cause) for case, cause in answers if not cause.follows and cause.rule != _UNKNOWN]
    has_cause = is_explained or any(
        not cause.is_note or (cause.rule in NOT_THE_ENVIRONMENT and cause.rule != "harmless-error")
        for _, cause in causes
    )
    if has_cause or has_alarm:
        unknown = [(case, cause) for case, cause in unknown if _is_worth_telling(case)]
    if unknown or has_alarm:
        symptoms = [(case, cause) for case, cause in symptoms if cause.rule != _UNKNOWN]
    causes.sort(key=lambda told: told[1].is_note)
    symptoms.sort(key=lambda told: (told[1].is_note, told[1].rule == "memory-spill"))
    return [*causes[:_MOST_CAUSES], *([] if has_cause else symptoms[:1]), *unknown[-_MOST_UNEXPLAINED:]]


def _key(case: Case, cause: Cause) -> tuple[str, str]:
    """Equal for errors that make one finding. A note's steps are about its own node."""
    return cause.reason, case.part.id if cause.is_note and cause.rule != "harmless-error" else ""


def with_pasted_errors(facts: Facts, findings: Sequence[Finding]) -> list[Finding]:
    explained: dict[str, list[Case]] = {}
    groups: dict[tuple[str, str], list[Told]] = {}
    alarms = [finding for finding in findings if finding.is_alarm]
    for case, cause in (kinds.judge(facts, crash) for crash in (facts.pasted.crashes if facts.pasted else ())):
        known = next((finding for finding in alarms if _explains(finding, case, cause)), None)
        if known and cause.rule not in ("harmless-error", "out-of-memory"):
            explained.setdefault(known.rule, []).append(case)
        else:
            groups.setdefault(_key(case, cause), []).append((case, cause))
    told = [_with_errors(item, explained[item.rule]) if item.rule in explained else item for item in findings]
    chosen = _chosen([group[0] for group in groups.values()], bool(explained), bool(alarms))
    told += [words.finding_of(groups[_key(*answer)]) for answer in chosen]
    return [*told, *_conflicts(facts, " ".join(line for finding in told for line in finding.evidence))]
