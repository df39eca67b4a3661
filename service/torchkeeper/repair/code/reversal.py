"""Works out the files that take the app or one node back to earlier code, and leave alone what is the user's.

Only what the update touched goes back. What then leaves is set aside, unless it is known to be the update's own.
"""

import os
import posixpath
from collections.abc import Callable, Collection
from dataclasses import dataclass, field
from pathlib import Path

from torchkeeper.errors import Unworkable
from torchkeeper.model import SavedCode, SavedFolder
from torchkeeper.observe.code import git, listing
from torchkeeper.observe.code.git import Entry, Repository
from torchkeeper.observe.code.places import Place
from torchkeeper.observe.packages.distributions import is_bytecode
from torchkeeper.repair.code import file_changes, git_state, store
from torchkeeper.repair.code.file_changes import File, FileChanges
from torchkeeper.repair.code.store import Manifest, SavedFile, Store
from torchkeeper.repair.transaction.moves import with_parents
from torchkeeper.system import files
from torchkeeper.wording import one_line

_LFS_POINTER = b"version https://git-lfs."
_DAMAGED = "the restore point's copy of its code is damaged"


@dataclass
class Reversal:
    code: list[FileChanges] = field(default_factory=list)  # for its folder, and for each submodule
    git: list[FileChanges] = field(default_factory=list)
    has_own_commits: bool = False

    def __bool__(self) -> bool:
        return bool(self.git) or any(changes.arriving or changes.leaving for changes in self.code)


def _saved_file(copies: Store, saved: SavedFile | None) -> File | None:
    content = copies.get(saved.content) if saved else None
    return File(content, saved.mode, saved.changed_ns) if saved and content is not None else None


def _differing(folder: Path, manifest: Manifest, paths: Collection[str]) -> set[str]:
    found = set()
    for path in paths:
        present = file_changes.read(folder / path)
        if manifest[path].content not in (None, present and store.name_of(present.content)):
            found.add(path)
    return found


def _edited_source(folder: Path, manifest: Manifest) -> set[str]:
    return _differing(folder, manifest, list(filter(listing.is_source, manifest)))


def _is_below(path: str, places: Collection[str]) -> bool:
    return path.partition("/")[0] in places


def _within_reach(folder: Path, paths: set[str]) -> set[str]:
    """Less the sample files in a folder that the user has replaced with a link."""
    for path in paths:
        if not listing.is_safe(path):
            raise Unworkable(f"it lists a file that would lie outside its folder, {one_line(path, 80)}")
    linked = listing.behind_links(folder, paths)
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
        if _is_below(folder, not_code) or not changes.leaving.isdisjoint(with_parents([folder])):
            continue
        if all(path in going or is_bytecode(path) for path, _ in files.walk_files(top / folder, f"{folder}/")):
            changes.leaving.difference_update([path for path in changes.leaving if path.startswith(f"{folder}/")])
            changes.leaving.add(folder)


def _changes(
    folder: Path, place: Place, wanted: dict[str, File | None], is_the_updates: Callable[[str], bool]
) -> FileChanges:
    """`wanted` has each path that is to change, with None if it is to go."""
    changes = FileChanges(folder, file_changes.home_of(place))
    top = files.extended(folder)
    for path, file in wanted.items():
        present = file_changes.read(top / path)
        if (
            file
            and present
            and (file.content, file.mode & 0o100, file.changed_ns) == (present.content, present.mode & 0o100, 0)
        ):
            continue
        is_there = os.path.lexists(top / path) and (present is not None or not os.path.isdir(top / path))
        if is_there and not is_the_updates(path):
            if _is_below(path, place.not_code):
                continue
            changes.set_aside.add(path)
        if file:
            changes.arriving[path] = file
        elif is_there:
            changes.leaving.add(path)
    _take_emptied_folders(changes, place.not_code)
    for path in with_parents(changes.arriving) - changes.leaving:
        is_folder = os.path.isdir(top / path) and not os.path.islink(top / path)
        if path in changes.arriving and is_folder:
            raise Unworkable(f"the folder {one_line(path, 80)} is in the way, and may hold files of yours")
        if path not in changes.arriving and os.path.lexists(top / path) and not is_folder:
            changes.set_aside.add(path)  # a file in the place of a folder
    return changes


class _Clone:
    def __init__(self, copies: Store, repository: Repository, place: Place, saved: SavedFolder) -> None:
        assert saved.commit
        self._copies = copies
        self._repository = repository
        self._place = place
        self._folder = place.path / saved.below
        self._manifest = copies.manifest(saved.manifest) or {}
        self._now = repository.tree(repository.head().commit)
        self._then = repository.tree(saved.commit)
        index = repository.index()
        touched = {path for path, _ in self._then.items() ^ self._now.items()}
        touched |= {path for path, entry in index.items() if entry is None}
        self._merged = index if git_state.is_merging(repository) else {}
        if self._merged:
            touched |= {path for path, _ in index.items() ^ self._now.items()}
        self.index_changes = {path: self._then.get(path) for path in touched}

    def _is_as_git_has_it(self, path: str) -> bool:
        present = file_changes.read(files.extended(self._folder) / path)
        if present is None:
            return False
        known = {entry.blob for entry in (self._now.get(path), self._merged.get(path)) if entry}
        return any(git.blob_id(each) in known for each in (present.content, present.content.replace(b"\r\n", b"\n")))

    def _from_git(self, path: str, entry: Entry) -> File:
        content = self._repository.content(entry.blob)
        if content.startswith(_LFS_POINTER):
            raise Unworkable(f"its earlier {one_line(path, 80)} is kept by Git LFS, and would have to be downloaded")
        present = file_changes.read(files.extended(self._folder) / path)
        has_had_ends_changed = present and path in self._now and git.blob_id(present.content) != self._now[path].blob
        if has_had_ends_changed and self._is_as_git_has_it(path) and b"\r" not in content:
            content = content.replace(b"\n", b"\r\n")
        return File(content, entry.mode)

    def _earlier(self, path: str) -> File | None:
        entry = self._then.get(path)
        if entry is None:
            return None
        # A saved file can hold the user's settings of that day, and those never go back.
        saved = None if _is_below(path, self._place.not_code) else _saved_file(self._copies, self._manifest.get(path))
        return saved or self._from_git(path, entry)

    def changes(self, with_edits: bool) -> FileChanges:
        modules = {
            path for tree in (self._then, self._now) for path, entry in tree.items() if entry.mode == git.SUBMODULE
        }
        paths = self.index_changes.keys() - modules
        if with_edits:
            edited = _edited_source(files.extended(self._folder), self._manifest) & self._then.keys()
            paths |= {path for path in edited if not _is_below(path, self._place.not_code)}
        wanted = {path: self._earlier(path) for path in _within_reach(self._folder, paths)}
        return _changes(self._folder, self._place, wanted, self._is_as_git_has_it)


def _of_clone(copies: Store, place: Place, earlier: SavedCode, with_edits: bool) -> Reversal:
    reversal = Reversal()
    for saved in earlier.folders:
        if not git.is_clone(place.path / saved.below) or listing.behind_links(
            place.path, [f"{saved.below}/.git".lstrip("/")]
        ):
            raise Unworkable(f"its submodule {one_line(saved.below, 80)} is no longer there")
        with git.opened(place.path / saved.below) as repository:
            git_state.refuse_if_unsafe(repository, place.path, saved)
            assert saved.commit
            clone = _Clone(copies, repository, place, saved)
            reversal.code.append(clone.changes(with_edits))
            if clone.index_changes or repository.head().commit != saved.commit:
                home = file_changes.home_of(place)
                reversal.git.append(git_state.going_back(repository, home, saved, clone.index_changes))
                reversal.has_own_commits |= git_state.has_own_commits(repository, saved.commit)
    return reversal


def whole_manifest(copies: Store, earlier: SavedCode) -> Manifest:
    """With the files of its submodules."""
    found: Manifest = {}
    for saved in earlier.folders:
        manifest = copies.manifest(saved.manifest)
        if manifest is None:
            raise Unworkable(_DAMAGED)
        found |= {posixpath.join(saved.below, path): file for path, file in manifest.items() if file.content}
    return found


def saved_files(copies: Store, manifest: Manifest, paths: Collection[str]) -> dict[str, File]:
    found = {}
    for path in paths:
        file = _saved_file(copies, manifest[path])
        if file is None or not listing.is_safe(path):
            raise Unworkable(_DAMAGED)
        found[path] = file
    return found


def _without_git(copies: Store, place: Place, earlier: SavedCode, only_edits: bool) -> Reversal:
    top = files.extended(place.folder)
    manifest = whole_manifest(copies, earlier)
    listed = set(listing.without_git(place))
    unpacked = files.signature(top / listing.TRACKING) if listing.kind_of(place) == "registry" else None

    def is_the_updates(path: str) -> bool:
        """A node manager writes its list last. Of other folders nothing is known."""
        found = files.signature(top / path)
        return bool(unpacked and found and path in listed and found[1] <= unpacked[1])

    if only_edits:
        differing, added = _edited_source(top, manifest), set()
    else:
        held = {
            posixpath.join(each.below, path)
            for each in earlier.folders
            for path in copies.manifest(each.manifest) or ()
        }
        differing, added = _differing(top, manifest, manifest), listed - held
        if earlier.version.kind == "folder":  # its other files were there too, and are not held
            added = {path for path in added if listing.is_source(path) or path == listing.TRACKING}
        if unpacked and listing.TRACKING in manifest:
            differing.add(listing.TRACKING)  # for its time
    paths = _within_reach(place.folder, differing | added)
    # Whether the update touched a file that was edited since cannot be told. Wildcards and settings stay.
    paths = {
        path for path in paths if listing.is_source(path) or is_the_updates(path) or not os.path.lexists(top / path)
    }
    wanted = {**dict.fromkeys(paths & added), **saved_files(copies, manifest, paths & differing)}
    return Reversal([_changes(place.folder, place, wanted, is_the_updates)])


def reversal_of(copies: Store, place: Place, earlier: SavedCode, was_updated: bool) -> Reversal:
    """For a part that was not updated, it takes back the edits to its source. Raises Unworkable with the reason."""
    if listing.kind_of(place) != "git":
        return _without_git(copies, place, earlier, only_edits=not was_updated)
    if earlier.version.kind != "git":
        raise Unworkable("it has been replaced by a git clone. Its manager can switch versions")
    return _of_clone(copies, place, earlier, with_edits=not was_updated)
