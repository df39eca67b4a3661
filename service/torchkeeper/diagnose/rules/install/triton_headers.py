"""Triton cannot compile, because this Python lacks its C headers. An embedded Python always does."""

import re

from torchkeeper.diagnose.offers import accelerators as offers
from torchkeeper.diagnose.rules.rule import PASS, UNKNOWN, Judgement, Rule
from torchkeeper.knowledge import accelerators, fact_queries
from torchkeeper.model import AcceleratorRun, Facts, Finding

_MISSING = re.compile(
    r"Python\.h'?(: No such file| not found)|library 'python3\d*' not found|open file 'python3\d*\.lib"
)


def is_cause_of(run: AcceleratorRun) -> bool:
    return bool(run.failure and _MISSING.search(run.failure.message))


def _in_log(facts: Facts) -> str | None:
    if line := fact_queries.known_line(facts, "triton-headers"):
        return line
    if "tcc.exe" in facts.log and "python_embeded" in facts.log:
        return fact_queries.known_line(facts, "triton-headers", "compiler")
    return None


def _evidence(facts: Facts, name: str) -> str | None:
    """What ran outranks the files."""
    run = facts.accelerators.get(name)
    if run and run.failure and is_cause_of(run):
        return f"Trying {accelerators.TABLE[name].label} failed: {run.failure.message}"
    if run is None and accelerators.package_of(facts, "triton") and facts.fingerprint.python_headers is False:
        return "Triton is installed, but include\\Python.h or the libs folder is missing."
    return None


def judge(facts: Facts) -> Judgement:
    used = (name for name in accelerators.in_use(facts) if accelerators.TABLE[name].compiles)
    failing = {name: line for name in used if (line := _evidence(facts, name))}
    in_log = _in_log(facts)
    if not (in_log or failing):
        return UNKNOWN if facts.is_from_log else PASS
    return Finding(
        "warning",
        f"Triton cannot compile: this Python {'seems to lack' if in_log else 'lacks'} its header files",
        "SageAttention and torch.compile fail, and the app falls back to slower attention.",
        (in_log,) if in_log else tuple(dict.fromkeys(failing.values())),
        (offers.python_headers(facts), *(fix for name in failing for fix in offers.turn_off(facts, name))),
    )


RULE = Rule("triton-headers", judge)
