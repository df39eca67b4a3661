"""A problem that torchkeeper fixed is back, because something else changed the same files."""

from dataclasses import replace

from torchkeeper.diagnose.offers.manual import manual
from torchkeeper.model import Facts, Finding

NAME = "fix-reverted"
_LAUNCHER_ADVICE = manual(
    "Stop the app from undoing it",
    "The app's launcher or one of its extensions installs its own versions at every start.",
    "Change the version it asks for (TORCH_COMMAND, requirements.txt or uv.lock), or start it with --skip-install.",
    "If the launcher has a line with `git pull`, take that out.",
)


def judge(facts: Facts, findings: list[Finding]) -> Finding | None:
    """Unlike the others, it looks at their findings, and repeats the offers of the one that came back."""
    back = next((finding for finding in findings if finding.rule in facts.reverted and finding.is_alarm), None)
    if back is None:
        return None
    times = facts.reverted[back.rule]
    # Offering the same one-click fix after every launch would be a loop with the user in it.
    asking = (replace(fix, safety="ask") if fix.safety == "safe" else fix for fix in back.fixes)
    fixes = back.fixes if times < 2 else (_LAUNCHER_ADVICE, *asking)
    return Finding(
        back.severity,
        f"A fix was undone: {back.title}",
        back.effect,
        (
            f"An installer, an update or the launcher has replaced the fixed files{' again' if times > 1 else ''}.",
            *back.evidence,
        ),
        fixes,
        basis=back.basis,
        rule=NAME,
        covers=(back.rule,),
    )
