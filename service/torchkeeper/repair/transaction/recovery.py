"""Takes back a change that was not kept: after a failed test, an error or a crash."""

import errno
import os
from dataclasses import replace

from torchkeeper.errors import Overtaken, RecoveryNeeded, RecoveryWaits
from torchkeeper.model import Environment, Event
from torchkeeper.repair.transaction import backups, exclusion, journal, swapping, undo_costs, untracked
from torchkeeper.repair.transaction.journal import ChangeFolder, Journal, Unreadable
from torchkeeper.system import files, locks
from torchkeeper.wording import listing, now

UNFINISHED = ("applying", "undoing")


def reason(error: OSError) -> str:
    if error.errno == errno.ENOSPC:
        return "the disk is full"
    name = files.ordinary(str(error.filename or "a file"))
    return f"{name} is in use or write-protected" if isinstance(error, PermissionError) else f"{name}: {error.strerror}"


def _move_back(environment: Environment, change: ChangeFolder, record: Journal) -> None:
    moves, is_rebuilt = record.plan.moves, swapping.is_rebuilt(environment, record.plan.moves)
    theirs = swapping.overtaken_packages(environment, change, record)
    if not (theirs or is_rebuilt):
        swapping.back(environment, change, moves)
        return swapping.put_back_bystanders(environment, change, record)
    if not is_rebuilt:
        swapping.settle_around(environment, change, record, theirs)
    change.advance("overtaken")
    raise Overtaken(
        f'"{record.plan.summary}" did not finish, and something else has changed the same files since'
        f"{f' ({listing(sorted(theirs))})' if theirs else ''}. "
        f"They were left as they are now; the older ones are kept in {files.ordinary(change.old)}."
    )


def take_back(environment: Environment, change: ChangeFolder, is_alone: bool = False) -> None:
    """Ends with the change undone, or raises. `is_alone`: the caller has just made sure that nobody is in the way."""
    record = change.journal()
    try:
        if is_alone:
            _move_back(environment, change, record)
        elif swapping.has_begun(change, record.plan.moves):
            with exclusion.holding_off_uv(environment, change):
                exclusion.refuse_if_used(environment)
                _move_back(environment, change, record)
        else:
            swapping.put_back_bystanders(environment, change, record)  # a crash may have come just before this
        change.advance("undone")
    except exclusion.Used as used:
        raise RecoveryWaits(
            f'"{record.plan.summary}" is unfinished in {environment.name}, and cannot be taken back while {used.user} '
            "is running. Close it; torchkeeper then puts the old files back at its next check."
        ) from None
    except OSError as error:
        raise RecoveryNeeded(
            f"{environment.name} is part-way through a change that cannot be taken back yet: {reason(error)}. "
            f"Mend that and run torchkeeper again. The old files are safe in {files.ordinary(change.old)}."
        ) from error


def _recover_one(environment: Environment, change: ChangeFolder) -> Event:
    summary = "A change"
    try:
        summary, costs = change.journal().plan.summary, undo_costs.cautions(environment, change)
        take_back(environment, change)
    except (Overtaken, Unreadable) as error:
        if isinstance(error, Unreadable):  # waiting would not mend it, and would hold up every check
            change.advance("overtaken")
        return Event(now(), "unfinished", summary, (str(error),))
    return Event(now(), "rolled-back", summary, ("It was interrupted, so the old files were put back.", *costs))


def pending(environment: Environment) -> list[ChangeFolder]:
    """The changes that are under way, or that a crash left unfinished or not cleared away. Newest first."""
    changes = reversed(journal.change_folders(environment))
    untidy = (item for item in changes if item.state() not in ("applied", "overtaken") or item.made_lock.exists())
    return [item for item in untidy if os.access(item.path, os.W_OK)]


def recover(environment: Environment) -> list[Event]:
    events = []
    for change in pending(environment):
        with locks.attempt(change.lock) as abandoned:
            event = _recover_one(environment, change) if abandoned and change.state() in UNFINISHED else None
            if abandoned:
                exclusion.clear_own_lock(environment, change)
        if abandoned and change.state() in (None, "undone"):
            backups.discard(environment, change)
        if event:
            events.append(replace(event, lines=(*event.lines, *untracked.told(environment, change.id))))
    return events
