"""The renames of a change, forward and back.

Both look at where the files are, not at a count of steps done, so either can be run again after a crash. Packages'
records leave first and arrive last: whatever an installer finds listed after a crash is whole.
"""

import errno
import os
import re
import secrets
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Literal

from torchkeeper.model import Move, RootName
from torchkeeper.observe.code.database import SIDE_ENDINGS
from torchkeeper.observe.packages import distributions
from torchkeeper.repair.transaction import signatures
from torchkeeper.repair.transaction.journal import Entry, Journal, renames_around
from torchkeeper.repair.transaction.roots import Side
from torchkeeper.system import writing

_RECORD = re.compile(r"(?:^|/)([^/-]+-[^/]*\.(?:dist|egg)-info)(?:/|$)")


@dataclass(frozen=True)
class Swap:
    """One move, with its entry in the journal and the three places where its files can be."""

    move: Move
    entry: Entry
    side: Side
    within: "Swap | None" = None  # the rename of a folder in which it lies

    @cached_property
    def _named(self) -> Path:
        return self.side.root.live / self.move.path

    @property
    def live(self) -> Path:
        if self.within and self.within.has_left():
            return self.within.old / self._named.relative_to(self.within.live)
        return self._named

    @cached_property
    def new(self) -> Path:
        return self.side.new / self.move.path

    @cached_property
    def old(self) -> Path:
        if self.move.renamed_to:
            return self.side.root.live / self.move.renamed_to
        return (self.side.set_aside if self.move.is_set_aside else self.side.old) / self.move.path

    @cached_property
    def record_folder(self) -> str | None:
        """The name of the package's metadata folder, if that is what moves."""
        found = _RECORD.search(self.move.path)
        return found[1] if found and self.move.root == "env" else None

    @property
    def package(self) -> str | None:
        """The package whose record this is."""
        return distributions.canonical(self.record_folder.partition("-")[0]) if self.record_folder else None

    def has_left(self) -> bool:
        return self.move.has_old and os.path.lexists(self.old)

    def has_arrived(self) -> bool:
        has_room = not self.move.has_old or self.has_left()
        return self.move.has_new and has_room and not os.path.lexists(self.new)

    def has_begun(self) -> bool:
        return self.has_left() or self.has_arrived()

    def is_done(self) -> bool:
        return self.has_arrived() if self.move.has_new else self.has_left()

    def is_new_touched(self) -> bool:
        """Whether the new files are out of the root, and someone may have written to them while they were in it."""
        if not (self.move.has_new and os.path.lexists(self.new)):
            return False
        if self.move.root != "env":
            return not signatures.matches(self.entry.new, self.new, self.move.root)
        return signatures.times(self.new) != self.entry.new.times  # the checksum does not read all of a package


def swaps_of(record: Journal, sides: Mapping[RootName, Side]) -> list[Swap]:
    pairs = zip(record.plan.moves, record.entries, strict=True)
    swaps = {move: Swap(move, entry, sides[move.root]) for move, entry in pairs}
    renames = zip(swaps.values(), renames_around(record.plan.moves), strict=True)
    return [replace(swap, within=swaps[rename]) if rename else swap for swap, rename in renames]


_Step = tuple[Literal["leave", "arrive"], Swap]


def _in_order(swaps: Sequence[Swap]) -> list[_Step]:
    """Each rename of going forward."""
    records = [swap for swap in swaps if swap.record_folder]
    steps: list[_Step] = [("leave", swap) for swap in records]
    for swap in swaps:
        if not swap.record_folder:
            steps += [("leave", swap), ("arrive", swap)]
    steps += [("arrive", swap) for swap in records]
    return steps


def rename(source: Path, target: Path, is_going_back: bool = True) -> None:
    if not target.parent.is_dir():  # an installer removes a folder that it has emptied
        target.parent.mkdir(parents=True)
    writing.rename(source, target, is_going_back)


def _make_room(swap: Swap) -> None:
    if os.path.lexists(swap.live):
        rename(swap.live, swap.side.in_the_way / secrets.token_hex(4) / swap.move.path)


def _clear_side_files(swap: Swap) -> None:
    """SQLite would apply the log of one database to the other that takes its place."""
    for ending in SIDE_ENDINGS:
        if os.path.lexists(f"{swap.live}{ending}"):
            rename(
                Path(f"{swap.live}{ending}"), swap.side.in_the_way / secrets.token_hex(4) / f"{swap.move.path}{ending}"
            )


def _finish(swaps: Sequence[Swap]) -> None:
    for side in {swap.side for swap in swaps}:
        if not side.folder.is_dir():  # its drive is gone, and so its renames were passed over
            raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT), str(side.folder))
    for folder in {path.parent for swap in swaps for path in (swap.live, swap.old, swap.new)}:
        if folder.is_dir():
            writing.sync(folder)


def forward(swaps: Sequence[Swap]) -> None:
    for step, swap in _in_order(swaps):
        if step == "leave":
            if swap.move.has_old and not swap.has_left() and os.path.lexists(swap.live):
                writing.rename(swap.live, swap.old)
        elif swap.move.has_new and os.path.lexists(swap.new):
            _make_room(swap)
            rename(swap.new, swap.live, is_going_back=False)
    _finish(swaps)


def back(swaps: Sequence[Swap]) -> None:
    for step, swap in reversed(_in_order(swaps)):
        if step == "arrive":
            if swap.move.is_database and swap.has_begun():
                _clear_side_files(swap)
            if swap.has_arrived() and os.path.lexists(swap.live):
                rename(swap.live, swap.new)
        elif swap.has_left():
            _make_room(swap)
            rename(swap.old, swap.live)
    _finish(swaps)
