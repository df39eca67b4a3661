"""What the offers depend on: a restore point to go back to, and fixes that something has undone."""

import contextlib
from collections.abc import Sequence
from dataclasses import replace

from torchkeeper.diagnose.offers import restore
from torchkeeper.diagnose.offers.by_hand import as_manual
from torchkeeper.errors import Unworkable
from torchkeeper.knowledge.stack import in_stack
from torchkeeper.model import REQUIREMENTS, AppCheck, Environment, Facts, Finding, Fix, OfferContext
from torchkeeper.repair.restore_points import choosing, culprits, restoring, saved_points
from torchkeeper.repair.restore_points.choosing import LastGood
from torchkeeper.repair.restore_points.comparison import PointComparison
from torchkeeper.repair.transaction import journal


def reverted_fixes(environment: Environment, findings: Sequence[Finding]) -> dict[str, int]:
    """For each finding that is back although we fixed it, how often we did."""
    changes, _ = journal.readable(environment)
    found = {}
    for finding in findings:
        fixes = [
            i for i, item in enumerate(changes) if (item.plan.rule, item.plan.basis) == (finding.rule, finding.basis)
        ]
        if not fixes:
            continue
        moved_by_us_since = tuple(f"{move.path}/" for later in changes[fixes[-1] + 1 :] for move in later.plan.moves)
        altered = journal.altered_since(environment, changes[fixes[-1]])
        if altered and not any(f"{path}/".startswith(moved_by_us_since) for path in altered):
            found[finding.rule] = len(fixes)
    return found


def _last_good_to_offer(environment: Environment, is_damaged: bool) -> LastGood | None:
    here, last_good = saved_points.installed_point(environment), choosing.last_good_torch(environment)
    if last_good is None or last_good.saved.is_damaged:
        return None
    # If the installed files are themselves a restore point, they were good, and something else is the cause.
    is_another_point = here and here != last_good.saved and here.point.is_proven
    if here and is_another_point and not is_damaged and not here.stack.condition().edited:
        return None
    return last_good


def _without_point(facts: Facts, check: AppCheck, finding: Finding) -> Fix | None:
    blamed = {name for part in check.parts if part.id in finding.parts and part.worked for name in part.culprits}
    changes = [change for change in check.changes if change.name in blamed and change.before]
    if not changes:
        return None
    fix = restore.download_again(changes, finding.parts)
    if any(change.name in check.of_conda for change in changes):
        return replace(as_manual(facts, fix), parts=finding.parts)
    return fix


def _put_backs(facts: Facts, environment: Environment, findings: Sequence[Finding]) -> OfferContext:
    check = facts.app_check
    offers = []
    others_changed = False
    for finding in findings:
        if not (check and finding.parts and finding.is_alarm):
            continue
        ids = [check.app.id] if check.app and REQUIREMENTS in finding.parts else finding.parts
        saved = None if facts.fingerprint.owner else choosing.where_loaded(environment, ids)
        fix = None
        if saved:
            comparison = PointComparison(environment, saved)
            others_changed |= not all(map(in_stack, comparison.changed))
            with contextlib.suppress(Unworkable):  # conda has taken over one of its packages
                fix = culprits.offer(comparison, check, finding.parts)
        if fix := fix or _without_point(facts, check, finding):
            offers.append(fix)
    return OfferContext(put_backs=tuple(offers), others_changed=others_changed)


def ways_back(facts: Facts, findings: Sequence[Finding]) -> OfferContext:
    """The restore points and earlier versions that these findings can offer."""
    environment = facts.environment
    assert environment
    context = _put_backs(facts, environment, findings)
    damaged = [damage.package for damage in facts.fingerprint.damage]
    last_good = _last_good_to_offer(environment, bool(damaged))
    if last_good is None:
        return context
    try:
        cautions = restoring.of_torch(environment, last_good, damaged).outline().plan.cautions
    except Unworkable:  # conda has taken over one of its packages
        return context
    return replace(context, restore_point=last_good.saved.point, restore_cautions=cautions)
