"""The files in .git that make git agree with code that has moved: HEAD, the branch, the index and the reflog."""

import os
import time
from collections.abc import Mapping
from pathlib import Path

from torchkeeper.errors import Unworkable
from torchkeeper.model import SavedFolder
from torchkeeper.observe.code import code_files
from torchkeeper.observe.code.git import Entry, Repository
from torchkeeper.repair.code import file_changes
from torchkeeper.repair.code.file_changes import File, FileChanges
from torchkeeper.system import files

KEPT_REFS = "refs/torchkeeper"
_OF_A_MERGE = ("MERGE_HEAD", "MERGE_MSG", "MERGE_MODE", "MERGE_RR", "AUTO_MERGE")
_UNFINISHED = "git is half way through a {0} there. Finish it, or run `git {0} --abort`"
_OBSTACLES = {  # by the name of a file in .git
    "index.lock": "git is at work there, or has left .git/index.lock behind",
    "rebase-*": _UNFINISHED.format("rebase"),
    "CHERRY_PICK_HEAD": _UNFINISHED.format("cherry-pick"),
    "REVERT_HEAD": _UNFINISHED.format("revert"),
    "MERGE_AUTOSTASH": _UNFINISHED.format("merge"),  # that file is all that leads to the user's edits
    "reftable": "its repository keeps its branches in a format that torchkeeper does not write",
    "sharedindex.*": "its repository has a split index, which torchkeeper does not write",
}


def refuse_if_unsafe(repository: Repository, top: Path, saved: SavedFolder) -> None:
    """`top` is the folder of the app or node, which a submodule lies in."""
    if not repository.folder.is_relative_to(files.real(top)) or (repository.folder / "commondir").exists():
        raise Unworkable(f"its git repository is kept elsewhere, in {repository.folder}")
    for pattern, obstacle in _OBSTACLES.items():
        if any(repository.folder.glob(pattern)):
            raise Unworkable(obstacle)
    if len(repository.head().commit) != 40:
        raise Unworkable("its repository uses SHA-256, which torchkeeper does not write")
    if not (saved.commit and repository.has_commit(saved.commit)):
        raise Unworkable("its git repository does not have the earlier commit, as after a fresh clone")
    if saved.branch and not (saved.branch.startswith("refs/") and code_files.is_safe(saved.branch)):
        raise Unworkable("its branch has a name that cannot be a file's")


def _line(text: str) -> File:
    return File(os.fsencode(f"{text}\n"))


def moving_to(
    repository: Repository, home: Path, saved: SavedFolder, index_changes: Mapping[str, Entry | None], why: str
) -> FileChanges:
    """`why` is for the reflog."""
    assert saved.commit
    head = repository.head()
    changes = FileChanges(repository.folder, home)
    changes.arriving["index"] = File(repository.index_with(index_changes))
    changes.leaving.update(_OF_A_MERGE)
    left = {"HEAD": head.commit}  # the commit that each ref moves away from
    if saved.branch:
        left[saved.branch] = repository.branches().get(saved.branch, saved.commit)
        changes.arriving[saved.branch] = _line(saved.commit)
    if saved.branch is None or saved.branch != head.branch:
        changes.arriving["HEAD"] = _line(f"ref: {saved.branch}" if saved.branch else saved.commit)
    for ref, commit in left.items():
        if commit == saved.commit:
            continue
        # So that git never clears it away: undo needs it, and it may be the user's own.
        if not (repository.folder / KEPT_REFS / commit).exists():
            changes.arriving[f"{KEPT_REFS}/{commit}"] = _line(commit)
        if log := file_changes.read(repository.folder / "logs" / ref):
            step = f"{commit} {saved.commit} torchkeeper <> {int(time.time())} +0000\t{why}\n"
            changes.arriving[f"logs/{ref}"] = log._replace(content=log.content + step.encode())
    return changes


def has_own_commits(repository: Repository, since: str) -> bool:
    """Whether the user has committed since that commit was last checked out."""
    for step in reversed(repository.reflog()):
        if step.new == since:
            break
        if step.message.startswith("commit"):
            return True
    return False
