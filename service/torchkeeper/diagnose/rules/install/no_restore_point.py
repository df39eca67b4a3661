"""A restore point was due, and could not be saved."""

from torchkeeper.diagnose.offers.manual import manual
from torchkeeper.diagnose.rules.rule import PASS, Judgement, Rule
from torchkeeper.model import Facts, Finding


def owned_by(owner: str) -> str:
    return f"torch's files belong to {'conda' if owner == 'conda' else 'the system'}, and are not ours to swap."


def judge(facts: Facts) -> Judgement:
    if not facts.no_point:
        return PASS
    remedy = manual("Remove the obstacle", facts.no_point, "Then check again, or dismiss this to do without.")
    if facts.fingerprint.owner:
        remedy = manual("Keep a way back yourself", "Copy the environment before you update it, or dismiss this.")
    return Finding(
        "info" if facts.fingerprint.owner else "warning",
        "No restore point can be saved",
        "The app is not affected, but if an update breaks it, torchkeeper cannot put back what works now.",
        (facts.no_point,),
        (remedy,),
        basis=facts.no_point,
        is_reminder=True,
    )


RULE = Rule("no-restore-point", judge)
