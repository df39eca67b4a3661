"""Runs the rules on text that someone pasted."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path

from torchkeeper.diagnose.engine import Diagnosis, diagnose
from torchkeeper.diagnose.pasted_text import diagnose_pasted
from torchkeeper.errors import BadInput
from torchkeeper.knowledge import fact_queries
from torchkeeper.model import Check, Environment, Facts, Result
from torchkeeper.observe.logs import cleaning, facts_block, reader
from torchkeeper.system.charsets import decode_unlabelled
from torchkeeper.wording import now, one_line

MAX_BYTES = 2_000_000
_MOST_ENVIRONMENTS = 100
_IMPOSSIBLE_VALUE = (ArithmeticError, LookupError, ValueError)  # a stranger can edit a report's facts at will
_WARNING = re.compile(r"\.py:\d{1,6}: \w{1,40}Warning: ")
_WHAT_TO_PASTE = (
    "Give it all that your app printed, the output of `python -m torch.utils.collect_env`, or a torchkeeper report."
)


def _check(facts: Facts, diagnosis: Diagnosis, *notes: str) -> Check:
    torch = facts.fingerprint.torch
    result = Result(
        environment=None,
        checked_at=now(),
        depth="quick",
        torch=torch if torch and torch.version else None,
        cudnn=fact_queries.cudnn_version(facts),
        findings=diagnosis.findings,
        unknown=diagnosis.unknown,
        notes=(*notes, *diagnosis.notes),
        failed_rules=tuple(diagnosis.errors),
    )
    return Check(result, facts)


def _from_report(name: str, facts: Facts) -> Check:
    try:
        diagnosis = diagnose(facts)
        for error in diagnosis.errors.values():
            if isinstance(error, _IMPOSSIBLE_VALUE):
                raise error
    except _IMPOSSIBLE_VALUE as error:
        raise BadInput("The facts block of this torchkeeper report holds values that cannot be.") from error
    check = _check(facts, diagnosis, f"From a torchkeeper report on {one_line(name, 100)}.")
    return replace(check, result=replace(check.result, measurement=facts.measurement))


def _says_something(check: Check) -> bool:
    facts = check.facts
    is_output = facts.app or facts.hardware or (facts.pasted and facts.pasted.crashes) or _WARNING.search(facts.log)
    return bool(check.result.findings or facts.fingerprint.torch or is_output)


def _is_named(folder: Path | None, text: str) -> bool:
    """By spelling alone: a path from a stranger's text is never opened."""
    if folder is None:
        return False
    parts = map(re.escape, re.split(r"[\\/]", str(folder).rstrip("\\/")))
    pattern = r"(?<![\w.-])" + r"[\\/]{1,2}".join(parts) + r"(?:[\\/\"']|$)"
    flags = re.MULTILINE
    if folder.drive:  # Windows
        flags |= re.IGNORECASE
    return re.search(pattern, text, flags) is not None


def named_in(checks: Sequence[Check], environments: Iterable[Environment]) -> list[Environment]:
    """The environments that the text's paths lie in. The app's folder decides only if no path shows the Python."""
    text = "\n".join(check.facts.log for check in checks)
    listed = list(environments)
    if named := [item for item in listed if _is_named(item.prefix, text)]:
        return named
    if "-packages" in text:
        return []
    return [item for item in listed if _is_named(item.app_dir, text)]


def explain_all(raw: bytes) -> list[Check]:
    """One check for each environment in the text. Raises BadInput, with the reason, if there is none."""
    if len(raw) > MAX_BYTES:
        raise BadInput(f"The text is over the limit of {MAX_BYTES // 10**6} MB. Keep only its start and the error.")
    text = cleaning.plain(decode_unlabelled(raw))
    if not text.strip():
        raise BadInput(f"The text is empty. {_WHAT_TO_PASTE}")
    reported = facts_block.read(text)
    parts = [] if reported else reader.split_by_torch(text)
    if len(reported) + len(parts) > _MOST_ENVIRONMENTS:
        raise BadInput(f"The text describes more than {_MOST_ENVIRONMENTS} environments. Give it fewer at a time.")
    checks = [_from_report(name, facts) for name, facts in reported]
    for part in parts:
        facts = reader.read_facts(part)
        check = _check(facts, diagnose_pasted(facts))
        if _says_something(check):
            checks.append(check)
    if not checks:
        raise BadInput(f"Nothing in the text was recognised: no torch, card or known error. {_WHAT_TO_PASTE}")
    return checks
