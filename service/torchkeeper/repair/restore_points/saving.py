"""Saves a restore point of what is installed, or renews the one that holds these very files."""

import errno
import os
import posixpath
import stat
from collections.abc import Iterable, Iterator
from dataclasses import replace

from torchkeeper.errors import Refused
from torchkeeper.knowledge.stack import in_stack
from torchkeeper.model import Environment, Fingerprint, RestorePoint, SavedCode, digest
from torchkeeper.observe.environments import layout
from torchkeeper.observe.packages import distributions
from torchkeeper.observe.packages.distributions import Distribution
from torchkeeper.repair.restore_points import held_packages, saved_points
from torchkeeper.repair.restore_points.component import Component, Manifest
from torchkeeper.repair.restore_points.saved_point import DESCRIPTION, SavedPoint
from torchkeeper.repair.transaction import executor, moves
from torchkeeper.system import files, writing
from torchkeeper.wording import now

Packages = dict[str, Distribution]
CHANGED_MEANWHILE = "The environment changed while its restore point was being saved."
_NO_LINKS = (errno.EPERM, errno.EXDEV, errno.EOPNOTSUPP, errno.EINVAL, errno.ENOSYS, errno.EMLINK, errno.EACCES)


def _stack(environment: Environment) -> list[Distribution]:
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
            if os.path.lexists(prefix / path):
                yield path
            return
        for name, entry in files.walk_files(prefix / path, f"{path}/"):
            if entry.is_symlink():
                yield from below(name)
            else:
                yield name

    return [path for unit in units for path in below(unit)]


def _write_stack_manifest(stack: Component, paths: Iterable[str]) -> str:
    """Returns the hash for `RestorePoint.stack_files`."""
    manifest = stack.measure(paths)
    stack.write_manifest(manifest)
    return digest(sorted(item for item in manifest.items() if not item[0].endswith(".pyc")))


def _link(source: str, target: str, paths: set[str]) -> Iterator[tuple[str, list[int]]]:
    for folder in sorted(set(map(posixpath.dirname, paths))):
        os.makedirs(os.path.join(target, os.path.normpath(folder)), exist_ok=True)
    for path in paths:
        below = os.sep + path.replace("/", os.sep)
        try:
            status = os.lstat(source + below)
        except (FileNotFoundError, NotADirectoryError, ValueError):
            continue
        if not stat.S_ISDIR(status.st_mode):
            writing.link(source + below, target + below)
            yield path, [status.st_size, status.st_mtime_ns]


def _link_packages(environment: Environment, component: Component, packages: Packages) -> None:
    """A package that cannot be linked is left out of the manifest, and going back downloads it."""
    source, target = str(files.extended(environment.prefix)), str(component.root)
    manifest: Manifest = {}
    tried: set[str] = set()
    for package in packages.values():
        paths = moves.recorded(environment, [package]) - tried
        tried |= paths
        try:
            manifest.update(dict(_link(source, target, paths)))
        except OSError as error:
            if error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EIO):
                raise
    component.write_manifest(manifest)


def _save_anew(environment: Environment, point: RestorePoint, paths: list[str], others: Packages) -> RestorePoint:
    saved = SavedPoint(saved_points.next_folder(environment), point)
    assert saved.others
    try:
        try:
            writing.link_all(files.extended(environment.prefix), saved.stack.root, paths)
            point = replace(point, stack_files=_write_stack_manifest(saved.stack, paths))
            _link_packages(environment, saved.others, others)
        except OSError as error:
            if error.errno not in _NO_LINKS:
                raise
            writing.remove_tree(saved.stack.root)
            point = replace(point, linked=False, stack_files=point.content)
        if saved_points.content_of(environment) != point.content or held_packages.outside_stack(environment) != others:
            raise Refused(CHANGED_MEANWHILE)
        SavedPoint(saved.folder, point).write()
        return point
    finally:
        if not (saved.folder / DESCRIPTION).exists():
            writing.remove_tree(saved.folder)


def _renew(environment: Environment, saved: SavedPoint, wanted: RestorePoint) -> RestorePoint:
    """Lets a point whose very files are in use stand for the `wanted` one."""
    point = replace(
        saved.point,
        unused=None,
        by_user=wanted.by_user or saved.point.by_user,
        is_proven=wanted.is_proven,
        unheld=wanted.unheld,
        code=wanted.code,
        loaded=tuple(dict.fromkeys((*saved.point.loaded, *wanted.loaded))),
    )
    if wanted.by_user and point.linked:  # so what was edited in place is now meant
        paths = (path for path, _ in files.walk_files(saved.stack.root))
        point = replace(point, stack_files=_write_stack_manifest(saved.stack, paths))
        if saved.others and (held := saved.others.manifest()):
            saved.others.write_manifest(held | saved.others.measure(held))
    renewed = replace(saved, point=point)
    if point != saved.point or not (saved.folder / DESCRIPTION).exists():
        renewed.write()
    saved_points.make_newest(environment, renewed)
    return point


def _holds_files(saved: SavedPoint, paths: list[str]) -> bool:
    if not (paths and saved.point.linked):
        return True
    return all(path.endswith(".pyc") for path in set(paths) - saved.stack.manifest().keys())


def _can_stand_for(environment: Environment, saved: SavedPoint, wanted: RestorePoint, packages: Packages) -> bool:
    """Whether the point holds these very installs of the packages outside the stack."""
    others = saved.others
    if others is None or others.versions != wanted.others:
        return False
    if not others.is_linked:
        return True
    for package in packages.values():
        record = others.root / held_packages.record_path(environment, package)
        if record.exists() and package.record_file.exists() and not os.path.samefile(record, package.record_file):
            return False
    # A node may load only since a package was patched by hand, and then the patch belongs in the point.
    may_be_patched = wanted.by_user or not set(wanted.loaded) <= set(saved.point.loaded)
    return not (may_be_patched and others.differing(files.extended(environment.prefix)))


def _has_same_code(one: RestorePoint, other: RestorePoint) -> bool:
    first, second = ([(saved.version, saved.path, saved.folders) for saved in each.code or ()] for each in (one, other))
    return first == second


def _save(environment: Environment, point: RestorePoint, others: Packages) -> RestorePoint:
    prefix = files.extended(environment.prefix)
    of_stack = saved_points.of_installed_stack(environment, saved_points.saved_points(environment))
    point = replace(point, is_proven=point.is_proven or any(saved.point.is_proven for saved in of_stack))
    same = [saved for saved in of_stack if saved.point.others in (None, point.others)]
    paths = _stack_files(environment) if point.by_user else []  # `keep` also takes files that were added since
    complete = [saved for saved in same if _holds_files(saved, paths)]
    is_linked = {stack: stack.is_linked_to(prefix) for stack in {saved.stack for saved in complete}}
    linked = [saved for saved in complete if not saved.point.linked or is_linked[saved.stack]]
    for saved in sorted(linked, key=lambda saved: not _has_same_code(saved.point, point)):
        if not _can_stand_for(environment, saved, point, others):
            continue
        if not _has_same_code(saved.point, point):  # a new point, which links no package again
            sharing = replace(
                point, content=saved.point.content, linked=saved.point.linked, stack_files=saved.point.stack_files
            )
            saved = SavedPoint(saved_points.next_folder(environment), sharing, saved.components_folder.name)
        return _renew(environment, saved, point)

    # After a copy to another disk, a kept point's files are copies of the installed ones. Links take their place.
    same = [saved for saved in same if saved.point.code is None or _has_same_code(saved.point, point)]
    unlinked = (saved for saved in complete if saved.point.by_user and saved in same and saved not in linked)
    copy = next((saved for saved in unlinked if saved.stack.manifest() and not saved.stack.differing(prefix)), None)
    if copy:
        point = replace(point, saved_at=copy.point.saved_at, by_user=True)
    point = _save_anew(environment, point, paths or _stack_files(environment), others)
    for saved in same:
        is_superseded = not saved.point.by_user or (saved is copy and point.linked)
        if is_superseded and not held_packages.other_builds(environment, saved, others, is_thorough=True):
            saved_points.remove(environment, saved)
    return point


def refuse_if_not_ours(fingerprint: Fingerprint) -> None:
    if fingerprint.torch is None or fingerprint.owner:
        raise Refused("A restore point needs a torch that pip or uv installed in this environment.")


def save_point(
    environment: Environment,
    fingerprint: Fingerprint,
    by_user: bool = False,
    loaded: tuple[str, ...] = (),
    is_proven: bool = True,
    code: tuple[SavedCode, ...] = (),
) -> RestorePoint:
    refuse_if_not_ours(fingerprint)
    assert fingerprint.torch
    content = saved_points.content_of(environment)
    others = held_packages.outside_stack(environment)
    point = RestorePoint(
        now(),
        fingerprint.torch.version,
        {item.name: fingerprint.packages.get(item.name, item.version) for item in _stack(environment)},
        content,
        by_user=by_user,
        python=environment.python_version,
        others={name: package.version for name, package in others.items()},
        loaded=loaded,
        unheld=held_packages.unheld(environment),
        is_proven=is_proven,
        code=code,
    )
    try:
        return _save(environment, point, others)
    except OSError as error:
        raise Refused(
            f"Could not save a restore point in {layout.workspace(environment)}: {error.strerror}."
        ) from error
