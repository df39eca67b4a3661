"""Finds the fewest of a restore point's packages that mend the app: first by a guess, then by trials."""

from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import replace

from torchkeeper.errors import Unworkable
from torchkeeper.model import REQUIREMENTS, AppCheck, Fix, Part, Restore, RestoreScope
from torchkeeper.observe.packages.requirement_files import is_met_by
from torchkeeper.repair.restore_points.comparison import Names, PointComparison
from torchkeeper.repair.restore_points.restoring import Restoration
from torchkeeper.repair.restore_points.smallest_set import Tried, search
from torchkeeper.wording import listing, local_time

TryOut = Callable[[Restoration], AppCheck]


def _suspects(comparison: PointComparison, parts: Iterable[Part]) -> Names:
    failing = [part for part in parts if part.failure]
    culprits = {name for part in failing for name in part.culprits} & (comparison.changed | comparison.added)
    involved = {name for part in failing if part.failure for name in part.failure.packages}
    # What was added stays, if bringing back the files that it replaced is enough.
    to_bring_back = comparison.altered(involved) | ((involved | culprits) & comparison.changed)
    return to_bring_back or frozenset(culprits)


def _first_guess(comparison: PointComparison, check: AppCheck, ids: Sequence[str]) -> Names:
    """The packages that the failures point to, or those of the app's requirements that the point met."""
    if REQUIREMENTS not in ids:
        return _suspects(comparison, (part for part in check.parts if part.id in ids))
    unmet = check.app.unmet if check.app else ()
    changed = (item for item in unmet if item.name in comparison.changed)
    return frozenset(item.name for item in changed if is_met_by(item, comparison.versions[item.name]))


def _summary(comparison: PointComparison, choice: Names, first: Collection[str] = ()) -> str:
    back = sorted(choice & comparison.versions.keys(), key=lambda name: (name not in first, name != "torch", name))
    if not back:
        return f"Remove {listing(sorted(choice))}"
    return f"Put back {listing([f'{name} {comparison.versions[name]}' for name in back], 2)}"


def _restoration(comparison: PointComparison, names: Names, guess: Names) -> Restoration:
    return Restoration(comparison, names, _summary(comparison, names, guess), comparison.lacking(names))


def offer(comparison: PointComparison, check: AppCheck, ids: Sequence[str]) -> Fix | None:
    """The fix for these parts of the app, or None if the point's packages cannot be what they lack."""
    guess, point = _first_guess(comparison, check, ids), comparison.saved.point
    action = Restore(RestoreScope.CULPRITS, point.id)
    if guess:
        plan = _restoration(comparison, comparison.completed(guess), guess).outline().plan
        steps = (*plan.details, *plan.cautions)
        return Fix(action, plan.summary, "ask" if plan.cautions else "safe", steps, parts=tuple(ids))
    own = [part for part in check.parts if part.id in ids]
    is_own_doing = all(part.was_updated or (part.failure and part.failure.kind in ("app-name", "code")) for part in own)
    if is_own_doing or all(part.edited for part in own) or not (comparison.changed or comparison.added):
        return None
    steps = (f"Find the package that broke it among those that changed since {local_time(point.saved_at)}.",)
    return Fix(action, "Put back what worked", "safe", steps, parts=tuple(ids))


def _fallbacks(comparison: PointComparison) -> Iterator[Names]:
    changed = comparison.changed | comparison.all_altered()
    yield changed - comparison.lacking(changed)
    yield comparison.added


def fewest(
    comparison: PointComparison, check: AppCheck, ids: Sequence[str], try_app: TryOut
) -> tuple[Restoration, AppCheck | None]:
    """What to bring back for these parts, and the app check of its trial. One that downloads has had none."""
    guess = _first_guess(comparison, check, ids)
    likeliest = _restoration(comparison, comparison.completed(guess), guess)
    if likeliest.downloads:
        return likeliest, None

    # A node that the app's failure has hidden so far must load too.
    hidden_or_well = {part.id for part in check.parts if part.state in ("loads", "untried")}
    goal = frozenset(ids) | hidden_or_well.intersection(comparison.saved.point.loaded)
    needed = guess if REQUIREMENTS in ids else frozenset()
    checks: dict[Names, AppCheck] = {}

    def try_out(names: Names) -> Tried:
        restoration = _restoration(comparison, names, guess)
        if restoration.downloads:
            return Tried(goal, frozenset())
        checks[names] = try_app(restoration)
        failing = [part for part in checks[names].parts if part.id in goal and part.state != "loads"]
        return Tried(frozenset(part.id for part in failing), _suspects(comparison, failing))

    names = search(guess, _fallbacks(comparison), lambda seeds: comparison.completed(seeds | needed), try_out)
    trial = checks.get(names)
    if needed or (trial and any(part.id in ids and part.state == "loads" for part in trial.parts)):
        return _restoration(comparison, names, guess), trial
    if edited := comparison.edited(guess):  # then the saved files are broken too
        return replace(likeliest, downloads=edited), None
    when = local_time(comparison.saved.point.saved_at)
    raise Unworkable(f"Nothing was changed, because in a trial the packages of {when} did not mend it.")
