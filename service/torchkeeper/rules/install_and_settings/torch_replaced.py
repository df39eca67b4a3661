"""The guard is on, and an installer that it could not see has replaced torch all the same."""

from torchkeeper._fix_kinds.build import install_build
from torchkeeper._fix_kinds.manual import run_apps_installer
from torchkeeper.knowledge import releases
from torchkeeper.knowledge.tables import variant_of
from torchkeeper.model import Facts, Finding
from torchkeeper.rules.outcome import PASS, Outcome, Rule


def judge(facts: Facts) -> Outcome:
    replaced, torch = facts.replacement, facts.fingerprint.torch
    if not (replaced and torch and replaced.was_guarded and facts.is_guarded):
        return PASS
    can_download = releases.is_published(variant_of(replaced.before))
    return Finding(
        "warning",
        f"torch {replaced.before} was replaced with {torch.version}",
        "The guard could not stop this one. If you want the new torch, dismiss this.",
        ("The guard cannot see a bare uv or conda, and lets through a node that asks for another torch by name.",),
        (install_build(facts, [replaced.before]) if can_download else run_apps_installer(),),
        basis=f"{replaced.before} {torch.version}",
    )


RULE = Rule("torch-replaced", judge, restorable=True)
