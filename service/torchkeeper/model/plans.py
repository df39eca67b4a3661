"""What a change will do to files. A change's journal stores it."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Move:
    """One file or folder, relative to the prefix, that leaves, arrives or both."""

    path: str
    has_old: bool
    has_new: bool


@dataclass(frozen=True)
class Plan:
    summary: str
    details: tuple[str, ...]
    moves: tuple[Move, ...]
    cautions: tuple[str, ...] = ()  # what no offer could foresee, and so must be confirmed
    rule: str | None = None
    basis: str = ""  # of the finding it fixes
    depends_on: tuple[str, ...] = ()  # untouched files that must be the same for an undo to make sense
