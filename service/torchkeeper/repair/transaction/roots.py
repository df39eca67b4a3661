"""The folders in which a change moves files: the environment's prefix, the app's folder, and any other with its code.

A rename cannot leave its volume, so each root has a workspace of its own:

    .torchkeeper/changes/ID/new          what arrives
    .torchkeeper/changes/ID/old          what leaves: the backup
    .torchkeeper/changes/ID/in-the-way   what someone put in the place of the old files while they were out
    .torchkeeper/set-aside/ID            the user's files, which outlast the change
"""

import contextlib
import json
import os
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from torchkeeper.errors import Refused, Unworkable
from torchkeeper.model import Environment, RootName
from torchkeeper.observe.environments import layout
from torchkeeper.system import files, writing

WORKSPACE = ".torchkeeper"
_GITIGNORE = ".gitignore"
OTHER_ROOTS = "roots.json"  # in the environment's workspace: the other folders that have one


@dataclass(frozen=True)
class Root:
    """A folder whose files are moved, and our workspace on its volume."""

    name: RootName
    live: Path
    workspace: Path

    @property
    def changes(self) -> Path:
        return self.workspace / "changes"

    @property
    def set_aside(self) -> Path:
        return self.workspace / "set-aside"

    def is_missing(self) -> bool:
        """A drive that is not connected leaves no folder, or an empty mount point."""
        try:
            return not os.listdir(self.live)
        except OSError:
            return True


@dataclass(frozen=True)
class Side:
    """One change's folders in one root. `new`, `old` and each folder in `in_the_way` mirror the root."""

    root: Root
    change_id: str

    @property
    def folder(self) -> Path:
        return self.root.changes / self.change_id

    @property
    def new(self) -> Path:
        return self.folder / "new"

    @property
    def old(self) -> Path:
        return self.folder / "old"

    @property
    def in_the_way(self) -> Path:
        return self.folder / "in-the-way"

    @property
    def set_aside(self) -> Path:
        return self.root.set_aside / self.change_id

    def displaced(self) -> list[Path]:
        return [Path(entry.path) for entry in files.entries(self.in_the_way)]

    def create(self) -> None:
        workspace = self.root.workspace
        if self.root.name != "env":
            if files.real(workspace) != files.real(self.root.live) / WORKSPACE:
                raise Refused(f"{files.ordinary(workspace)} is a link, and has to be a folder of torchkeeper's own.")
            workspace.mkdir(exist_ok=True)
            with contextlib.suppress(FileExistsError), (workspace / _GITIGNORE).open("x") as stream:
                stream.write("*\n")  # the app's folder is often a git checkout
        self.new.mkdir(parents=True)

    def sync(self) -> None:
        """Flushes the staged files, and the folders that lead to them."""
        writing.sync_tree(self.new)
        for folder in (self.folder, self.root.changes, self.root.workspace, self.root.workspace.parent):
            writing.sync(folder)

    def delete(self) -> None:
        """Deletes the folders, and the workspace if that leaves it empty."""
        writing.remove_tree(self.folder)
        for folder, _, _ in os.walk(self.set_aside, topdown=False):  # what was set aside may have gone back
            with contextlib.suppress(OSError):
                os.rmdir(folder)
        for shared in (self.root.changes, self.root.set_aside):
            with contextlib.suppress(OSError):
                shared.rmdir()
        with contextlib.suppress(OSError):
            if os.listdir(self.root.workspace) == [_GITIGNORE]:
                (self.root.workspace / _GITIGNORE).unlink()
            self.root.workspace.rmdir()


def env_root(environment: Environment) -> Root:
    return Root("env", files.extended(environment.prefix), files.extended(layout.workspace(environment)))


def _code_root(name: RootName, folder: Path) -> Root:
    return Root(name, files.extended(folder), files.extended(folder / WORKSPACE))


def _other_roots(environment: Environment) -> list[str]:
    listed = files.read_json(env_root(environment).workspace / OTHER_ROOTS)
    return list(map(str, listed.get("roots", ()))) if isinstance(listed, dict) else []


def of_environment(environment: Environment) -> dict[RootName, Root]:
    found: dict[RootName, Root] = {"env": env_root(environment)}
    if environment.app_dir and not environment.app_dir.is_relative_to(environment.prefix):
        found["app"] = _code_root("app", environment.app_dir)
    return found | {name: _code_root(name, Path(name)) for name in _other_roots(environment)}


def holding(environment: Environment, folder: Path, otherwise: Path) -> tuple[RootName, Path]:
    """The root for changes in a folder of code, and the way from there. It is `otherwise` outside the app's folder."""
    folder = files.real(folder)
    if app := of_environment(environment).get("app"):
        top = files.real(app.live)
        if folder.is_relative_to(top) and os.stat(folder).st_dev == os.stat(top).st_dev:
            return "app", folder.relative_to(top)
    top = files.real(otherwise)
    if not folder.is_relative_to(top):
        top = folder
    known = _other_roots(environment)
    if str(top) not in known:
        listed = json.dumps({"format": 1, "roots": [*known, str(top)]})
        writing.write_atomically(env_root(environment).workspace / OTHER_ROOTS, listed)
    return str(top), folder.relative_to(top)


def named(environment: Environment, name: RootName) -> Root:
    root = of_environment(environment).get(name)
    if root is None:
        raise Unworkable(f"{environment.name} has no app folder of its own.")
    return root


def place_of(environment: Environment, root: Root) -> str:
    """Where a root is, for the journal. On one volume it is told from the prefix, as the two move together."""
    live = files.real(root.live)
    if os.stat(live).st_dev == os.stat(environment.prefix).st_dev:
        with contextlib.suppress(ValueError):  # one volume can have two drive letters
            return Path(os.path.relpath(live, files.real(environment.prefix))).as_posix()
    return str(live)


def at_place(environment: Environment, name: RootName, place: str) -> Root:
    """The reverse of `place_of`."""
    if name == "env":
        return env_root(environment)
    return _code_root(name, Path(os.path.normpath(files.real(environment.prefix) / place)))


def first_missing(sides: Iterable[Side]) -> str | None:
    """The folder of a root that is missing, for a message."""
    return next((files.ordinary(side.root.live) for side in sides if side.root.is_missing()), None)


def is_below_root(path: str) -> bool:
    parsed = Path(path)
    return bool(parsed.parts) and not parsed.anchor and ".." not in parsed.parts


def _holds_workspace(path: Path) -> bool:
    return not os.path.islink(path) and any(WORKSPACE in folders for _, folders, _ in os.walk(path))


def _refuse_if_not_the_apps(environment: Environment, root: Root, path: str, goes_to_backup: bool) -> None:
    """The environment usually lies inside the app's folder, and so do our workspaces."""
    named_place = root.live / path
    protected = (files.real(environment.prefix), files.real(environment.site_packages))
    itself = files.real(named_place.parent) / named_place.name
    for place in (itself, files.real(named_place)):  # a link, and where it leads
        if any(place.is_relative_to(folder) or folder.is_relative_to(place) for folder in protected):
            raise Refused(f"{files.ordinary(named_place)} belongs to the Python environment, or holds it.")
    from_root = itself.relative_to(files.real(root.live))
    if WORKSPACE in map(str.lower, from_root.parts) or (goes_to_backup and _holds_workspace(named_place)):
        raise Refused(f"{files.ordinary(named_place)} belongs to torchkeeper's own folder, or holds one.")


def refuse_unreachable(environment: Environment, root: Root, paths: Iterable[str], go_to_backup: bool = True) -> None:
    """Refuses paths that lead out of the root, or that no rename can reach from its workspace."""
    paths = list(paths)
    live = Path(files.ordinary(root.live))
    what = "environment" if root.name == "env" else "app"
    homes = [files.real(live)]
    if root.name == "env":
        homes.append(files.real(environment.site_packages))
    volume = os.stat(root.workspace.parent).st_dev
    for path in paths:
        if not is_below_root(path):
            raise Refused(f"{path} is not a path inside this {what}.")
    for parent in sorted({(live / path).parent for path in paths}):
        folder = files.real(parent)
        if not any(folder.is_relative_to(home) for home in homes):
            raise Refused(f"{parent} is a link to {folder}, outside this {what}, which is not ours to change.")
        if folder.exists() and folder.stat().st_dev != volume:
            raise Unworkable(
                f"{folder} is on another drive than the rest of {environment.name}, so its files cannot be swapped "
                f"safely. Move the whole {what} to that drive, and link to it instead."
            )
    if root.name != "env":
        for path in paths:
            _refuse_if_not_the_apps(environment, root, path, go_to_backup)
