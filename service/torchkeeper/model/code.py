"""The code of the app and of its nodes."""

from dataclasses import dataclass, field
from typing import Literal

# git: a clone. registry: a zip that a node manager unpacked and listed. folder, file: put there by hand.
CodeKind = Literal["git", "registry", "folder", "file"]


@dataclass(frozen=True)
class OfPart:
    """Something about the app or about one node."""

    part: str  # its id

    @property
    def name(self) -> str:
        return self.part.partition(":")[2]

    @property
    def is_app(self) -> bool:
        return self.part.startswith("app:")


@dataclass(frozen=True)
class CodeVersion(OfPart):
    """Which code the app or a node has."""

    kind: CodeKind
    version: str | None = None  # as the code states it
    commit: str | None = None  # None also for a repository that cannot be read
    content: str = ""  # a hash that an update changes; for a clone, of its submodules' commits
    has_conflicts: bool = False  # a merge has stopped half way
    is_on: bool = True
    made_at: int = field(default=0, compare=False)  # the commit's time, in seconds
    stamp: str = field(default="", compare=False)  # the rest need not be read again while this stays

    @property
    def key(self) -> str:
        """Managers change the case of a folder's name when they switch it off and on."""
        return self.part.lower()

    def is_same_code(self, other: "CodeVersion") -> bool:
        return (self.commit, self.content, self.has_conflicts) == (other.commit, other.content, other.has_conflicts)


@dataclass(frozen=True)
class SavedFolder:
    """The app's or a node's folder, or a submodule in it, as it was."""

    below: str = ""  # a submodule's path
    commit: str | None = None
    branch: str | None = None  # as a full ref; None if HEAD was detached
    manifest: str | None = None  # names the list of its files in the store; None if only git has them


@dataclass(frozen=True)
class SavedCode:
    """The app or one node, as it was."""

    version: CodeVersion
    path: str  # from the app's folder, if it lies in that
    folders: tuple[SavedFolder, ...] = ()  # none for a node that was off
    database: str | None = None  # the revision of the app's database


# unsure: not fully tried. untried: not tried at all, or not since something changed.
NodeState = Literal["loads", "fails", "unsure", "untried", "off"]


@dataclass(frozen=True)
class Node:
    """A node or extension, for a list."""

    name: str
    kind: CodeKind
    version: str | None
    commit: str | None
    state: NodeState
