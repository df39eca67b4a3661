"""What the offers depend on: a restore point to go back to, and fixes that something has undone."""

from dataclasses import replace

from torchkeeper.errors import Unworkable
from torchkeeper.fixes import journal, restore_points
from torchkeeper.fixes._going_back import outline
from torchkeeper.fixes.restore_points import Saved
from torchkeeper.model import Environment, Facts, Finding


def _reverted(environment: Environment, findings: tuple[Finding, ...]) -> dict[str, int]:
    """For each finding that is back although we fixed it, how often we did."""
    changes, _ = journal.readable(environment)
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


def _point_to_offer(environment: Environment, is_damaged: bool) -> Saved | None:
    here, saved = restore_points.installed_point(environment), restore_points.way_back(environment)
    # If the installed files are themselves a restore point, they were good, and something else is the cause.
    was_good = here and saved != here and not is_damaged and not here.condition().edited
    return saved if saved and not was_good and not saved.damaged() else None


def with_ways_back(facts: Facts, findings: tuple[Finding, ...]) -> Facts:
    """Adds the restore point and the undone fixes to the facts.

    Looking through restore points and backups takes a moment, so it is done only when something is wrong.
    """
    environment = facts.environment
    assert environment
    if not any(finding.is_alarm for finding in findings):
        return facts
    facts = replace(facts, reverted=_reverted(environment, findings))
    saved = _point_to_offer(environment, is_damaged=bool(facts.fingerprint.damage))
    if saved is None:
        return facts
    try:
        return replace(facts, restore_point=saved.point, restore_cautions=outline(environment, saved).plan.cautions)
    except Unworkable:  # conda has taken over one of its packages
        return facts
