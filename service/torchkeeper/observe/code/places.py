"""Where the code of the app and of each node lies, whether the node is on or off."""

import os
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from torchkeeper.knowledge.apps import profile_of
from torchkeeper.knowledge.apps.profile import Code, Nodes
from torchkeeper.model import Environment, Launch, OfPart
from torchkeeper.observe.apps import app_parts
from torchkeeper.observe.apps.app_folders import AppFolders
from torchkeeper.observe.apps.app_parts import OFF_ENDING
from torchkeeper.system import files


@dataclass(frozen=True)
class Place(OfPart):
    path: Path  # a folder, or the one file of a node
    path_when_on: Path
    is_on: bool = True
    not_code: tuple[str, ...] = ()  # as in the app's profile

    @property
    def is_file(self) -> bool:
        return self.path_when_on.suffix == ".py" and not os.path.isdir(self.path)

    @property
    def folder(self) -> Path:
        """The one that its files are in."""
        return self.path.parent if self.is_file else self.path


def _entries(folder: Path) -> list[Path]:
    names = sorted(entry.name for entry in files.entries(folder))
    return [folder / name for name in names if not name.startswith(".") and name != "__pycache__"]


def copy_number(path: Path) -> int:
    """Where NAME.disabled is taken, the next that is switched off becomes NAME@2.disabled."""
    number = path.name.removesuffix(OFF_ENDING).rpartition("@")[2]
    return int(number) if "@" in path.name and number.isdecimal() else 1


def _in_folder(folder: Path, code: Code, switched_off: set[str]) -> Iterator[tuple[Path, Path, bool]]:
    """Each entry, its path when it is on, and whether it is. Of several copies, the one last switched off is first."""
    entries = _entries(folder)
    if code.settings:
        yield from ((path, path, path.name not in switched_off) for path in entries)
        return
    off = [path for path in entries if path.name.endswith(OFF_ENDING)]
    yield from ((path, path, True) for path in entries if not path.name.endswith(OFF_ENDING))
    # ComfyUI-Manager keeps them in a folder of that name, as NAME@VERSION.
    for path in (*sorted(off, key=copy_number, reverse=True), *_entries(folder / OFF_ENDING)):
        yield path, folder / (path.name.removesuffix(OFF_ENDING).partition("@")[0] or path.name), False


def _nodes(code: Code, group: Nodes, folders: AppFolders) -> Iterator[Place]:
    switched_off, _ = app_parts.switched_off(code, folders.settings)
    found = [entry for folder in folders.of_nodes[group] for entry in _in_folder(folder, code, switched_off)]
    taken = set()
    for path, when_on, is_on in sorted(found, key=lambda entry: not entry[2]):
        if os.path.isdir(path):
            name = when_on.name
        elif group.files and when_on.match(group.files) and os.path.isfile(path) and path.name not in code.own_nodes:
            name = when_on.stem
        else:
            continue
        if name.lower() in taken:
            name = path.name if path.name != when_on.name else f"{name} in {path.parent}"
        taken.add(name.lower())
        yield Place(f"node:{name}", path, when_on, is_on)


def places(environment: Environment, launch: Launch) -> list[Place]:
    """The app's first. Options that keep nodes from loading make no difference here."""
    located = app_parts.code_of(environment)
    if located is None:
        return []
    code, root = located
    found = []
    if os.path.isfile(root / code.entry):
        found.append(Place(f"app:{profile_of(environment.app).name}", root, root, not_code=code.not_code))
    folders = AppFolders(code, root, environment, launch)
    for group in code.nodes:
        if not group.is_built_in:
            found += _nodes(code, group, folders)
    return found
