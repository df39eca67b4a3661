"""Reads a git repository through dulwich, as users of a portable build have no git.

Only objects, refs and the index are used, so no filter, hook or other program that a repository names is ever run.
"""

# dulwich is imported where it is used: that takes a fifth of a quick check, and most checks have no need of it.

import contextlib
import os
import re
from collections.abc import Iterable, Iterator, Mapping
from io import BytesIO
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from torchkeeper.errors import TorchkeeperError, Unworkable
from torchkeeper.system import files
from torchkeeper.wording import one_line

if TYPE_CHECKING:
    from dulwich.repo import Repo

SUBMODULE = 0o160000
GOING_BACK = "torchkeeper: going back"  # in the reflog
UPDATING = "torchkeeper: update"
_NO_COMMIT = "0" * 40
_OF_A_REBASE = re.compile(r"^[^:]*\((pick|continue|finish)\):")
_BACKUP_BRANCH = re.compile(r"refs/heads/backup_(?:branch_)?([\d_-]+)")
_STEPS_OF_AN_UPDATER = 4  # it checks the branch out, pulls, and checks a tag out


class Unreadable(Unworkable):
    """A repository is damaged, or of a kind that dulwich does not read."""


class Head(NamedTuple):
    commit: str
    branch: str | None  # a full ref; None if detached
    made_at: int


class Entry(NamedTuple):
    """A file in a commit or in the index."""

    mode: int
    blob: str


class Step(NamedTuple):
    """A line of the reflog."""

    old: str
    new: str
    message: str


def is_clone(folder: Path) -> bool:
    return os.path.exists(folder / ".git")


def blob_id(content: bytes) -> str:
    from dulwich.objects import Blob

    return Blob.from_string(content).id.decode()


def _entries_of_index(path: Path) -> dict[str, Entry | None]:
    from dulwich.index import Index, IndexEntry

    return {
        os.fsdecode(name): Entry(entry.mode, entry.sha.decode()) if isinstance(entry, IndexEntry) else None
        for name, entry in Index(path).items()
    }


def index_content(path: Path) -> object:
    """What an index file says, less the times that any `git status` writes anew. None if it cannot be read."""
    with contextlib.suppress(Exception):
        return sorted((name, entry and tuple(entry)) for name, entry in _entries_of_index(path).items())
    return None


class Repository:
    def __init__(self, repo: "Repo") -> None:
        self.repo = repo
        self.folder = files.real(Path(repo.controldir()))  # usually .git

    def _object(self, name: str) -> Any:
        return self.repo[name.encode()]

    def has_commit(self, commit: str) -> bool:
        return commit.encode() in self.repo

    def made_at(self, commit: str) -> int:
        return int(self._object(commit).commit_time)

    def head(self) -> Head:
        from dulwich.refs import HEADREF

        names, commit = self.repo.refs.follow(HEADREF)
        if commit is None:
            raise KeyError("it has no commit")
        branch = os.fsdecode(names[-1]) if len(names) > 1 else None
        return Head(commit.decode(), branch, self.made_at(commit.decode()))

    def being_merged(self) -> str | None:
        """The other commit of a merge that has stopped half way."""
        return next(iter(files.read_utf8(self.folder / "MERGE_HEAD").split()), None)

    def branches(self) -> dict[str, str]:
        """Each full ref, and its commit."""
        from dulwich.refs import Ref

        found = self.repo.refs.as_dict(Ref(b"refs/heads"))
        return {f"refs/heads/{os.fsdecode(name)}": commit.decode() for name, commit in found.items()}

    def peeled(self, name: str) -> str:
        """The commit that a tag's object stands for. A commit stands for itself."""
        from dulwich.object_store import peel_sha
        from dulwich.objects import ObjectID

        return peel_sha(self.repo.object_store, ObjectID(name.encode()))[1].id.decode()

    def tree(self, commit: str) -> dict[str, Entry]:
        from dulwich.object_store import iter_tree_contents

        found = iter_tree_contents(self.repo.object_store, self._object(commit).tree)
        return {os.fsdecode(path): Entry(mode, blob.decode()) for path, mode, blob in found}

    def content(self, blob: str) -> bytes:
        return bytes(self._object(blob).data)

    def index(self) -> dict[str, Entry | None]:
        """None stands for a file in conflict."""
        return _entries_of_index(self.folder / "index")

    def index_with(self, changes: Mapping[str, Entry | None]) -> bytes:
        """The index, with these files replaced or taken out. Their times are left empty, so git reads them again."""
        from dulwich.index import Index, IndexChecksumWriter, IndexEntry, write_index_dict
        from dulwich.objects import ObjectID

        entries = dict(Index(self.folder / "index").items())
        for path, entry in changes.items():
            entries.pop(os.fsencode(path), None)
            if entry:
                entries[os.fsencode(path)] = IndexEntry(0, 0, 0, 0, entry.mode, 0, 0, 0, ObjectID(entry.blob.encode()))
        stream = BytesIO()
        writer = IndexChecksumWriter(stream, self.repo.object_format)
        write_index_dict(writer, entries)
        writer.write_checksum()
        return stream.getvalue()

    def reflog(self) -> list[Step]:
        """HEAD's, oldest first."""
        from dulwich.reflog import parse_reflog_line

        steps = []
        for line in files.first_bytes(self.folder / "logs/HEAD", 20_000_000).splitlines():
            with contextlib.suppress(ValueError):
                # git writes no tab where there is no message, as after the portable updater's pull.
                entry = parse_reflog_line(line if b"\t" in line else line + b"\t")
                steps.append(Step(entry.old_sha.decode(), entry.new_sha.decode(), os.fsdecode(entry.message)))
        return steps

    def _backed_up(self) -> Iterable[str]:
        """The commits at which updaters have left a branch, newest first."""
        found = []
        for name, commit in self.branches().items():
            if dated := _BACKUP_BRANCH.fullmatch(name):
                found.append((re.sub(r"\D", "", dated[1]), commit))
        return [commit for _, commit in sorted(found, reverse=True)]

    def before_last_update(self) -> str | None:
        """The commit that was checked out before, if git still has it."""
        present = self.head().commit
        steps = [step for step in self.reflog() if step.old not in (step.new, _NO_COMMIT)]
        if steps and steps[-1].message.startswith((GOING_BACK, "commit")):
            return None  # that was no update
        if steps and _OF_A_REBASE.search(steps[-1].message):
            while len(steps) > 1 and "(start)" not in steps[-1].message:
                steps.pop()
        recent = [step.old for step in reversed(steps[-_STEPS_OF_AN_UPDATER:])]
        backups = [commit for commit in self._backed_up() if commit != present][:1]
        candidates = [commit for commit in backups if commit in recent or not recent] + recent[:1]
        return next((commit for commit in candidates if self.has_commit(commit)), None)

    def branch_to_return_to(self, commit: str) -> str | None:
        """The present one, unless it was a checkout that left the commit."""
        for step in self.reflog()[-1:]:
            if left := re.match(r"checkout: moving from (\S+) to", step.message):
                branch = f"refs/heads/{left[1]}"
                return branch if self.branches().get(branch) == commit else None
        return self.head().branch


@contextlib.contextmanager
def opened(folder: Path, fetched: Path | None = None) -> Iterator[Repository]:
    """Whatever goes wrong in dulwich meanwhile is raised as Unreadable. `fetched` is a folder with more objects."""
    from dulwich.object_store import DiskObjectStore
    from dulwich.repo import Repo

    try:
        with Repo(folder, bare=False) as repo:
            if fetched:
                repo.object_store.alternates.append(DiskObjectStore(fetched))  # in memory only
            yield Repository(repo)
    except TorchkeeperError:
        raise
    except Exception as error:  # a damaged repository raises a dozen kinds
        why = one_line(f"{type(error).__name__}: {error}", 100)
        raise Unreadable(f"The git repository in {folder} cannot be read ({why}).") from error
