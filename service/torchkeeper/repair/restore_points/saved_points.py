"""Restore points: hard links to the files of packages that worked. Saves them, orders them and prunes them."""

import contextlib
import errno
import json
import os
import posixpath
from collections.abc import Collection, Iterable, Iterator
from dataclasses import replace
from itertools import accumulate
from pathlib import Path

from torchkeeper import codec
from torchkeeper.errors import Refused
from torchkeeper.knowledge.stack import in_stack
from torchkeeper.model import Environment, Fingerprint, RestorePoint, digest
from torchkeeper.observe.environments import layout
from torchkeeper.observe.packages import distributions
from torchkeeper.observe.packages.stamp import stack_state
from torchkeeper.repair.restore_points import other_packages
from torchkeeper.repair.restore_points.saved_point import FORMAT, Saved
from torchkeeper.repair.transaction import executor, moves
from torchkeeper.system import files, writing
from torchkeeper.system.files import size_and_time
from torchkeeper.wording import now

Others = dict[str, distributions.Distribution]

POINTS_KEPT = 3
_NO_LINKS = (errno.EPERM, errno.EXDEV, errno.EOPNOTSUPP, errno.EINVAL, errno.ENOSYS, errno.EMLINK, errno.EACCES)
_LEFT, _FAILED = "you went back from it", "torch did not work when it was tried"
_DAMAGED, _SUSPECT = "it is damaged", "its torch had a problem"


def _root(environment: Environment) -> Path:
    return files.extended(layout.workspace(environment) / "restore")


def content_of(environment: Environment) -> str:
    return digest(stack_state(environment.site_packages), environment.python_version)


def _folders(environment: Environment) -> list[Path]:
    """Newest first. Their names count up, as the clock can be set back."""
    return sorted((Path(entry.path) for entry in files.entries(_root(environment))), reverse=True)


def _read(folder: Path) -> Saved | None:
    with contextlib.suppress(OSError, ValueError, KeyError, TypeError):
        data = json.loads((folder / "point.json").read_bytes())
        return Saved(folder, codec.from_plain(RestorePoint, data)) if data["format"] <= FORMAT else None
    return None


def all_points(environment: Environment) -> list[Saved]:
    """Newest first, with those that an earlier Python left in a venv that was rebuilt in place."""
    return list(filter(None, map(_read, _folders(environment))))


def _is_readable(folder: Path) -> bool:
    saved, (manifest_bytes, _) = _read(folder), files.signature(folder / "manifest.json") or (0, 0)
    return saved is not None and bool(manifest_bytes or not saved.point.linked)


def unreadable(environment: Environment) -> list[str]:
    described = (folder for folder in _folders(environment) if (folder / "point.json").exists())
    return [files.ordinary(folder) for folder in described if not _is_readable(folder) and folder.exists()]


def saved_points(environment: Environment) -> list[Saved]:
    """The restore points of the environment's present Python, newest first."""
    return [saved for saved in all_points(environment) if saved.point.python == environment.python_version]


def _sizes(environment: Environment, points: list[Saved]) -> list[int]:
    halves = files.held_bytes(
        [half.root for saved in points for half in (saved, saved.others)], _root(environment).parent
    )
    return [stack + others for stack, others in zip(halves[::2], halves[1::2], strict=True)]


def with_sizes(environment: Environment) -> list[Saved]:
    def why_unused(saved: Saved) -> str | None:
        if saved.point.python != environment.python_version:
            return f"it is for Python {saved.point.python}"
        return _DAMAGED if saved.damaged() else saved.point.passed_over

    points = all_points(environment)
    sized = zip(points, _sizes(environment, points), strict=True)
    return [
        replace(saved, point=replace(saved.point, size_bytes=size, passed_over=why_unused(saved)))
        for saved, size in sized
    ]


def _stack(environment: Environment) -> list[distributions.Distribution]:
    installed = distributions.in_folder(environment.site_packages, in_stack)
    return [item for item in installed if item.installer != "conda"]


def _stack_files(environment: Environment) -> list[str]:
    prefix, stack = files.extended(environment.prefix), _stack(environment)
    units = moves.units(environment, stack)
    executor.refuse_unreachable(environment, units)
    folders = moves.with_parents(map(posixpath.dirname, moves.recorded(environment, stack)))

    def below(path: str) -> Iterator[str]:
        """Follows the links that installers write through, such as to a torch folder on a bigger disk."""
        if not os.path.isdir(prefix / path) or (os.path.islink(prefix / path) and path not in folders):
            yield from [path] * os.path.lexists(prefix / path)
            return
        for name, entry in files.walk_files(prefix / path, f"{path}/"):
            yield from below(name) if entry.is_symlink() else [name]

    return [path for unit in units for path in below(unit)]


def _of_this_stack(environment: Environment, points: list[Saved]) -> list[Saved]:
    """The points of the installation that is there now. They can differ in files that were edited by hand."""
    site, content = environment.site_packages, content_of(environment) if points else ""
    return [saved for saved in points if saved.is_stack_of(site, moves.relative(environment, site), content)]


def was_left(saved: Saved) -> bool:
    return saved.point.passed_over == _LEFT


def _one_per_stack(points: list[Saved]) -> list[Saved]:
    """Of the points that differ only in other packages, the newest that the user has not gone back from."""
    chosen: list[Saved] = []
    for saved in sorted(points, key=was_left):
        chosen += [] if any(map(saved.is_twin_of, chosen)) else [saved]
    return [saved for saved in points if saved in chosen]


def installed_point(environment: Environment) -> Saved | None:
    """The point that the installed stack is, or was before some of its files were deleted or replaced."""
    same = _of_this_stack(environment, _one_per_stack(saved_points(environment)))
    prefix = files.extended(environment.prefix)
    exact = (saved for saved in (same if same[1:] else ()) if not saved.differing(prefix))
    return next(exact, same[0] if same else None)


def _next_folder(environment: Environment) -> Path:
    numbers = [int(folder.name, 16) for folder in _folders(environment) if not folder.name.strip("0123456789abcdef")]
    return _root(environment) / f"{max(numbers, default=0) + 1:012x}"


def _noting_files(saved: Saved, point: RestorePoint, paths: Iterable[str]) -> RestorePoint:
    manifest = {path: size_and_time(saved.root, path) for path in paths}
    saved.write_manifest(manifest)
    return replace(point, stack_files=digest(sorted(item for item in manifest.items() if not item[0].endswith(".pyc"))))


def _save_anew(environment: Environment, point: RestorePoint, paths: list[str], others: Others) -> RestorePoint:
    saved = Saved(_next_folder(environment), point)
    try:
        try:
            writing.link_all(files.extended(environment.prefix), saved.root, paths)
            point = _noting_files(saved, point, paths)
            other_packages.save(environment, saved, others)
        except OSError as error:
            if error.errno not in _NO_LINKS:
                raise
            writing.remove_tree(saved.root)
            point = replace(point, linked=False, stack_files=point.content)
        if content_of(environment) != point.content or other_packages.installed(environment) != others:
            raise Refused("The environment changed while its restore point was being saved.")
        return saved.describe(point).point
    finally:
        if not (saved.folder / "point.json").exists():
            writing.remove_tree(saved.folder)


def _make_newest(environment: Environment, saved: Saved, like: RestorePoint | None = None) -> RestorePoint:
    """For a point whose very files are in use again. It stands for `like`, which need not be saved then."""
    point = replace(saved.point, passed_over=None)
    if like:
        point = replace(point, by_user=like.by_user or point.by_user, is_proven=like.is_proven, unheld=like.unheld)
        point = replace(point, loaded=tuple(dict.fromkeys((*point.loaded, *like.loaded))))
    if like and like.by_user and point.linked:  # so what was edited in place is now meant
        point = _noting_files(saved, point, (path for path, _ in files.walk_files(saved.root)))
        if held := saved.others.manifest():
            saved.others.write_manifest(
                {path: size_and_time(saved.others.root, path) or was for path, was in held.items()}
            )
    if point != saved.point:
        saved.describe(point)
    if _folders(environment)[0] != saved.folder:
        writing.rename(saved.folder, _next_folder(environment))
    return point


def _save(environment: Environment, point: RestorePoint, others: Others) -> RestorePoint:
    prefix, of_stack = files.extended(environment.prefix), _of_this_stack(environment, saved_points(environment))
    point = replace(point, is_proven=point.is_proven or any(saved.point.is_proven for saved in of_stack))
    same = [saved for saved in of_stack if saved.point.others in (None, point.others)]
    paths = _stack_files(environment) if point.by_user else []  # `keep` also takes files that were added since
    complete = [saved for saved in same if not saved.point.linked or _holds_all(saved, paths)]
    linked = [saved for saved in complete if not saved.point.linked or saved.is_linked_to(prefix)]
    for saved in (saved for saved in linked if other_packages.are_in(environment, saved, others)):
        # A node may load only since a package was patched by hand, and then the patch belongs in the point.
        may_be_patched = point.by_user or not set(point.loaded) <= set(saved.point.loaded)
        if not (may_be_patched and saved.others.differing(prefix)):
            return _make_newest(environment, saved, point)
    # After a copy to another disk, a kept point's files are doubles of the installed ones. Links take their place.
    copies = (saved for saved in complete if saved.point.by_user and saved not in linked)
    doubles = [saved for saved in copies if saved.manifest() and not saved.differing(prefix)]
    if doubles:
        point = replace(point, saved_at=doubles[0].point.saved_at, by_user=True)
    point = _save_anew(environment, point, paths or _stack_files(environment), others)
    for saved in same:
        is_superseded = not saved.point.by_user or (saved in doubles[:1] and point.linked)
        if is_superseded and not other_packages.other_builds(environment, saved, others, is_thorough=True):
            remove(saved.folder)
    return point


def _holds_all(saved: Saved, paths: list[str]) -> bool:
    return not paths or all(path.endswith(".pyc") for path in set(paths) - saved.manifest().keys())


def save(
    environment: Environment,
    fingerprint: Fingerprint,
    by_user: bool = False,
    loaded: tuple[str, ...] = (),
    is_proven: bool = True,
) -> RestorePoint:
    if fingerprint.torch is None or fingerprint.owner:
        raise Refused("A restore point needs a torch that pip or uv installed in this environment.")
    content, python = content_of(environment), environment.python_version
    packages = {item.name: fingerprint.packages.get(item.name, item.version) for item in _stack(environment)}
    others = other_packages.installed(environment)
    point = RestorePoint(now(), fingerprint.torch.version, packages, content, by_user=by_user, python=python)
    point = replace(point, others={name: package.version for name, package in others.items()}, loaded=loaded)
    point = replace(point, unheld=other_packages.unheld(environment), is_proven=is_proven)
    try:
        return _save(environment, point, others)
    except OSError as error:
        raise Refused(
            f"Could not save a restore point in {layout.workspace(environment)}: {error.strerror}."
        ) from error


def remove(folder: Path) -> None:
    with contextlib.suppress(OSError):
        (folder / "point.json").unlink(missing_ok=True)
        writing.remove_tree(folder)


def _irreplaceable(environment: Environment, points: list[Saved], lost_parts: Collection[str]) -> list[Saved]:
    """The newest point in which each of these parts loaded, and the newest with each build that was replaced."""
    present, newest = other_packages.installed(environment), dict[str, Saved]()
    for saved in points:
        builds = other_packages.other_builds(environment, saved, present)
        for key in (*builds, *set(saved.point.loaded).intersection(lost_parts)):
            newest.setdefault(key, saved)
    return list(newest.values())


def prune(environment: Environment, limit_bytes: float, lost_parts: Collection[str] = ()) -> None:
    """Keeps every point that the user saved, and the newest few others that fit in the limit.

    A point that shares every file with the environment, or with one of the user's, holds no space.
    """
    points = all_points(environment)
    kept = [saved for saved in points if saved.point.by_user]
    automatic = [saved for saved in points if not saved.point.by_user]
    # A few installs of nodes must not crowd out the torch before this one.
    stacks = _one_per_stack(automatic)
    recent = [
        *automatic[:POINTS_KEPT],
        *stacks[:POINTS_KEPT],
        *[saved for saved in stacks if saved.point.is_proven][:1],
    ]
    recent += _irreplaceable(environment, automatic, lost_parts) if automatic[POINTS_KEPT:] else []
    wanted = [saved for saved in automatic if saved in recent]
    wanted.sort(key=lambda saved: saved.point.python != environment.python_version)
    while True:  # points share files, so what the rest hold changes with each one that goes
        totals = zip(wanted, accumulate(_sizes(environment, [*kept, *wanted])[len(kept) :]), strict=True)
        if (too_large := next((saved for saved, total in totals if total > limit_bytes), None)) is None:
            break
        wanted.remove(too_large)
    staying = [saved.folder for saved in (*kept, *wanted)]
    half_made = [folder for folder in _folders(environment) if not (folder / "point.json").exists()]
    for folder in {*half_made, *(saved.folder for saved in points)} - set(staying):
        remove(folder)


def _earlier(environment: Environment, is_damaged: bool) -> list[Saved]:
    points, here = _one_per_stack(saved_points(environment)), installed_point(environment)
    earlier = points[points.index(here) + 1 :] if here in points else points
    # A point that release 0.1 saved names no twin.
    old = [
        saved for saved in earlier if here and not saved.point.stack_files and saved.point.content == here.point.content
    ]
    earlier = [saved for saved in earlier if saved not in old or saved.differing(files.extended(environment.prefix))]
    own = [here] if here and is_damaged else []
    return own + [saved for saved in earlier if saved.point.passed_over not in (_LEFT, _SUSPECT)]


def ways_back(environment: Environment, is_damaged: bool = False) -> list[Saved]:
    """The points before the state that is installed now, newest first. For a damaged install, its own will do.

    Those that have failed come last, as the cause may have passed.
    """
    return sorted(_earlier(environment, is_damaged), key=lambda saved: saved.point.passed_over == _FAILED)


def first_whole(points: list[Saved]) -> Saved | None:
    return next((saved for saved in points if not saved.damaged()), None)


def forget_later_points(environment: Environment) -> None:
    """Ends the offer of points newer than the installed one, as the user has left them. Kept ones are not deleted."""
    here = installed_point(environment)
    for saved in saved_points(environment) if here else ():
        if saved == here:
            break
        if saved.point.by_user or other_packages.other_builds(
            environment, saved, other_packages.installed(environment)
        ):
            saved.describe(replace(saved.point, passed_over=_LEFT))
        else:
            remove(saved.folder)


def leave_later_points(environment: Environment, folder: Path) -> None:
    """After going back with all packages. The newer points can still be chosen by their id."""
    for saved in saved_points(environment):
        if saved.folder > folder:
            saved.describe(replace(saved.point, passed_over=_LEFT))


def settle_after_undo(environment: Environment) -> None:
    """The state that was undone is no way back, and the one that has returned is the newest."""
    here = installed_point(environment)
    if here and here.point.passed_over != _LEFT:
        forget_later_points(environment)
    if here:
        _make_newest(environment, here)


def note_failure(folder: Path) -> None:
    """For a point whose torch did not work, so that the next try reaches the one before it."""
    failed = _read(folder)
    for saved in filter(None, (_read(Path(entry.path)) for entry in files.entries(folder.parent))):
        if failed and saved.is_twin_of(failed) and not was_left(saved):
            saved.describe(replace(saved.point, passed_over=_FAILED))


def distrust_unproven(environment: Environment) -> None:
    """A check has found a problem with this torch. Unless it was ever proven, it is no last good one."""
    points = _of_this_stack(environment, saved_points(environment))
    if not any(saved.point.is_proven for saved in points):
        for saved in (saved for saved in points if not saved.point.passed_over):
            saved.describe(replace(saved.point, passed_over=_SUSPECT))


def is_altered(environment: Environment) -> bool:
    """Whether the installed stack is a restore point's, less some files that were since deleted or replaced."""
    here = installed_point(environment)
    return bool(here and here.differing(files.extended(environment.prefix)))


def way_back(environment: Environment) -> Saved | None:
    """The point that going back uses. If all are damaged it is the first, and planning says how."""
    points = ways_back(environment, is_altered(environment))
    chosen = first_whole(points) or next(iter(points), None)
    if chosen is None:
        return None
    skipped = (
        f"The newer point of torch {saved.point.torch} is passed over, as {saved.point.passed_over or _DAMAGED}"
        for saved in points
        if saved.folder > chosen.folder
    )
    return replace(chosen, skipped=tuple(skipped))
