"""The guard is on, and an installer has replaced torch all the same."""

from torchkeeper.diagnose.offers.build import install_build
from torchkeeper.diagnose.offers.manual import manual, run_apps_installer
from torchkeeper.diagnose.rules.rule import PASS, Judgement, Rule
from torchkeeper.knowledge import releases
from torchkeeper.knowledge.tables import variant_of
from torchkeeper.model import Facts, Finding


def judge(facts: Facts) -> Judgement:
    replaced = facts.replacement
    torch = facts.fingerprint.torch
    if not (replaced and torch and replaced.was_guarded and facts.is_guarded):
        return PASS
    title = f"torch {replaced.before} was replaced with {torch.version}"
    if replaced.is_apps_wish:
        effect = "The app's own requirements ask for that, so the guard let it through."
        leave = manual("Keep the new torch", "The app would install it again. The guard holds it from now on.")
        return Finding("info", title, effect, fixes=(leave,), basis=torch.version, is_reminder=True)
    why = "The guard cannot see a bare uv or conda, and lets through a node that asks for another torch by name."
    if replaced.was_let_through:
        why = "One of the app's own requirements needs another torch. The guard stepped aside, so that the app opens."
    can_download = releases.is_published(variant_of(replaced.before))
    return Finding(
        "warning",
        title,
        "The guard could not stop this one. If you want the new torch, dismiss this.",
        (why,),
        (install_build(facts, [replaced.before]) if can_download else run_apps_installer(),),
        basis=f"{replaced.before} {torch.version}",
    )


RULE = Rule("torch-replaced", judge, restorable=True)
