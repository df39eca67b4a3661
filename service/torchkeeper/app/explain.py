"""Runs the rules on text that someone pasted."""

from dataclasses import replace

from torchkeeper.errors import BadInput
from torchkeeper.knowledge import fact_queries
from torchkeeper.model import Check, Facts, Result
from torchkeeper.pasted import cleaning, facts_block, reader
from torchkeeper.rules.engine import Diagnosis, diagnose
from torchkeeper.system.files import decode_text
from torchkeeper.wording import now, one_line

MAX_BYTES = 2_000_000
_MOST_ENVIRONMENTS = 100
_IMPOSSIBLE_VALUE = (ArithmeticError, LookupError, ValueError)  # a stranger can edit a report's facts at will
_WHAT_TO_PASTE = (
    "Give it the output of `python -m torch.utils.collect_env`, your app's start-up log, or a torchkeeper report."
)


def _check(facts: Facts, diagnosis: Diagnosis, *notes: str) -> Check:
    torch = facts.fingerprint.torch
    result = Result(
        None,
        now(),
        "quick",
        torch if torch and torch.version else None,
        fact_queries.cudnn_version(facts),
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
    return bool(check.result.findings or facts.fingerprint.torch or facts.app or facts.hardware)


def explain_all(raw: bytes) -> list[Check]:
    """One check for each environment in the text. Raises BadInput, with the reason, if there is none."""
    if len(raw) > MAX_BYTES:
        raise BadInput(f"The text is over the limit of {MAX_BYTES // 10**6} MB. Keep only its start and the error.")
    text = cleaning.plain(decode_text(raw))
    if not text.strip():
        raise BadInput(f"The text is empty. {_WHAT_TO_PASTE}")
    reported = facts_block.read(text)
    parts = [] if reported else reader.split_by_torch(text)
    if len(reported) + len(parts) > _MOST_ENVIRONMENTS:
        raise BadInput(f"The text describes more than {_MOST_ENVIRONMENTS} environments. Give it fewer at a time.")
    checks = [_from_report(name, facts) for name, facts in reported]
    checks += filter(_says_something, (_check(facts, diagnose(facts)) for facts in map(reader.read_facts, parts)))
    if not checks:
        raise BadInput(f"Nothing in the text was recognised: no torch, card or known error. {_WHAT_TO_PASTE}")
    return checks
