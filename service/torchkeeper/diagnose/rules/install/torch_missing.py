"""torch is gone from an environment that had it or needs it."""

from torchkeeper.diagnose.offers.manual import run_apps_installer
from torchkeeper.diagnose.rules.rule import PASS, UNKNOWN, Judgement, Rule
from torchkeeper.diagnose.rules.symptoms import NO_TORCH
from torchkeeper.knowledge import fact_queries
from torchkeeper.knowledge.stack import BUILT_ON_TORCH
from torchkeeper.model import Facts, Finding
from torchkeeper.wording import listing, nonempty


def judge(facts: Facts) -> Judgement:
    if facts.fingerprint.torch:
        return PASS
    line = fact_queries.known_line(facts, "torch-missing")
    if "pip-build-env" in facts.log:  # pip builds a package in an empty environment of its own
        line = None
    if "torch" not in facts.fingerprint.packages:
        line = line or fact_queries.known_line(facts, "torch-missing", "collect_env")
    dependants = [name for name in BUILT_ON_TORCH if name in facts.fingerprint.packages]
    if facts.is_from_log and not line:
        return UNKNOWN
    if not (line or facts.had_torch or dependants):
        return PASS
    evidence = nonempty(line, f"Still installed and in need of torch: {listing(dependants)}." if dependants else None)
    return Finding(
        "error",
        "torch is not installed any more" if facts.had_torch else "torch is not installed",
        "The app cannot start.",
        evidence or ("torch was there at the last check, and its files are gone.",),
        (run_apps_installer(),),
        covers=NO_TORCH,
    )


RULE = Rule("torch-missing", judge, restorable=True)
