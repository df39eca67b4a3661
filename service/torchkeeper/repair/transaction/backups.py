"""Deletes the folders of changes, once whatever a person put into them has been set aside."""

import contextlib
import os
from itertools import accumulate
from pathlib import Path

from torchkeeper.errors import RecoveryNeeded
from torchkeeper.model import Environment
from torchkeeper.observe.environments import layout
from torchkeeper.repair.transaction import exclusion, journal, untracked
from torchkeeper.repair.transaction.journal import ChangeFolder
from torchkeeper.system import files, writing

CHANGES_KEPT = 5


def _rescue(environment: Environment, change: ChangeFolder) -> None:
    def strays(root: Path) -> list[str]:
        return untracked.find(environment, root, [entry.name for entry in files.entries(root)], is_thorough=True)

    try:
        handled = tuple(f"{path}/" for path in change.journal().handled(change.new))
    except RecoveryNeeded:
        handled = ("",)
    if handled:
        untracked.set_aside(
            environment, change.id, change.new, [path for path in strays(change.new) if f"{path}/".startswith(handled)]
        )
    for root in (*change.displaced(), change.old):
        untracked.set_aside(environment, change.id, root, strays(root))


def discard(environment: Environment, change: ChangeFolder) -> None:
    """Deletes a change's folder, or on an error leaves it for another time."""
    with contextlib.suppress(OSError):
        if change.state():  # with none, its files were never in the environment, or were rescued already
            _rescue(environment, change)
        exclusion.clear_own_lock(environment, change)
        # The journal goes first: a backup that is half deleted must never look usable.
        for entry in files.entries(change.path):
            if entry.name.startswith("journal."):
                os.unlink(entry.path)
        writing.remove_tree(change.path)
        change.path.parent.rmdir()  # these two go only if they are empty
        change.path.parent.parent.rmdir()


def prune(environment: Environment, limit_bytes: float) -> None:
    """Drops the oldest backups. The newest always stays, so the last change can always be undone."""
    changes = [item for item in journal.change_folders(environment)[::-1] if item.state() in ("applied", "overtaken")]
    if len(changes) < 2:
        return
    sizes = files.held_bytes([change.old for change in changes], files.extended(layout.workspace(environment)))
    for age, (change, held) in enumerate(zip(changes, accumulate(sizes), strict=True)):
        if age and (age >= CHANGES_KEPT or held > limit_bytes):
            discard(environment, change)
