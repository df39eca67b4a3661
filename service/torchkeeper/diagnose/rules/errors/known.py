"""An error that a row of signatures.toml knows, with its remedy."""

import re
from collections.abc import Iterator
from functools import lru_cache
from itertools import islice

from torchkeeper.diagnose.offers.commands import pip_command, run_these
from torchkeeper.diagnose.offers.manual import manual
from torchkeeper.diagnose.rules.errors import remedies
from torchkeeper.diagnose.rules.errors.case import UNEXPLAINED, Case, Cause
from torchkeeper.knowledge import signatures
from torchkeeper.knowledge.module_names import package_name
from torchkeeper.model import NOT_THE_ENVIRONMENT, Fix
from torchkeeper.wording import one_line, sentence


def _steps(case: Case, steps: list[str], names: dict[str, str]) -> Iterator[str]:
    is_introduced = False
    for step in steps:
        if step == "reinstall":
            yield from remedies.reinstall(case, names["package"]).steps
        elif step.startswith("pip "):
            command = pip_command(case.facts, *step.split()[1:])
            if is_introduced:
                yield command
            else:
                yield from run_these(case.facts, command)
            is_introduced = True
        else:
            yield sentence(step.format(**names))


def _fix(case: Case, row: tuple[str, ...], names: dict[str, str]) -> Fix:
    summary, *steps = row
    if summary == "requirements":
        return remedies.apps_requirements(case)
    if summary == "code":
        return remedies.update_the_code(case)
    return manual(summary.format(**names), *_steps(case, steps, names))


def _names(case: Case, found: re.Match[str]) -> dict[str, str] | None:
    """What fills a row's gaps. None of it goes into the row's own commands."""
    names = {key: one_line(value, 120) for key, value in found.groupdict().items() if value}
    if "package" in names:
        package = package_name(names["package"])
        if package is None:
            return None
        names["package"] = package
    return {**names, "app": case.app_name}


@lru_cache(maxsize=4)
def _quoted(log: str, pattern: str) -> tuple[str, ...]:
    lines = (line for line in log.split("\n") if re.search(pattern, line[:500]))
    return tuple(dict.fromkeys(one_line(line, 300) for line in islice(lines, 20)))[:4]


def explain(case: Case, is_symptom: bool = False) -> Cause | None:
    text = f"{case.error.line}\n{case.error.more}"
    for row in signatures.with_remedy():
        found = row.search(text) if row.follows == is_symptom else None
        # The lines after an error may be about something else.
        if not found or found.start() > len(case.error.line):
            continue
        names = _names(case, found)
        if names and re.search(row.within, case.crash.text):
            fixes = tuple(_fix(case, fix, names) for fix in row.fixes)
            is_note = row.is_note or row.rule in (*NOT_THE_ENVIRONMENT, UNEXPLAINED)
            evidence = _quoted(case.facts.log, row.quotes) if row.quotes else ()
            says = row.says.format(**names)
            effect = sentence(row.effect.format(**names))
            return Cause(row.rule, says, fixes, evidence, effect, is_note, row.follows)
    return None


def explain_symptom(case: Case) -> Cause | None:
    return explain(case, is_symptom=True)
