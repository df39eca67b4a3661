"""What the offers depend on: a restore point to go back to, and fixes that something has undone."""

from dataclasses import replace

from torchkeeper.fixes import journal, restore_points
from torchkeeper.model import Environment, Facts, Finding


def _reverted(environment: Environment, findings: tuple[Finding, ...]) -> dict[str, int]:
    """For each finding that is back although we fixed it, how often we did."""
    changes = [change.journal() for change in journal.applied(environment)]
    found = {}
    for finding in findings:
        fixes = [
            i for i, item in enumerate(changes) if (item.plan.rule, item.plan.basis) == (finding.rule, finding.basis)
        ]
        if fixes:
            ours = [move.path for later in changes[fixes[-1] + 1 :] for move in later.plan.moves]
            altered = journal.altered_since(environment, changes[fixes[-1]])
            if altered and not any(path.startswith(tuple(ours)) for path in altered):
                found[finding.rule] = len(fixes)
    return found


def with_ways_back(facts: Facts, findings: tuple[Finding, ...]) -> Facts:
    """Adds the restore point and the undone fixes to the facts.

    Looking through restore points and backups takes a moment, so it is done only when something is wrong.
    """
    assert facts.environment
    if not any(finding.is_alarm for finding in findings):
        return facts
    is_damaged = bool(facts.fingerprint.damage)
    # If the installed files are themselves a restore point, they were good, and something else is the cause.
    was_good = restore_points.is_installed(facts.environment) and not is_damaged
    saved = None if was_good else restore_points.first_whole(restore_points.ways_back(facts.environment, is_damaged))
    point = saved.point if saved else None
    return replace(facts, restore_point=point, reverted=_reverted(facts.environment, findings))
