"""Restore points: hard links to the files of a torch stack that worked."""

import contextlib
import errno
import json
import os
import time
from dataclasses import dataclass, replace
from itertools import accumulate
from pathlib import Path

from torchkeeper import codec
from torchkeeper.environments import layout
from torchkeeper.errors import Refused, Unworkable
from torchkeeper.fingerprint import distributions
from torchkeeper.fingerprint.stamp import stack_state
from torchkeeper.fixes import conflicts, moves
from torchkeeper.fixes.executor import Transaction
from torchkeeper.fixes.prepared import Prepared
from torchkeeper.knowledge.stack import BUILT_ON_TORCH, COMPANIONS, in_stack
from torchkeeper.model import Environment, Fingerprint, Fix, Plan, RestorePoint, digest
from torchkeeper.system import files
from torchkeeper.wording import listing, local_time, now

FORMAT = 1
POINTS_KEPT = 3
_NO_LINKS = (errno.EPERM, errno.EXDEV, errno.EOPNOTSUPP, errno.EINVAL, errno.ENOSYS, errno.EMLINK, errno.EACCES)


@dataclass(frozen=True)
class Saved:
    """A folder with point.json, which is written last; manifest.json, each file's size and time; and files/."""

    folder: Path
    point: RestorePoint

    def manifest(self) -> dict[str, list[int]]:
        try:
            manifest: dict[str, list[int]] = json.loads((self.folder / "manifest.json").read_bytes())
        except (OSError, ValueError):
            return {}
        return manifest

    def differing(self, root: Path) -> list[str]:
        manifest = self.manifest() or {"manifest.json": []}
        return [path for path, noted in manifest.items() if _noted(root / path) != noted and not path.endswith(".pyc")]

    def damaged(self) -> list[str]:
        """The saved files that have changed.

        A file that was overwritten in place changes under every one of its names, this one too.
        """
        return self.differing(self.folder / "files") if self.point.linked else []


def _noted(path: Path) -> list[int] | None:
    try:
        status = os.lstat(path)
    except OSError:
        return None
    return [status.st_size, status.st_mtime_ns]


def _root(environment: Environment) -> Path:
    return files.extended(layout.workspace(environment) / "restore")


def content_of(environment: Environment) -> str:
    return digest(stack_state(environment.site_packages), environment.python_version)


def saved_points(environment: Environment) -> list[Saved]:
    """The environment's restore points.

    Newest first. Those of another Python version, left by a venv that was rebuilt in place, do not count.
    """
    found = []
    for entry in sorted(files.entries(_root(environment)), key=lambda entry: entry.name, reverse=True):
        with contextlib.suppress(OSError, ValueError, KeyError, TypeError):
            data = json.loads(Path(entry.path, "point.json").read_bytes())
            if data["format"] <= FORMAT and data["python"] == environment.python_version:
                found.append(Saved(Path(entry.path), codec.from_plain(RestorePoint, data)))
    return found


def _sizes(environment: Environment, points: list[Saved]) -> list[int]:
    return files.held_bytes([saved.folder / "files" for saved in points], _root(environment).parent)


def with_sizes(environment: Environment) -> tuple[RestorePoint, ...]:
    points = saved_points(environment)
    sizes = _sizes(environment, points)
    return tuple(replace(saved.point, size_bytes=size) for saved, size in zip(points, sizes, strict=True))


def _link_all(source: Path, target: Path, paths: list[str]) -> None:
    for folder in sorted({path.rpartition("/")[0] for path in paths}):
        (target / folder).mkdir(parents=True, exist_ok=True)
    for path in paths:
        original, link = os.path.join(source, os.path.normpath(path)), os.path.join(target, os.path.normpath(path))
        if os.name == "posix":
            os.link(original, link, follow_symlinks=False)
        else:
            os.link(original, link)


def _stack(environment: Environment) -> list[distributions.Distribution]:
    installed = distributions.in_folder(environment.site_packages, in_stack)
    return [item for item in installed if item.installer != "conda"]


def _describe(saved: Saved, environment: Environment) -> None:
    description = {"format": FORMAT, "python": environment.python_version, **vars(saved.point)}
    files.write_atomically(saved.folder / "point.json", codec.dumps(description))


def _stack_files(environment: Environment) -> list[str]:
    prefix, paths = files.extended(environment.prefix), []
    stack = _stack(environment)
    for unit in moves.units(environment, stack):
        if (prefix / unit).is_dir() and not (prefix / unit).is_symlink():
            paths += [f"{unit}/{path}" for path, _ in files.walk_files(prefix / unit)]
        elif os.path.lexists(prefix / unit):
            paths.append(unit)
    return paths


def save(environment: Environment, fingerprint: Fingerprint, by_user: bool = False) -> RestorePoint:
    if fingerprint.torch is None or fingerprint.owner:
        raise Refused("A restore point needs a torch that pip or uv installed in this environment.")
    content, prefix = content_of(environment), files.extended(environment.prefix)
    same = [saved for saved in saved_points(environment) if saved.point.content == content]
    if same and not (same[0].point.linked and (same[0].damaged() or same[0].differing(prefix))):
        if by_user:
            _describe(Saved(same[0].folder, replace(same[0].point, by_user=True)), environment)
        return same[0].point
    packages = {item.name: fingerprint.packages[item.name] for item in _stack(environment)}
    point = RestorePoint(now(), fingerprint.torch.version, packages, content, by_user=by_user)
    folder = _root(environment) / f"{time.time_ns() // 10**6:012x}"
    try:
        paths = _stack_files(environment)
        try:
            _link_all(prefix, folder / "files", paths)
            files.write_atomically(
                folder / "manifest.json", json.dumps({p: _noted(folder / "files" / p) for p in paths})
            )
        except OSError as error:
            if error.errno not in _NO_LINKS:
                raise
            files.remove_tree(folder / "files")
            point = replace(point, linked=False)
        if content_of(environment) != content:
            raise Refused("The environment changed while its restore point was being saved.")
        _describe(Saved(folder, point), environment)
    except OSError as error:
        raise Refused(
            f"Could not save a restore point in {layout.workspace(environment)}: {error.strerror}."
        ) from error
    finally:
        if not (folder / "point.json").exists():
            files.remove_tree(folder)
    for saved in same:
        _delete(saved.folder)
    return point


def _delete(folder: Path) -> None:
    with contextlib.suppress(OSError):
        (folder / "point.json").unlink(missing_ok=True)
        files.remove_tree(folder)


def prune(environment: Environment, limit_bytes: float) -> None:
    """Keeps the newest few within the limit. One that shares every file with the environment holds no space."""
    points = saved_points(environment)
    held = accumulate(_sizes(environment, points))
    within = [saved for saved, total in zip(points, held, strict=True) if total <= limit_bytes]
    kept = [saved.folder for saved in within[:POINTS_KEPT] + [saved for saved in within if saved.point.by_user][:1]]
    for entry in files.entries(_root(environment)):
        folder = Path(entry.path)
        is_ours = any(folder == saved.folder for saved in points) or not (folder / "point.json").exists()
        if is_ours and folder not in kept:
            _delete(folder)


def ways_back(environment: Environment, is_damaged: bool = False) -> list[Saved]:
    """The points before the state that is installed now, newest first. For a damaged install, its own will do."""
    points = saved_points(environment)
    content = content_of(environment) if points else None
    here = next((index for index, saved in enumerate(points) if saved.point.content == content), None)
    return points if here is None else points[here + (not is_damaged) :]


def first_whole(points: list[Saved]) -> Saved | None:
    return next((saved for saved in points if not saved.damaged()), None)


def forget_later_points(environment: Environment) -> None:
    """Deletes the points newer than the installed one, so that a state the user left is not offered as good."""
    points, content = saved_points(environment), content_of(environment)
    here = next((index for index, saved in enumerate(points) if saved.point.content == content), 0)
    for saved in points[:here]:
        _delete(saved.folder)


def _summary(point: RestorePoint) -> str:
    return f"Go back to the last good torch ({point.torch})"


def _details(saved: dict[str, str], present: dict[str, str]) -> tuple[str, ...]:
    """The plan's lines. A CUDA stack has twenty packages, so those that keep their version share a line."""
    same = sorted((name for name in saved if present.get(name) == saved[name]), key=lambda name: name != "torch")
    changes = [
        f"Replace {name} {present[name]} with {version}" if name in present else f"Bring back {name} {version}"
        for name, version in saved.items()
        if name not in same
    ]
    return (*changes, f"Put back the saved files of {listing(same)}, in the same version") if same else tuple(changes)


def prepare(saved: Saved, transaction: Transaction) -> Prepared:
    environment, point = transaction.environment, saved.point
    if damaged := saved.damaged():
        raise Unworkable(
            f"The restore point of {local_time(point.saved_at)} is damaged, so it was not used: "
            f"{listing([Path(path).name for path in damaged])} changed or went missing."
        )
    transaction.need_space(0)
    _link_all(
        saved.folder / "files", transaction.staging, [path for path, _ in files.walk_files(saved.folder / "files")]
    )
    installed = distributions.in_folder(environment.site_packages)
    removed = _newcomers(environment, installed, point)
    cautions = conflicts.cautions(environment, installed, point.packages, removed)
    leaving = [item for item in installed if item.name in point.packages or item.name in removed]
    details = _details(point.packages, {item.name: item.version for item in leaving})
    planned = moves.plan_moves(environment, transaction.staging, leaving)
    return Prepared(Plan(_summary(point), details, planned, cautions), removed=removed)


def _newcomers(
    environment: Environment, installed: list[distributions.Distribution], point: RestorePoint
) -> tuple[str, ...]:
    """Packages installed since the point that came with the newer torch, or that use the same files as one in it."""
    new = {item.name for item in installed if item.name not in point.packages and item.installer != "conda"}
    modules = {COMPANIONS[name] for name in point.packages if name in COMPANIONS}
    rivals = {name for name in new if name in BUILT_ON_TORCH or COMPANIONS.get(name) in modules}
    libraries = {name for name in new if name == "triton" or name.startswith(("nvidia-cu", "nvidia-n", "cuda-toolkit"))}
    staying = [item for item in installed if item.name not in {*point.packages, *rivals, *libraries}]
    return tuple(sorted(rivals | (libraries - {name for _, name, _ in conflicts.demands(environment, staying)})))


def is_installed(environment: Environment) -> bool:
    """Whether the stack that is installed now is one of the restore points."""
    contents = [saved.point.content for saved in saved_points(environment)]
    return bool(contents) and content_of(environment) in contents


def is_altered(environment: Environment) -> bool:
    """Whether the installed stack is a restore point's, less some files that were since deleted or replaced."""
    content = content_of(environment)
    same = (saved for saved in saved_points(environment) if saved.point.content == content and saved.point.linked)
    return any(saved.differing(files.extended(environment.prefix)) for saved in same)


def as_reinstall(point: RestorePoint, fingerprint: Fingerprint) -> Fix:
    """A fix that downloads a point's versions, for a point that holds no files."""
    installed = fingerprint.packages | ({"torch": fingerprint.torch.version} if fingerprint.torch else {})
    broken = {damage.package for damage in fingerprint.damage}
    wanted = point.packages | {"torch": point.torch}
    install = [
        f"{name}=={version}" for name, version in wanted.items() if installed.get(name) != version or name in broken
    ]
    remove = tuple(name for name in installed if name not in wanted and name in BUILT_ON_TORCH)
    summary = _summary(point)
    return Fix("packages", summary, "ask", install=tuple(install or [f"torch=={point.torch}"]), remove=remove)
