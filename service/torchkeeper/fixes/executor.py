"""The only code that changes an environment's files, and it does so by renames alone.

Going forward and going back both look at where the files are, not at a count of steps done. So either can be run
again after a crash at any point, and ends with the environment wholly new or wholly old.
"""

import contextlib
import errno
import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import accumulate
from pathlib import Path

from torchkeeper.environments import layout
from torchkeeper.errors import Overtaken, RecoveryNeeded, Refused
from torchkeeper.fixes import journal
from torchkeeper.fixes.journal import ChangeFolder, Journal
from torchkeeper.model import Environment, Plan
from torchkeeper.system import files, locks
from torchkeeper.wording import listing, now, size

CHANGES_KEPT = 5
_SPARE_BYTES = 50 * 10**6


def _sync_folders(prefix: Path, change: ChangeFolder, plan: Plan) -> None:
    for folder in {(root / move.path).parent for move in plan.moves for root in (prefix, change.old, change.new)}:
        if folder.is_dir():
            files.sync(folder)


def _forward(prefix: Path, change: ChangeFolder, plan: Plan) -> None:
    for move in plan.moves:
        if move.has_old and not os.path.lexists(change.old / move.path):
            files.rename(prefix / move.path, change.old / move.path)
        if move.has_new and os.path.lexists(change.new / move.path):
            files.rename(change.new / move.path, prefix / move.path)
    _sync_folders(prefix, change, plan)


def _back(prefix: Path, change: ChangeFolder, plan: Plan) -> None:
    for move in reversed(plan.moves):
        if move.has_new and not os.path.lexists(change.new / move.path):
            files.rename(prefix / move.path, change.new / move.path)
        if move.has_old and os.path.lexists(change.old / move.path):
            files.rename(change.old / move.path, prefix / move.path)
    _sync_folders(prefix, change, plan)


def _reason(error: OSError) -> str:
    if error.errno == errno.ENOSPC:
        return "the disk is full"
    name = files.ordinary(str(error.filename or "a file"))
    return f"{name} is in use or write-protected" if isinstance(error, PermissionError) else f"{name}: {error.strerror}"


def _was_overtaken(prefix: Path, change: ChangeFolder, record: Journal) -> bool:
    """Whether an installer has worked on these files since. Going back would then mix its install with the old one."""
    for move in record.plan.moves:
        live = prefix / move.path
        has_arrived = move.has_new and not os.path.lexists(change.new / move.path)
        has_left = not move.has_old or os.path.lexists(change.old / move.path)
        if not live.parent.is_dir() or os.path.lexists(live) != (has_arrived or not has_left):
            return True
        # A package may write into its own folder when it is imported; only an installer rewrites its record.
        if has_arrived and ".dist-info" in move.path and journal.seal(live) != record.new_seals[move.path]:
            return True
    return False


def _take_back(environment: Environment, change: ChangeFolder) -> None:
    prefix, record = files.extended(environment.prefix), change.journal()
    try:
        if _was_overtaken(prefix, change, record):
            change.advance("overtaken")
            raise Overtaken(
                f'"{record.plan.summary}" did not finish, and something else has changed the same files since. '
                f"They were left as they are now; the older ones are kept in {change.old}."
            )
        _back(prefix, change, record.plan)
        change.advance("undone")
    except OSError as error:
        raise RecoveryNeeded(
            f"{environment.name} is part-way through a change that cannot be taken back yet: {_reason(error)}. "
            f"Mend that and run torchkeeper again. The old files are safe in {change.old}."
        ) from error


def _discard(change: ChangeFolder) -> None:
    """Deletes a change's folder. The journal goes first: a backup that is half deleted must never look usable."""
    with contextlib.suppress(OSError):
        for entry in files.entries(change.path):
            if entry.name.startswith("journal."):
                os.unlink(entry.path)
        files.remove_tree(change.path)
        change.path.parent.rmdir()  # these two go only if they are empty
        change.path.parent.parent.rmdir()


def recover(environment: Environment) -> list[tuple[str, str]]:
    """Takes back whatever a crash left unfinished. Returns each such change's summary, and what became of it."""
    outcomes = []
    for change in reversed(journal.change_folders(environment)):
        if change.state() in ("applied", "overtaken") or not os.access(change.path, os.W_OK):
            continue
        with locks.attempt(change.lock) as abandoned:
            if abandoned and change.state() in ("applying", "undoing"):
                summary, outcome = change.journal().plan.summary, "It was interrupted, so the old files were put back."
                try:
                    _take_back(environment, change)
                except Overtaken as overtaken:
                    outcome = str(overtaken)
                outcomes.append((summary, outcome))
        if abandoned and change.state() in (None, "undone"):
            _discard(change)
    return outcomes


class Transaction:
    """One change in the making.

    Planners fill `staging`, a mirror of the prefix, and may use `scratch`. Both are on the environment's volume.
    """

    def __init__(self, environment: Environment, change: ChangeFolder) -> None:
        self.environment, self._change = environment, change
        self.id, self.staging, self.scratch = change.id, change.new, change.path / "scratch"
        self.site = self.staging / environment.site_packages.relative_to(environment.prefix)
        self.site.mkdir(parents=True)
        self.scratch.mkdir()

    def need_space(self, count: int) -> None:
        free = shutil.disk_usage(self.scratch).free
        if free < count + _SPARE_BYTES:
            raise Refused(f"This needs {size(count + _SPARE_BYTES)} of free disk space, and there is {size(free)}.")

    def apply(self, plan: Plan) -> None:
        change, prefix = self._change, files.extended(self.environment.prefix)
        for move in plan.moves:
            folder = os.path.realpath((self.environment.prefix / move.path).parent)
            if not Path(folder).is_relative_to(self.environment.prefix):
                raise Refused(
                    f"{move.path} is a link to {folder}, outside this environment, which is not ours to change."
                )
            (change.old / move.path).parent.mkdir(parents=True, exist_ok=True)
        files.remove_tree(self.scratch)
        files.sync_tree(change.new)
        new_seals = {move.path: journal.seal(change.new / move.path) for move in plan.moves}
        new_seals |= {path: journal.seal(prefix / path) for path in plan.depends_on}
        old_seals = {move.path: journal.seal(prefix / move.path) for move in plan.moves}
        change.begin(Journal(now(), plan, new_seals, old_seals))
        _forward(prefix, change, plan)

    def keep(self) -> None:
        self._change.advance("applied")


@contextmanager
def transaction(environment: Environment) -> Iterator[Transaction]:
    """Opens a change. Unless `keep` is called, the environment is as it was when the block ends, however it ends."""
    earlier = [
        int(item.id.partition("-")[0]) for item in journal.change_folders(environment) if item.id[:6].isdecimal()
    ]
    name = f"{max(earlier, default=0) + 1:06}-{secrets.token_hex(2)}"
    change = ChangeFolder(journal.changes_root(environment) / name)
    try:
        change.path.mkdir(parents=True)
        with locks.attempt(change.lock):
            try:
                yield Transaction(environment, change)
            finally:
                if change.state() == "applying":
                    _take_back(environment, change)
    except OSError as error:
        if change.state() != "applied":
            raise Refused(f"Nothing was changed: {_reason(error)}.") from error
    finally:
        if change.state() in (None, "undone"):
            _discard(change)


def why_not_undoable(environment: Environment, change: ChangeFolder) -> str | None:
    record = change.journal()
    if altered := journal.altered_since(environment, record):
        return f"{listing([Path(path).name for path in altered])} changed since, and undoing would overwrite that"
    if any(journal.seal(change.old / path) != sealed for path, sealed in record.old_seals.items()):
        return "the backup of the old files has been changed or damaged"
    return None


def _undo_or_stay(environment: Environment, change: ChangeFolder, plan: Plan) -> None:
    prefix = files.extended(environment.prefix)
    change.advance("undoing")
    try:
        _back(prefix, change, plan)
        change.advance("undone")
    except OSError:
        try:
            _forward(prefix, change, plan)
            change.advance("applied")
        except OSError:
            _take_back(environment, change)
        else:
            raise


def undo(environment: Environment, change: ChangeFolder) -> None:
    plan = change.journal().plan
    try:
        with locks.attempt(change.lock) as ours:
            if reason := why_not_undoable(environment, change) if ours else "another torchkeeper is working on it":
                raise Refused(f'Cannot undo "{plan.summary}": {reason}.')
            _undo_or_stay(environment, change, plan)
    except OSError as error:
        raise Refused(f"Nothing was undone: {_reason(error)}.") from error
    _discard(change)


def erase_traces(environment: Environment) -> None:
    """Removes all that torchkeeper keeps in an environment. Fixes to its packages stay."""
    recover(environment)
    (environment.site_packages / layout.HOOK_NAME).unlink(missing_ok=True)
    for change in journal.change_folders(environment):
        _discard(change)
    files.remove_tree(files.extended(layout.workspace(environment)))


def prune(environment: Environment, limit_bytes: float) -> None:
    """Drops the oldest backups. The newest always stays, so the last change can always be undone."""
    changes = [item for item in journal.change_folders(environment)[::-1] if item.state() in ("applied", "overtaken")]
    if len(changes) < 2:
        return
    sizes = files.held_bytes([change.old for change in changes], files.extended(layout.workspace(environment)))
    for age, (change, held) in enumerate(zip(changes, accumulate(sizes), strict=True)):
        if age and (age >= CHANGES_KEPT or held > limit_bytes):
            _discard(change)
