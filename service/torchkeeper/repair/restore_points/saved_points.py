"""An environment's restore points: listing them, and marking those that are no way back."""

import contextlib
import re
from dataclasses import replace
from pathlib import Path

from torchkeeper.errors import BadInput
from torchkeeper.model import Environment, Unused, digest
from torchkeeper.observe.environments import layout
from torchkeeper.observe.packages.stamp import stack_state
from torchkeeper.repair.restore_points import held_packages, saved_point
from torchkeeper.repair.restore_points.saved_point import DESCRIPTION, SavedPoint
from torchkeeper.system import files, writing


def root_of(environment: Environment) -> Path:
    return files.extended(layout.workspace(environment) / "restore")


def content_of(environment: Environment) -> str:
    return digest(stack_state(environment.site_packages), environment.python_version)


def folders(environment: Environment) -> list[Path]:
    """Newest first. Their names count up, as the clock can be set back."""
    return sorted((Path(entry.path) for entry in files.entries(root_of(environment))), reverse=True)


def next_folder(environment: Environment) -> Path:
    numbers = [int(folder.name, 16) for folder in folders(environment) if re.fullmatch("[0-9a-f]+", folder.name)]
    return root_of(environment) / f"{max(numbers, default=0) + 1:012x}"


def all_points(environment: Environment) -> list[SavedPoint]:
    """Newest first, with those that an earlier Python left in a venv that was rebuilt in place."""
    return [saved for saved in map(saved_point.read, folders(environment)) if saved]


def saved_points(environment: Environment) -> list[SavedPoint]:
    """The restore points of the environment's present Python, newest first."""
    return [saved for saved in all_points(environment) if saved.point.python == environment.python_version]


def by_id(environment: Environment, point_id: str) -> SavedPoint:
    for saved in all_points(environment):
        if saved.point.id == point_id:
            return saved
    raise BadInput(f"{environment.name} has no restore point {point_id[:40]}. `torchkeeper history` lists them.")


def _is_readable(folder: Path) -> bool:
    saved = saved_point.read(folder)
    if saved is None:
        return False
    manifest_bytes, _ = files.signature(saved.stack.manifest_file) or (0, 0)
    return bool(manifest_bytes or not saved.point.linked)


def unreadable(environment: Environment) -> list[str]:
    described = (folder for folder in folders(environment) if (folder / DESCRIPTION).exists())
    return [files.ordinary(folder) for folder in described if not _is_readable(folder) and folder.exists()]


def of_installed_stack(environment: Environment, points: list[SavedPoint]) -> list[SavedPoint]:
    """Those that hold the stack that is there now. They can differ in files that were edited by hand."""
    if not points:
        return []
    content = content_of(environment)
    return [saved for saved in points if saved.is_stack_of(environment, content)]


def one_per_stack(points: list[SavedPoint]) -> list[SavedPoint]:
    """Of the points that differ only in other packages, the newest that the user has not gone back from."""
    chosen: list[SavedPoint] = []
    for saved in sorted(points, key=lambda saved: saved.was_left):
        if not any(map(saved.has_same_stack, chosen)):
            chosen.append(saved)
    return [saved for saved in points if saved in chosen]


def installed_point(environment: Environment) -> SavedPoint | None:
    """The point that the installed stack is, or was before some of its files were deleted or replaced."""
    same = of_installed_stack(environment, one_per_stack(saved_points(environment)))
    if len(same) > 1:
        for saved in same:
            if not saved.stack.differing(files.extended(environment.prefix)):
                return saved
    return same[0] if same else None


def is_altered(environment: Environment) -> bool:
    """Whether the installed stack is a restore point's, less some files that were since deleted or replaced."""
    here = installed_point(environment)
    return bool(here and here.stack.differing(files.extended(environment.prefix)))


def clear_unused(environment: Environment) -> None:
    """Deletes the folders that no point uses: of those that were removed, or that a crash left half made."""
    everything = folders(environment)
    shared = set(map(saved_point.shared_by, everything))
    for folder in everything:
        if folder.name not in shared and not (folder / DESCRIPTION).exists():
            writing.remove_tree(folder)


def remove(environment: Environment, saved: SavedPoint) -> None:
    with contextlib.suppress(OSError):
        (saved.folder / DESCRIPTION).unlink(missing_ok=True)
        clear_unused(environment)


def make_newest(environment: Environment, saved: SavedPoint) -> None:
    everything = folders(environment)
    if everything[0] == saved.folder:
        return
    if saved.folder.name not in map(saved_point.shared_by, everything):
        writing.rename(saved.folder, next_folder(environment))
        return
    SavedPoint(next_folder(environment), saved.point, saved.folder.name).write()  # others find their files by its name
    remove(environment, saved)


def leave_points_after(environment: Environment, folder: Path, may_delete: bool) -> None:
    """Ends the offer of the points that the user has gone back from. Those that stay can be chosen by their id.

    Even with `may_delete`, a point stays if the user saved it, or if it has a build that is no longer installed.
    """

    def is_irreplaceable(saved: SavedPoint) -> bool:
        present = held_packages.outside_stack(environment)
        return saved.point.by_user or bool(held_packages.other_builds(environment, saved, present))

    for saved in saved_points(environment):
        if saved.folder <= folder:
            break
        if may_delete and not is_irreplaceable(saved):
            remove(environment, saved)
        else:
            saved.mark(Unused.LEFT)


def settle_after_undo(environment: Environment) -> None:
    """The state that was undone is no way back, and the one that has returned is the newest."""
    here = installed_point(environment)
    if here is None:
        return
    if not here.was_left:
        leave_points_after(environment, here.folder, may_delete=True)
    if here.point.unused:
        here.mark(None)
    make_newest(environment, replace(here, point=replace(here.point, unused=None)))


def mark_failed(environment: Environment, folder: Path) -> None:
    """For a point whose torch did not work, so that the next try reaches the one before it."""
    failed = saved_point.read(folder)
    for saved in all_points(environment):
        if failed and saved.has_same_stack(failed) and not saved.was_left:
            saved.mark(Unused.FAILED)


def distrust_unproven(environment: Environment) -> None:
    """A check has found a problem with this torch. Unless it was ever proven, it is no last good one."""
    points = of_installed_stack(environment, saved_points(environment))
    if any(saved.point.is_proven for saved in points):
        return
    for saved in points:
        if saved.point.unused is None:
            saved.mark(Unused.SUSPECT)
