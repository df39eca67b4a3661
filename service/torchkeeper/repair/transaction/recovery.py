"""Rolls back a change that was not committed: after a failed test, an error or a crash."""

import errno
import os
from collections.abc import Iterable, Mapping
from dataclasses import replace

from torchkeeper.errors import Overtaken, RecoveryNeeded, RecoveryWaits
from torchkeeper.model import Environment, Event, RootName
from torchkeeper.repair.transaction import (
    backups,
    exclusion,
    journal,
    overtaking,
    roots,
    swapping,
    undo_costs,
    untracked,
)
from torchkeeper.repair.transaction.journal import ChangeFolder, Journal, Unreadable
from torchkeeper.repair.transaction.roots import Side
from torchkeeper.system import files, locks
from torchkeeper.wording import listing, now

UNFINISHED = ("applying", "undoing")


def reason(error: OSError) -> str:
    if error.errno == errno.ENOSPC:
        return "the disk is full"
    name = files.ordinary(str(error.filename or "a file"))
    return f"{name} is in use or write-protected" if isinstance(error, PermissionError) else f"{name}: {error.strerror}"


def _backups_of(sides: Iterable[Side]) -> str:
    return " and ".join(files.ordinary(side.old) for side in sides if side.folder.is_dir())


def _move_back(environment: Environment, change: ChangeFolder, record: Journal, sides: Mapping[RootName, Side]) -> None:
    swaps = swapping.swaps_of(record, sides)
    theirs = overtaking.find(environment, sides["env"], record, swaps)
    if not theirs:
        swapping.back(swaps)
        overtaking.put_back_other_packages(environment, sides["env"], swaps)
        return
    overtaking.settle_around(environment, sides["env"], swaps, theirs)
    change.advance("overtaken")
    names = sorted(theirs.packages) + sorted(theirs.app_paths)
    which = f" ({listing(names)})" if names else ""
    raise Overtaken(
        f'"{record.plan.summary}" did not finish, and something else has changed the same files since{which}. '
        f"They were left as they are now; the older ones are kept in {_backups_of(sides.values())}."
    )


def roll_back(environment: Environment, change: ChangeFolder, is_exclusive: bool = False) -> None:
    """Ends with the change undone, or raises. `is_exclusive`: the caller has just excluded apps and installers."""
    record = change.journal()
    sides = change.sides(environment, record)
    unfinished = f'"{record.plan.summary}" is unfinished in {environment.name}, and cannot be taken back while'
    if missing := roots.first_missing(sides.values()):
        raise RecoveryWaits(
            f"{unfinished} {missing} is missing. Connect its drive, or put the folder back; torchkeeper then puts "
            "the old files back at its next check."
        )
    swaps = swapping.swaps_of(record, sides)
    try:
        if is_exclusive:
            _move_back(environment, change, record, sides)
        elif any(swap.has_begun() or not swap.side.folder.is_dir() for swap in swaps):
            with exclusion.holding_off_uv(environment, change):
                exclusion.refuse_if_used(environment)
                _move_back(environment, change, record, sides)
        else:
            overtaking.put_back_other_packages(environment, sides["env"], swaps)  # a crash may have come just before
        change.advance("undone")
    except exclusion.Used as used:
        raise RecoveryWaits(
            f"{unfinished} {used.user} is running. "
            "Close it; torchkeeper then puts the old files back at its next check."
        ) from None
    except OSError as error:
        raise RecoveryNeeded(
            f"{environment.name} is part-way through a change that cannot be taken back yet: {reason(error)}. "
            f"Mend that and run torchkeeper again. The old files are safe in {_backups_of(sides.values())}."
        ) from error


def _recover_one(environment: Environment, change: ChangeFolder) -> Event:
    try:
        summary = change.journal().plan.summary
    except Unreadable as error:
        change.advance("overtaken")  # waiting would not mend it, and would hold up every check
        return Event(now(), "unfinished", "A change", (str(error),))
    costs = undo_costs.cautions(environment, change)
    try:
        roll_back(environment, change)
    except Overtaken as error:
        return Event(now(), "unfinished", summary, (str(error),))
    return Event(now(), "rolled-back", summary, ("It was interrupted, so the old files were put back.", *costs))


def pending(environment: Environment) -> list[ChangeFolder]:
    """The changes that are under way, or that a crash left unfinished or not cleared away. Newest first."""
    found = []
    for change in reversed(journal.change_folders(environment)):
        is_settled = change.state() in ("applied", "overtaken") and not change.made_lock.exists()
        if not is_settled and os.access(change.path, os.W_OK):
            found.append(change)
    return found


def recover(environment: Environment) -> list[Event]:
    events = []
    for change in pending(environment):
        event = None
        with locks.attempt(change.lock) as is_abandoned:
            if not is_abandoned:
                continue
            if change.state() in UNFINISHED:
                event = _recover_one(environment, change)
            exclusion.clear_own_lock(environment, change)
        if change.state() in (None, "undone"):
            backups.discard(environment, change)
        if event:
            events.append(replace(event, lines=(*event.lines, *untracked.set_aside_lines(environment, change.id))))
    return events
