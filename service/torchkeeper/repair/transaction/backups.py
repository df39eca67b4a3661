"""Deletes the folders of changes, once whatever a person put into them has been set aside."""

import contextlib
import os
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path

from torchkeeper.errors import RecoveryNeeded
from torchkeeper.model import Environment, RootName
from torchkeeper.observe.packages.distributions import is_bytecode
from torchkeeper.repair.transaction import exclusion, journal, roots, signatures, swapping, untracked
from torchkeeper.repair.transaction.journal import ChangeFolder, Journal, Unreadable
from torchkeeper.repair.transaction.roots import Side
from torchkeeper.repair.transaction.swapping import Swap
from torchkeeper.system import files

CHANGES_KEPT = 5


def _journal_if_any(change: ChangeFolder) -> Journal | None:
    """None if it has none, or a damaged one. One that may be readable later, or is of a newer format, raises."""
    if change.state() is None:
        return None
    try:
        return change.journal()
    except Unreadable:
        return None


def _below(paths: list[str], units: Sequence[str]) -> list[str]:
    """Those of the paths that are one of these files, or lie in one of these folders."""
    starts = tuple(f"{unit}/" for unit in units)
    return [path for path in paths if f"{path}/".startswith(starts)]


def _untracked_in(environment: Environment, side: Side, mirror: Path) -> list[str]:
    """The files in a mirror that no package's record accounts for. The app has no records, so there it is all."""
    top = [entry.name for entry in files.entries(mirror)]
    if side.root.name == "env":
        return untracked.find(environment, mirror, top, is_thorough=True)
    return [path for path in untracked.files_in(mirror, top) if not is_bytecode(path)]


def _users_files(environment: Environment, side: Side, mirror: Path, swaps: Sequence[Swap] | None) -> list[str]:
    """The files in a mirror that may be the user's. `swaps` are the side's, or None if the journal is damaged."""
    if swaps is not None and mirror == side.new:
        touched = [swap.move.path for swap in swaps if swap.is_new_touched()]
        if not touched:  # all is as we staged it
            return []
        return _below(_untracked_in(environment, side, mirror), touched)
    found = _untracked_in(environment, side, mirror)
    if swaps is not None and mirror == side.old and side.root.name != "env":
        unchanged = [swap.move.path for swap in swaps if signatures.matches(swap.entry.old, swap.old, side.root.name)]
        return sorted(set(found) - set(_below(found, unchanged)))
    return found


def _set_aside(environment: Environment, sides: Mapping[RootName, Side], record: Journal | None) -> None:
    for side in sides.values():
        swaps = None
        if record:
            swaps = [swap for swap in swapping.swaps_of(record, sides) if swap.side == side]
        for mirror in (side.new, *side.displaced(), side.old):
            paths = _users_files(environment, side, mirror, swaps)
            untracked.set_aside(mirror, paths, side.set_aside)


def discard(environment: Environment, change: ChangeFolder) -> None:
    """Deletes a change's folders, or on an error leaves them for another time."""
    with contextlib.suppress(OSError, RecoveryNeeded):
        record = _journal_if_any(change)
        sides = change.sides(environment, record)
        if change.state():  # with none, its files were never in a root, or were set aside already
            if roots.first_missing(sides.values()):
                return
            _set_aside(environment, sides, record)
        exclusion.clear_own_lock(environment, change)
        # The journal goes first: a backup that is half deleted must never look usable.
        for entry in files.entries(change.path):
            if entry.name.startswith("journal."):
                os.unlink(entry.path)
        # The environment's folder goes last, since that is how a later run finds the others.
        for side in sorted(sides.values(), key=lambda side: side.root.name == "env"):
            side.delete()
            if side.folder.exists():
                return


def _held_bytes(environment: Environment, changes: Sequence[ChangeFolder]) -> Counter[str]:
    """The space that each change's backups hold, by its id."""
    by_workspace: dict[Path, list[Side]] = defaultdict(list)
    for change in changes:
        with contextlib.suppress(RecoveryNeeded):  # such a change is not discarded either
            for side in change.sides(environment, _journal_if_any(change)).values():
                by_workspace[side.root.workspace].append(side)
    held: Counter[str] = Counter()
    for workspace, sides in by_workspace.items():
        sizes = files.held_bytes([side.old for side in sides], workspace)
        for side, size in zip(sides, sizes, strict=True):
            held[side.change_id] += size
    return held


def prune(environment: Environment, limit_bytes: float) -> None:
    """Drops the oldest backups. The newest always stays, so the last change can always be undone."""
    newest_first = reversed(journal.change_folders(environment))
    changes = [change for change in newest_first if change.state() in ("applied", "overtaken")]
    if len(changes) < 2:
        return
    held = _held_bytes(environment, changes)
    total = held[changes[0].id]
    for age, change in enumerate(changes[1:], start=1):
        total += held[change.id]
        if age >= CHANGES_KEPT or total > limit_bytes:
            discard(environment, change)
