"""What a change will do to files. A change's journal stores it."""

from dataclasses import dataclass
from typing import Literal

# The folders in which a change can move files: the environment's prefix, and the app's folder.
RootName = Literal["env", "app"]


@dataclass(frozen=True)
class Move:
    """One file or folder, relative to its root, that leaves, arrives or both."""

    path: str
    has_old: bool
    has_new: bool
    root: RootName = "env"


@dataclass(frozen=True)
class Plan:
    summary: str
    details: tuple[str, ...]
    moves: tuple[Move, ...]
    cautions: tuple[str, ...] = ()  # what no offer could foresee, and so must be confirmed
    rule: str | None = None
    basis: str = ""  # of the finding it fixes
    depends_on: tuple[str, ...] = ()  # untouched files in the prefix that must be the same for an undo to make sense
