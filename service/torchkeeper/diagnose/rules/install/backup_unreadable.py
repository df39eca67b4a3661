"""A journal or a restore point's description cannot be read."""

from torchkeeper.diagnose.offers.manual import manual
from torchkeeper.diagnose.rules.rule import PASS, Judgement, Rule
from torchkeeper.model import Facts, Finding


def judge(facts: Facts) -> Judgement:
    if not facts.unreadable:
        return PASS
    return Finding(
        "warning",
        "A backup or restore point cannot be read",
        "The app is not affected, but torchkeeper cannot undo that change or go back to that point.",
        tuple(f"Damaged, or written by a newer torchkeeper: {folder}" for folder in facts.unreadable),
        (
            manual(
                "Delete that folder", "Copy out any file that you still want. Then delete the folder, or dismiss this."
            ),
        ),
        basis=repr(facts.unreadable),
    )


RULE = Rule("backup-unreadable", judge)
