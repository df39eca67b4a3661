"""Puts back packages of any kind: the fewest that mend the app, or all of a restore point's."""

import itertools
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from torchkeeper.diagnose.offers import packages
from torchkeeper.diagnose.offers.base import FixKind, Staging, with_lost_nodes
from torchkeeper.diagnose.offers.commands import conda_install, pip_command, with_conda, with_pip
from torchkeeper.errors import Refused, Unworkable
from torchkeeper.model import REQUIREMENTS, AppCheck, Change, Environment, Facts, Fix, Part, RestorePoint
from torchkeeper.repair.prepared import Prepared
from torchkeeper.repair.restore_points import saved_points, whole_points
from torchkeeper.system import writing
from torchkeeper.wording import listing, local_time

if TYPE_CHECKING:
    from torchkeeper.repair.restore_points.putting_back import Differences, Names


def go_back_to(point: RestorePoint) -> Fix:
    return Fix(
        "put_back", f"Go back to all packages as they were on {local_time(point.saved_at)}", "safe", point=point.id
    )


def download_again(changes: Sequence[Change], parts: Sequence[str]) -> Fix:
    """For an environment that has no restore point."""
    pins = tuple(f"{change.name}=={change.before}" for change in changes)
    names = listing([f"{change.name} {change.before}" for change in changes], 2)
    steps = (f"Download and install {listing(pins, 20)}, as when it last worked.",)
    return Fix("put_back", f"Go back to {names}", "ask", steps, install=pins, parts=tuple(parts))


def _suspects(differences: "Differences", parts: Iterable[Part]) -> "Names":
    failing = [part for part in parts if part.failure]
    culprits = {name for part in failing for name in part.culprits} & (differences.changed | differences.added)
    involved = {name for part in failing if part.failure for name in part.failure.packages}
    # What was added stays, if bringing back the files that it replaced is enough.
    to_bring_back = differences.altered(involved) | (involved | culprits) & differences.changed
    return to_bring_back or frozenset(culprits)


def first_guess(differences: "Differences", check: AppCheck, ids: Sequence[str]) -> "Names":
    """The packages that the failures point to, or those of the app's requirements that the point met."""
    from torchkeeper.observe.packages.requirement_files import is_met_by

    if REQUIREMENTS not in ids:
        return _suspects(differences, (part for part in check.parts if part.id in ids))
    unmet = check.app.unmet if check.app else ()
    return frozenset(
        i.name for i in unmet if i.name in differences.changed and is_met_by(i, differences.versions[i.name])
    )


def offer(differences: "Differences", check: AppCheck, ids: Sequence[str]) -> Fix | None:
    guess, point = first_guess(differences, check, ids), differences.saved.point
    if guess:
        choice = differences.completed(guess)
        plan = differences.outline(choice, differences.summary(choice, guess)).plan
        pins = tuple(f"{name}=={differences.versions[name]}" for name in sorted(choice - differences.added))
        fix = Fix("put_back", plan.summary, "ask" if plan.cautions else "safe", (*plan.details, *plan.cautions))
        return replace(fix, install=pins, point=point.id, parts=tuple(ids))
    own = [part for part in check.parts if part.id in ids]
    is_own_doing = all(part.was_updated or (part.failure and part.failure.kind in ("app-name", "code")) for part in own)
    if is_own_doing or all(part.edited for part in own) or not (differences.changed or differences.added):
        return None
    steps = (f"Find the package that broke it among those that changed since {local_time(point.saved_at)}.",)
    return Fix("put_back", "Put back what worked", "safe", steps, point=point.id, parts=tuple(ids))


def _smallest(fix: Fix, differences: "Differences", staging: Staging) -> tuple["Names", AppCheck | None]:
    from torchkeeper.repair.restore_points.smallest_set import Tried, search

    check, checks, count = staging.facts.app_check, {}, itertools.count()
    assert check
    guess = first_guess(differences, check, fix.parts)
    # A node that the app's failure has hidden so far must load too.
    hidden_or_well = {part.id for part in check.parts if part.state in ("loads", "untried")}
    goal = {*fix.parts, *(hidden_or_well & set(differences.saved.point.loaded))}
    needed = guess if REQUIREMENTS in fix.parts else frozenset()

    def try_out(choice: "Names") -> Tried:
        if differences.lacks(choice):
            return Tried(frozenset(goal), frozenset())
        folder = staging.transaction.scratch / f"trial-{next(count)}"
        found = checks[choice] = staging.try_app(differences.overlay(choice, folder))
        writing.remove_tree(folder)
        failing = [part for part in found.parts if part.id in goal and part.state != "loads"]
        return Tried(frozenset(part.id for part in failing), _suspects(differences, failing))

    def wider() -> Iterable["Names"]:
        changed = differences.changed | differences.all_altered()
        yield changed - set(differences.lacks(changed))
        yield differences.added

    if guess and differences.lacks(differences.completed(guess)):
        return differences.completed(guess), None
    choice = search(guess, wider(), lambda names: differences.completed(names | needed), try_out)
    found = checks.get(choice)
    is_mended = any(part.id in fix.parts and part.state == "loads" for part in (found.parts if found else ()))
    if needed or is_mended:
        return choice, found
    if edited := differences.edited(guess):
        differences.distrust(edited)
        return differences.completed(guess), None
    when = local_time(differences.saved.point.saved_at)
    raise Unworkable(f"Nothing was changed, because in a trial the packages of {when} did not mend it.")


def everything(differences: "Differences") -> "Names":
    """If nothing else differs, it is the code that was edited in place which the user wants back."""
    choice = differences.changed | differences.added | differences.all_altered()
    if not choice:
        choice = differences.edited(differences.versions)
        differences.distrust(choice)
    return choice


class PutBack(FixKind):
    changes_packages = takes_wheels = goes_back = True

    def stage(self, fix: Fix, staging: Staging) -> Prepared:
        from torchkeeper.repair.restore_points.putting_back import Differences

        if fix.point is None:
            return packages.KIND.stage(fix, staging)
        environment, check = staging.transaction.environment, staging.facts.app_check
        differences = Differences(environment, whole_points.by_id(environment, fix.point))
        choice, found = _smallest(fix, differences, staging) if fix.parts else (everything(differences), None)
        if not choice:
            raise Refused("The installed packages are those of that restore point already.")
        first = first_guess(differences, check, fix.parts) if check and fix.parts else ()
        outlined = differences.outline(choice, differences.summary(choice, first) if fix.parts else fix.summary)
        if differences.lacks(choice):
            pins = tuple(f"{name}=={differences.versions[name]}" for name in sorted(choice - differences.added))
            download = replace(fix, summary=outlined.plan.summary, install=pins, remove=outlined.removed)
            prepared = packages.KIND.stage(download, staging)
            return replace(prepared, plan=replace(prepared.plan, cautions=outlined.plan.cautions))
        if found is None and check and check.starts is not None:
            found = staging.try_app(differences.overlay(choice, staging.transaction.scratch / "trial"))
        prepared = differences.stage(choice, outlined, staging.transaction)
        return replace(with_lost_nodes(prepared, check, found), point=None if fix.parts else differences.saved.folder)

    def after_commit(self, environment: Environment, prepared: Prepared) -> None:
        if prepared.point:
            saved_points.leave_later_points(environment, prepared.point)

    def as_manual(self, facts: Facts, fix: Fix) -> Fix:
        of_conda = facts.app_check.of_conda if facts.app_check else ()
        if any(pin.partition("=")[0] in of_conda for pin in fix.install) and (
            conda := conda_install(facts, fix.install)
        ):
            return with_conda(fix, conda)
        return with_pip(facts, fix, pip_command(facts, "install", *fix.install))


KIND = PutBack()
