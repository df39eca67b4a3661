"""An install that was cut short, or whose files were lost."""

from torchkeeper.diagnose.offers.manual import run_apps_installer
from torchkeeper.diagnose.offers.packages import clear_records, install
from torchkeeper.diagnose.rules.rule import PASS, UNKNOWN, Judgement, Rule
from torchkeeper.diagnose.rules.symptoms import NO_TORCH
from torchkeeper.knowledge import fact_queries
from torchkeeper.knowledge.stack import COMPANIONS
from torchkeeper.model import Damage, Facts, Finding, Fix
from torchkeeper.wording import counted, listing, nonempty


def _describe(damage: Damage) -> str:
    files = f"{counted(len(damage.paths), 'file')} of {damage.package}"
    return {
        "interrupted": f"The installer of {damage.package} stopped before it had finished.",
        "duplicate": f"{damage.package} is listed more than once. Left over: {listing(damage.paths)}.",
        "unlisted": f"The files of {damage.package} are there, but the record of its installation is not.",
        "missing": f"Missing: {files} ({listing(damage.paths, 2)}).",
        "truncated": f"Cut short: {files} ({listing(damage.paths, 2)}).",
    }[damage.kind]


def _repair(facts: Facts, damage: tuple[Damage, ...]) -> Fix:
    if damage and all(item.kind == "duplicate" for item in damage):
        return clear_records(tuple(path for item in damage for path in item.paths))
    torch = facts.fingerprint.torch
    versions = dict(facts.fingerprint.packages)
    if torch and torch.version:
        versions["torch"] = torch.version
    names = list(dict.fromkeys(item.package for item in damage)) or ["torch"]
    if any(name not in versions for name in names):
        return run_apps_installer()
    return install(f"Install {listing(names)} again", *(f"{name}=={versions[name]}" for name in names))


def judge(facts: Facts) -> Judgement:
    damage = facts.fingerprint.damage
    line = fact_queries.known_line(facts, "install-damaged")
    if not damage and not line:
        return UNKNOWN if facts.is_from_log else PASS
    names = list(dict.fromkeys(item.package for item in damage)) or ["torch"]
    only_records = bool(damage) and all(item.kind == "duplicate" for item in damage)
    only_companions = all(name in COMPANIONS for name in names)
    failures = fact_queries.core_failures(facts)
    still_runs = only_records or only_companions or (facts.probe is not None and not failures)
    covers: tuple[str, ...]
    if only_records:
        covers = ()
    elif only_companions:
        covers = ("companion-mismatch",)
    else:
        covers = (*NO_TORCH, "torch-missing")
    if failures and not line:
        line = failures[0].message
    return Finding(
        "warning" if still_runs else "error",
        f"The installation of {listing(names)} is damaged",
        "Parts of it can fail, and updates can go wrong."
        if still_runs
        else "The app fails at or soon after its start.",
        nonempty(*map(_describe, damage), line),
        (_repair(facts, damage),),
        basis=repr(damage),
        covers=covers,
    )


RULE = Rule("install-damaged", judge, restorable=True)
