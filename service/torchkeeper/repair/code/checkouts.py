"""The files that give the app or one node other code: what `clones` and `unpacked` have in common.

Only what differs between the two versions moves. What then leaves is set aside, unless it is known to be code.
"""

import os
import posixpath
import stat
from collections.abc import Callable, Collection
from dataclasses import dataclass, field
from pathlib import Path

from torchkeeper.errors import Unworkable
from torchkeeper.observe.code import code_files
from torchkeeper.observe.code.places import Place
from torchkeeper.observe.packages.distributions import is_bytecode
from torchkeeper.repair.code import file_changes, store
from torchkeeper.repair.code.file_changes import File, FileChanges
from torchkeeper.repair.code.store import Manifest, SavedFile, Store
from torchkeeper.repair.transaction.moves import with_parents
from torchkeeper.system import files
from torchkeeper.wording import one_line


@dataclass
class Checkout:
    code: list[FileChanges] = field(default_factory=list)  # for its folder, and for each submodule
    git: list[FileChanges] = field(default_factory=list)
    cautions: list[str] = field(default_factory=list)

    def __bool__(self) -> bool:
        return bool(self.git) or any(changes.arriving or changes.leaving for changes in self.code)


def saved_file(copies: Store, saved: SavedFile | None) -> File | None:
    content = copies.get(saved.content) if saved else None
    return File(content, saved.mode, saved.changed_ns) if saved and content is not None else None


def differing(folder: Path, manifest: Manifest, paths: Collection[str]) -> set[str]:
    found = set()
    for path in paths:
        present = file_changes.read(folder / path)
        if manifest[path].content not in (None, present and store.name_of(present.content)):
            found.add(path)
    return found


def edited_source(folder: Path, manifest: Manifest) -> set[str]:
    return differing(folder, manifest, list(filter(code_files.is_source, manifest)))


def is_below(path: str, places: Collection[str]) -> bool:
    return path.partition("/")[0] in places


def within_reach(folder: Path, paths: set[str]) -> set[str]:
    """Less the sample files in a folder that the user has replaced with a link."""
    for path in paths:
        if not code_files.is_safe(path):
            raise Unworkable(f"it lists a file that would lie outside its folder, {one_line(path, 80)}")
    linked = code_files.behind_links(folder, paths)
    if code := sorted(path for path in linked if path.endswith(".py")):
        raise Unworkable(f"{one_line(code[0], 80)} lies behind a link, in a folder that is not ours to change")
    if len(set(map(os.path.normcase, paths))) < len(paths):
        raise Unworkable("the update changed only the case of a file's name, which Windows cannot tell apart")
    return paths - linked


def _take_emptied_folders(changes: FileChanges, not_code: Collection[str]) -> None:
    """An empty folder would pass for a package. One that holds anything else stays."""
    top = files.extended(changes.folder)
    going = changes.leaving - changes.set_aside
    needed = with_parents(map(posixpath.dirname, changes.arriving))
    for folder in sorted(with_parents(map(posixpath.dirname, going)) - needed):
        if is_below(folder, not_code) or not changes.leaving.isdisjoint(with_parents([folder])):
            continue
        if all(path in going or is_bytecode(path) for path, _ in files.walk_files(top / folder, f"{folder}/")):
            changes.leaving.difference_update([path for path in changes.leaving if path.startswith(f"{folder}/")])
            changes.leaving.add(folder)


def _is_there_already(file: File, present: File | None) -> bool:
    if present is None or file.changed_ns:  # then its time has to go back too
        return False
    return file.content == present.content and file.mode & stat.S_IXUSR == present.mode & stat.S_IXUSR


def _is_folder(path: Path) -> bool:
    return os.path.isdir(path) and not os.path.islink(path)


def changes_for(
    folder: Path, place: Place, wanted: dict[str, File | None], is_the_updates: Callable[[str], bool]
) -> FileChanges:
    """`wanted` has each path that is to change, with None if it is to go."""
    changes = FileChanges(folder, file_changes.home_of(place))
    top = files.extended(folder)
    for path, file in wanted.items():
        if file and _is_there_already(file, file_changes.read(top / path)):
            continue
        is_there = os.path.lexists(top / path) and not _is_folder(top / path)
        if is_there and not is_the_updates(path):
            if is_below(path, place.not_code):
                continue
            changes.set_aside.add(path)
        if file:
            changes.arriving[path] = file
        elif is_there:
            changes.leaving.add(path)
    _take_emptied_folders(changes, place.not_code)
    for path in with_parents(changes.arriving) - changes.leaving:
        if path in changes.arriving and _is_folder(top / path):
            raise Unworkable(f"the folder {one_line(path, 80)} is in the way, and may hold files of yours")
        if path not in changes.arriving and os.path.lexists(top / path) and not _is_folder(top / path):
            changes.set_aside.add(path)  # a file in the place of a folder
    return changes
