"""Takes a git clone to another commit. The two commits tell which files differ, and which of those were edited."""

import hashlib
import re
from dataclasses import replace

from torchkeeper.errors import Unworkable
from torchkeeper.model import SavedCode, SavedFolder
from torchkeeper.observe.code import code_files, git
from torchkeeper.observe.code.git import Entry, Repository
from torchkeeper.observe.code.places import Place
from torchkeeper.repair.code import checkouts, file_changes, git_state
from torchkeeper.repair.code.checkouts import Checkout
from torchkeeper.repair.code.file_changes import File, FileChanges
from torchkeeper.repair.code.store import Store
from torchkeeper.system import files
from torchkeeper.wording import listing, one_line

_LFS_POINTER = b"version https://git-lfs."
_EXAMPLE = re.compile(
    r"(?i)(^|/)(examples?|example_workflows|docs?)/.*\.(mp4|webm|mov|gif|png|jpe?g|webp|wav|mp3|flac)$"
)


def _has_content_of(file: File | None, entry: Entry | None) -> bool:
    """With either kind of line ends."""
    if file is None or entry is None:
        return False
    return any(git.blob_id(each) == entry.blob for each in (file.content, file.content.replace(b"\r\n", b"\n")))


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
        index, merging = repository.index(), repository.being_merged()
        self._theirs = repository.tree(merging) if merging else {}
        touched = {path for path, _ in self._then.items() ^ self._now.items()}
        touched |= {path for path, entry in index.items() if entry is None}
        if merging:
            touched |= {path for path, _ in index.items() ^ self._now.items()}
        self.index_changes = {path: self._then.get(path) for path in touched}
        self.earlier_edits: set[str] = set()  # the files that come back as the user had edited them

    def _present(self, path: str) -> File | None:
        return file_changes.read(files.extended(self._folder) / path)

    def _is_as_git_has_it(self, path: str) -> bool:
        present = self._present(path)
        if any(_has_content_of(present, tree.get(path)) for tree in (self._now, self._theirs)):
            return True
        if not (present and path in self._now and _EXAMPLE.search(path)):
            return False
        pointer = self._repository.content(self._now[path].blob)
        return pointer.startswith(_LFS_POINTER) and hashlib.sha256(present.content).hexdigest().encode() in pointer

    def _from_git(self, path: str, entry: Entry) -> File:
        content = self._repository.content(entry.blob)
        # An example's picture or film stays a pointer, as it does in any clone made without Git LFS.
        if content.startswith(_LFS_POINTER) and not _EXAMPLE.search(path):
            raise Unworkable(f"{one_line(path, 80)} is kept by Git LFS, which torchkeeper does not download from")
        present, now = self._present(path), self._now.get(path)
        gets_crlf = present and now and _has_content_of(present, now) and git.blob_id(present.content) != now.blob
        if gets_crlf and b"\r" not in content:
            content = content.replace(b"\n", b"\r\n")
        return File(content, entry.mode)

    def _earlier(self, path: str) -> File | None:
        entry = self._then.get(path)
        if entry is None:
            return None
        saved = checkouts.saved_file(self._copies, self._manifest.get(path))
        if saved is None or _has_content_of(saved, entry):
            return saved or self._from_git(path, entry)
        if self._repository.content(entry.blob).startswith(_LFS_POINTER):
            return saved
        # It was edited then. A patch may be what made it work; the settings of that day never go back.
        if code_files.is_source(path) and not checkouts.is_below(path, self._place.not_code):
            self.earlier_edits.add(path)
            return saved
        return self._from_git(path, entry)

    def changes(self, with_edits: bool) -> FileChanges:
        paths = set(self.index_changes)
        for tree in (self._then, self._now):
            paths -= {path for path, entry in tree.items() if entry.mode == git.SUBMODULE}
        if with_edits:
            edited = checkouts.edited_source(files.extended(self._folder), self._manifest) & self._then.keys()
            paths |= {path for path in edited if not checkouts.is_below(path, self._place.not_code)}
        wanted = {path: self._earlier(path) for path in checkouts.within_reach(self._folder, paths)}
        return checkouts.changes_for(self._folder, self._place, wanted, self._is_as_git_has_it)


def _add(
    found: Checkout, copies: Store, repository: Repository, place: Place, saved: SavedFolder, with_edits: bool
) -> None:
    git_state.refuse_if_unsafe(repository, place.path, saved)
    assert saved.commit
    name, head = one_line(place.name, 80), repository.head()
    if saved.branch and saved.branch not in repository.branches():  # it was renamed, and only the new one can pull
        saved = replace(saved, branch=head.branch or saved.branch)
    clone = _Clone(copies, repository, place, saved)
    changes = clone.changes(with_edits)
    found.code.append(changes)
    if edits := sorted(one_line(path, 80) for path in clone.earlier_edits & changes.arriving.keys()):
        found.cautions.append(
            f"Files of {name} come back as you had edited them, which can stop a git pull: {listing(edits)}"
        )
    if clone.index_changes or head.commit != saved.commit:
        home = file_changes.home_of(place)
        found.git.append(git_state.moving_to(repository, home, saved, clone.index_changes, git.GOING_BACK))
        if git_state.has_own_commits(repository, str(saved.commit)):
            found.cautions.append(
                f"Your own commits in {name} leave its branch. git keeps them under {git_state.KEPT_REFS}"
            )


def reversal_of(copies: Store, place: Place, earlier: SavedCode, with_edits: bool) -> Checkout:
    if earlier.version.kind != "git":
        raise Unworkable("it has been replaced by a git clone. Its manager can switch versions")
    found = Checkout()
    for saved in earlier.folders:
        folder = place.path / saved.below
        if saved.below and not code_files.is_checked_out(place.path, saved.below):
            raise Unworkable(f"its submodule {one_line(saved.below, 80)} is no longer there")
        with git.opened(folder) as repository:
            _add(found, copies, repository, place, saved, with_edits)
    return found


def update_of(copies: Store, repository: Repository, place: Place, commit: str) -> Checkout:
    """As a pull would make it, and like a pull it refuses to touch an edit."""
    head, index = repository.head(), repository.index()
    if repository.being_merged() or None in index.values():
        raise Unworkable("a merge has stopped half way there")
    target = SavedFolder("", commit, head.branch)
    git_state.refuse_if_unsafe(repository, place.path, target)
    clone = _Clone(copies, repository, place, target)
    for path, entry in clone.index_changes.items():
        if any(each and each.mode == git.SUBMODULE for each in (entry, index.get(path))):
            raise Unworkable(f"the update changes its submodule {one_line(path, 80)}, which is a job for its manager")
    changes, now = clone.changes(with_edits=False), repository.tree(head.commit)
    staged = {path for path in clone.index_changes if index.get(path) not in (None, now.get(path))}
    if edited := sorted(one_line(path, 80) for path in changes.set_aside | staged):
        raise Unworkable(f"the update would overwrite {listing(edited)}, which you or the app have edited or added")
    home = file_changes.home_of(place)
    return Checkout([changes], [git_state.moving_to(repository, home, target, clone.index_changes, git.UPDATING)])
