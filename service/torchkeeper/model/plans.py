"""What a change will do to files. A change's journal stores it."""

from dataclasses import dataclass

# A folder in which a change can move files: "env" for the prefix, "app" for the app's folder, or for code that is kept
# outside those, a folder's own path.
RootName = str


@dataclass(frozen=True)
class Move:
    """One file or folder, relative to its root, that leaves, arrives or both."""

    path: str
    has_old: bool
    has_new: bool
    root: RootName = "env"
    renamed_to: str | None = None  # what leaves takes this path in the root, and does not go to the backup
    is_set_aside: bool = False  # what leaves is the user's, and goes where nothing is ever deleted
    is_database: bool = False  # the app writes to it by itself, which keeps no change from being taken back


@dataclass(frozen=True)
class Plan:
    summary: str
    details: tuple[str, ...]
    moves: tuple[Move, ...]
    cautions: tuple[str, ...] = ()  # what no offer could foresee, and so must be confirmed
    rule: str | None = None
    basis: str = ""  # of the finding it fixes
    depends_on: tuple[str, ...] = ()  # untouched files in the prefix that must be the same for an undo to make sense

    @property
    def moves_only_code(self) -> bool:
        return all(move.root != "env" for move in self.moves)
