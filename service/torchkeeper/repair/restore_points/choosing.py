"""Chooses the restore point to go back to: by torch's stack, by all packages, or by what loaded in it."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from torchkeeper.errors import Refused
from torchkeeper.model import CodeVersion, Environment, Facts, Part, Unused
from torchkeeper.observe.packages.distributions import Distribution
from torchkeeper.repair.code import comparison as code_comparison
from torchkeeper.repair.code.comparison import CodeComparison
from torchkeeper.repair.code.restoring import broken_by_edits
from torchkeeper.repair.restore_points import held_packages, saved_points
from torchkeeper.repair.restore_points.comparison import PointComparison
from torchkeeper.repair.restore_points.saved_point import SavedPoint
from torchkeeper.system import files


def by_id(environment: Environment, point_id: str) -> SavedPoint:
    saved = saved_points.by_id(environment, point_id)
    if saved.point.python != environment.python_version:
        raise Refused(f"That restore point is for Python {saved.point.python}, not {environment.python_version}.")
    return saved


def earlier_stacks(environment: Environment, is_damaged: bool = False) -> list[SavedPoint]:
    """The points before the stack that is installed now, newest first. For a damaged install, its own will do.

    Those that have failed come last, as the cause may have passed.
    """
    points = saved_points.one_per_stack(saved_points.saved_points(environment))
    here = saved_points.installed_point(environment)
    if here in points:
        points = points[points.index(here) + 1 :]

    def is_installed(saved: SavedPoint) -> bool:
        """A point of release 0.1 has no `stack_files`, so `one_per_stack` cannot tell."""
        if here is None or saved.point.stack_files or saved.point.content != here.point.content:
            return False
        return not saved.stack.differing(files.extended(environment.prefix))

    usable = [
        each for each in points if each.point.unused not in (Unused.LEFT, Unused.SUSPECT) and not is_installed(each)
    ]
    if here and is_damaged:
        usable.insert(0, here)
    return sorted(usable, key=lambda saved: saved.point.unused is Unused.FAILED)


class LastGood(NamedTuple):
    saved: SavedPoint
    passed_over: tuple[str, ...]  # a line for each newer point that cannot be used


def last_good_torch(environment: Environment) -> LastGood | None:
    """If all points are damaged it is the first, and planning says how."""
    points = earlier_stacks(environment, saved_points.is_altered(environment))
    if not points:
        return None
    chosen = next((saved for saved in points if not saved.is_damaged), points[0])
    lines = []
    for saved in points:
        if saved.folder > chosen.folder:
            point = replace(saved.point, unused=saved.point.unused or Unused.DAMAGED)
            lines.append(f"The newer point of torch {point.torch} is passed over, as {point.passed_over}")
    return LastGood(chosen, tuple(lines))


def differences(
    environment: Environment, saved: SavedPoint, packages: dict[str, Distribution], code: Sequence[CodeVersion]
) -> tuple[str, ...]:
    """What going back would change, given what is there now. The code comes first."""
    of_code = code_comparison.differences(saved.point.code, code)
    return (*of_code, *held_packages.differences(environment, saved, packages))


def lost_since(saved: SavedPoint, facts: Facts) -> list[Part]:
    """The parts that loaded then, and fail now."""
    return [part for part in facts.parts if part.state == "fails" and part.id in saved.point.loaded]


def _has_changed_in_place(environment: Environment, saved: SavedPoint, facts: Facts) -> bool:
    """For a point with the present versions."""
    if PointComparison(environment, saved).all_altered():
        return True
    code = CodeComparison(environment, facts.launch, saved.point.code or (), facts.code)
    return bool(broken_by_edits(code, lost_since(saved, facts)))


def _has_mended_fault(saved: SavedPoint, points: Sequence[SavedPoint], facts: Facts) -> bool:
    """Whether it was saved after an update had broken a node, which no longer fails."""
    was_on = {each.version.part for each in saved.point.code or () if each.version.is_on}
    older = (each.point for each in points if each.point.saved_at < saved.point.saved_at)
    had_loaded = {part for point in older for part in point.loaded}
    failing = {part.id for part in facts.parts if part.state == "fails"}
    return bool((was_on & had_loaded) - set(saved.point.loaded) - failing)


def last_other(environment: Environment, facts: Facts) -> SavedPoint | None:
    """The newest point before the packages and the code that are there now."""
    present = held_packages.installed(environment)
    points = saved_points.saved_points(environment)
    usable = [saved for saved in points if not saved.was_left]
    if not usable:
        return None
    # Only the newest can be the present state: a broken one may well have the versions of an older point.
    newest = next((saved for saved in usable if saved.others), usable[0])
    if not differences(environment, newest, present, facts.code):
        if _has_changed_in_place(environment, newest, facts):
            return newest
        usable = usable[usable.index(newest) :]
    earlier = [saved for saved in usable if differences(environment, saved, present, facts.code)]
    earlier = [saved for saved in earlier if not _has_mended_fault(saved, points, facts)]
    return min(earlier, key=lambda saved: saved.point.unused is not None, default=None)


def where_loaded(environment: Environment, parts: Sequence[str]) -> list[tuple[SavedPoint, list[str]]]:
    """These parts of the app, grouped by the newest point in which they loaded. The newest point comes first."""
    waiting = list(parts)
    found = []
    for saved in saved_points.saved_points(environment):
        # With no known app, a package is tried only once something has changed, so no point lists it as loaded.
        known = set(map(str.lower, saved.point.loaded))
        loaded = [part for part in waiting if part.lower() in known or part.startswith("package:")]
        if saved.others and loaded:
            found.append((saved, loaded))
            waiting = [part for part in waiting if part not in loaded]
    return found


def of_same_stack(environment: Environment, code: Sequence[CodeVersion]) -> list[SavedPoint]:
    """The points that have the installed torch, and other packages or code than are there now."""
    here = saved_points.installed_point(environment)
    if here is None:
        return []
    present = held_packages.installed(environment)
    same = [saved for saved in saved_points.saved_points(environment) if saved.has_same_stack(here)]
    return [saved for saved in same if not saved.was_left and differences(environment, saved, present, code)]
