"""How much space the restore points hold, and which of them are deleted to stay within the limit."""

from collections.abc import Collection
from itertools import accumulate

from torchkeeper.model import Environment
from torchkeeper.repair.restore_points import held_packages, saved_points
from torchkeeper.repair.restore_points.saved_point import DESCRIPTION, SavedPoint
from torchkeeper.system import files

POINTS_KEPT = 3


def sizes(environment: Environment, points: list[SavedPoint]) -> list[int]:
    """A point that shares every file with the environment, or with a point before it in the list, holds no space."""
    roots = [component.root for saved in points for component in saved.components]
    held = dict(zip(roots, files.held_bytes(roots, saved_points.root_of(environment).parent), strict=True))
    return [sum(held[component.root] for component in saved.components) for saved in points]


def _irreplaceable(environment: Environment, points: list[SavedPoint], lost_parts: Collection[str]) -> list[SavedPoint]:
    """The newest point in which each of these parts loaded, and the newest with each build that was replaced."""
    present = held_packages.outside_stack(environment)
    newest: dict[str, SavedPoint] = {}
    for saved in points:
        builds = held_packages.other_builds(environment, saved, present)
        for key in (*builds, *set(saved.point.loaded).intersection(lost_parts)):
            newest.setdefault(key, saved)
    return list(newest.values())


def _worth_keeping(environment: Environment, points: list[SavedPoint], lost_parts: Collection[str]) -> list[SavedPoint]:
    """Those of the present Python come first."""
    # A few installs of nodes must not crowd out the torch before this one.
    stacks = saved_points.one_per_stack(points)
    proven = [saved for saved in stacks if saved.point.is_proven]
    wanted = [*points[:POINTS_KEPT], *stacks[:POINTS_KEPT], *proven[:1]]
    if len(points) > POINTS_KEPT:
        wanted += _irreplaceable(environment, points, lost_parts)
    newest_first = [saved for saved in points if saved in wanted]
    return sorted(newest_first, key=lambda saved: saved.point.python != environment.python_version)


def prune(environment: Environment, limit_bytes: float, lost_parts: Collection[str] = ()) -> None:
    """Keeps every point that the user saved, and the newest few others that fit in the limit."""
    points = saved_points.all_points(environment)
    kept = [saved for saved in points if saved.point.by_user]
    automatic = _worth_keeping(environment, [saved for saved in points if not saved.point.by_user], lost_parts)
    while True:  # points share files, so what the rest hold changes with each one that goes
        totals = accumulate(sizes(environment, [*kept, *automatic])[len(kept) :])
        too_large = [saved for saved, total in zip(automatic, totals, strict=True) if total > limit_bytes]
        if not too_large:
            break
        automatic.remove(too_large[0])
    for saved in points:
        if saved not in kept and saved not in automatic:
            saved_points.remove(saved.folder)
    for folder in saved_points.folders(environment):
        if not (folder / DESCRIPTION).exists():  # a crash left it half made
            saved_points.remove(folder)
