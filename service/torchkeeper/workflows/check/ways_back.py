"""What the offers depend on: a restore point to go back to, and fixes that something has undone."""

import contextlib
from dataclasses import replace

from torchkeeper.diagnose.offers import put_back
from torchkeeper.errors import Unworkable
from torchkeeper.knowledge.stack import in_stack
from torchkeeper.model import REQUIREMENTS, AppCheck, Environment, Facts, Finding, Fix
from torchkeeper.repair.restore_points import saved_points, whole_points
from torchkeeper.repair.restore_points.going_back import outline
from torchkeeper.repair.restore_points.saved_point import Saved
from torchkeeper.repair.transaction import journal


def _reverted(environment: Environment, findings: tuple[Finding, ...]) -> dict[str, int]:
    """For each finding that is back although we fixed it, how often we did."""
    changes, _ = journal.readable(environment)
    found = {}
    for finding in findings:
        fixes = [
            i for i, item in enumerate(changes) if (item.plan.rule, item.plan.basis) == (finding.rule, finding.basis)
        ]
        if fixes:
            ours = tuple(f"{move.path}/" for later in changes[fixes[-1] + 1 :] for move in later.plan.moves)
            altered = journal.altered_since(environment, changes[fixes[-1]])
            if altered and not any(f"{path}/".startswith(ours) for path in altered):
                found[finding.rule] = len(fixes)
    return found


def _point_to_offer(environment: Environment, is_damaged: bool) -> Saved | None:
    here, saved = saved_points.installed_point(environment), saved_points.way_back(environment)
    # If the installed files are themselves a restore point, they were good, and something else is the cause.
    was_good = here and here.point.is_proven and saved != here and not is_damaged and not here.condition().edited
    return saved if saved and not was_good and not saved.damaged() else None


def _without_point(check: AppCheck, finding: Finding) -> Fix | None:
    blamed = {name for part in check.parts if part.id in finding.parts and part.worked for name in part.culprits}
    changes = [change for change in check.changes if change.name in blamed and change.before]
    return put_back.download_again(changes, finding.parts) if changes else None


def _with_put_backs(facts: Facts, environment: Environment, findings: tuple[Finding, ...]) -> Facts:
    from torchkeeper.repair.restore_points.putting_back import Differences

    check, offers, others_changed = facts.app_check, dict[str, Fix](), False
    for finding in (item for item in findings if item.parts and item.is_alarm):
        assert check
        ids = [check.app.id] if check.app and REQUIREMENTS in finding.parts else finding.parts
        saved = None if facts.fingerprint.owner else whole_points.where_loaded(environment, ids)
        fix = _without_point(check, finding)
        if saved:
            differences = Differences(environment, saved)
            others_changed |= not all(map(in_stack, differences.changed))
            with contextlib.suppress(Unworkable):  # conda has taken over one of its packages
                fix = put_back.offer(differences, check, finding.parts) or fix
        if fix and fix.point is None and set(check.of_conda) & {pin.partition("=")[0] for pin in fix.install}:
            fix = replace(put_back.KIND.as_manual(facts, fix), parts=finding.parts)
        offers |= {finding.rule: fix} if fix else {}
    return replace(facts, put_backs=offers, others_changed=others_changed)


def with_ways_back(facts: Facts, findings: tuple[Finding, ...]) -> Facts:
    """Adds the restore points and the undone fixes to the facts.

    Looking through restore points and backups takes a moment, so it is done only when something is wrong.
    """
    environment = facts.environment
    assert environment
    if not any(finding.is_alarm for finding in findings):
        return facts
    facts = _with_put_backs(replace(facts, reverted=_reverted(environment, findings)), environment, findings)
    saved = _point_to_offer(environment, is_damaged=bool(facts.fingerprint.damage))
    if saved is None:
        return facts
    try:
        return replace(facts, restore_point=saved.point, restore_cautions=outline(environment, saved).plan.cautions)
    except Unworkable:  # conda has taken over one of its packages
        return facts
