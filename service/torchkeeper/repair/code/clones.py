"""Takes a git clone back. Its two commits tell which files the update touched, and which of those were edited since."""

from dataclasses import replace

from torchkeeper.errors import Unworkable
from torchkeeper.model import SavedCode, SavedFolder
from torchkeeper.observe.code import code_files, git
from torchkeeper.observe.code.git import Entry, Repository
from torchkeeper.observe.code.places import Place
from torchkeeper.repair.code import file_changes, git_state, reversal
from torchkeeper.repair.code.file_changes import File, FileChanges
from torchkeeper.repair.code.reversal import Reversal
from torchkeeper.repair.code.store import Store
from torchkeeper.system import files
from torchkeeper.wording import listing, one_line

_LFS_POINTER = b"version https://git-lfs."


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
        return any(_has_content_of(present, tree.get(path)) for tree in (self._now, self._theirs))

    def _from_git(self, path: str, entry: Entry) -> File:
        content = self._repository.content(entry.blob)
        if content.startswith(_LFS_POINTER):
            raise Unworkable(f"its earlier {one_line(path, 80)} is kept by Git LFS, and would have to be downloaded")
        present, now = self._present(path), self._now.get(path)
        gets_crlf = present and now and _has_content_of(present, now) and git.blob_id(present.content) != now.blob
        if gets_crlf and b"\r" not in content:
            content = content.replace(b"\n", b"\r\n")
        return File(content, entry.mode)

    def _earlier(self, path: str) -> File | None:
        entry = self._then.get(path)
        if entry is None:
            return None
        saved = reversal.saved_file(self._copies, self._manifest.get(path))
        if saved is None or _has_content_of(saved, entry):
            return saved or self._from_git(path, entry)
        if self._repository.content(entry.blob).startswith(_LFS_POINTER):
            return saved
        # It was edited then. A patch may be what made it work; the settings of that day never go back.
        if code_files.is_source(path) and not reversal.is_below(path, self._place.not_code):
            self.earlier_edits.add(path)
            return saved
        return self._from_git(path, entry)

    def changes(self, with_edits: bool) -> FileChanges:
        paths = set(self.index_changes)
        for tree in (self._then, self._now):
            paths -= {path for path, entry in tree.items() if entry.mode == git.SUBMODULE}
        if with_edits:
            edited = reversal.edited_source(files.extended(self._folder), self._manifest) & self._then.keys()
            paths |= {path for path in edited if not reversal.is_below(path, self._place.not_code)}
        wanted = {path: self._earlier(path) for path in reversal.within_reach(self._folder, paths)}
        return reversal.changes_for(self._folder, self._place, wanted, self._is_as_git_has_it)


def _add(
    found: Reversal, copies: Store, repository: Repository, place: Place, saved: SavedFolder, with_edits: bool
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
        found.git.append(git_state.going_back(repository, file_changes.home_of(place), saved, clone.index_changes))
        if git_state.has_own_commits(repository, str(saved.commit)):
            found.cautions.append(
                f"Your own commits in {name} leave its branch. git keeps them under {git_state.KEPT_REFS}"
            )


def reversal_of(copies: Store, place: Place, earlier: SavedCode, with_edits: bool) -> Reversal:
    if earlier.version.kind != "git":
        raise Unworkable("it has been replaced by a git clone. Its manager can switch versions")
    found = Reversal()
    for saved in earlier.folders:
        folder = place.path / saved.below
        if saved.below and not code_files.is_checked_out(place.path, saved.below):
            raise Unworkable(f"its submodule {one_line(saved.below, 80)} is no longer there")
        with git.opened(folder) as repository:
            _add(found, copies, repository, place, saved, with_edits)
    return found
