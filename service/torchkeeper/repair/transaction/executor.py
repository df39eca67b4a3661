"""The only code that changes an environment's files, and it does so by renames alone.

After a crash at any point, recovery ends with the environment wholly new or wholly old. `_swapping` has the renames,
`_alone` the care that they take, `_recovery` the way back, and `_backups` all deleting.
"""

import contextlib
import os
import secrets
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from torchkeeper.errors import RecoveryNeeded, Refused, Unworkable
from torchkeeper.knowledge.own_startup_files import HOOK_NAME
from torchkeeper.model import Environment, Move, Plan
from torchkeeper.observe.environments import guard_files, layout
from torchkeeper.observe.packages import distributions
from torchkeeper.repair.transaction import backups, exclusion, journal, recovery, swapping, untracked
from torchkeeper.repair.transaction.journal import ChangeFolder
from torchkeeper.system import files, locks, writing
from torchkeeper.wording import listing, size

_SPARE_BYTES = 50 * 10**6


def refuse_unreachable(environment: Environment, paths: Iterable[str]) -> None:
    """Refuses paths that a link leads out of the environment, or that no rename can reach from the workspace."""
    homes = (environment.prefix, Path(os.path.realpath(environment.site_packages)))
    volume = os.stat(layout.workspace(environment).parent).st_dev
    for parent in sorted({(environment.prefix / path).parent for path in paths}):
        folder = Path(os.path.realpath(parent))
        if not any(map(folder.is_relative_to, homes)):
            raise Refused(f"{parent} is a link to {folder}, outside this environment, which is not ours to change.")
        if folder.exists() and folder.stat().st_dev != volume:
            raise Unworkable(
                f"{folder} is on another drive than the rest of {environment.name}, so its files cannot be swapped "
                "safely. Move the whole environment to that drive, and link to it instead."
            )


def _packages(environment: Environment) -> dict[str, object]:
    installed = distributions.in_folder(environment.site_packages)
    return {item.folder.name: files.signature(item.folder / "RECORD") for item in installed}


class Transaction:
    """One change in the making.

    Planners fill `staging`, a mirror of the prefix, and may use `scratch`. Both are on the environment's volume.
    """

    def __init__(self, environment: Environment, change: ChangeFolder) -> None:
        self.environment, self._change, self._packages = environment, change, _packages(environment)
        self.id, self.staging, self.scratch = change.id, change.new, change.path / "scratch"
        self.backup = change.old
        self.site = self.staging / environment.site_packages.relative_to(environment.prefix)
        self.site.mkdir(parents=True)
        self.scratch.mkdir()

    def need_space(self, count: int) -> None:
        free = shutil.disk_usage(self.scratch).free
        if free < count + _SPARE_BYTES:
            raise Refused(f"This needs {size(count + _SPARE_BYTES)} of free disk space, and there is {size(free)}.")

    def _refuse_if_outdated(self, moves: Iterable[Move]) -> None:
        prefix = files.extended(self.environment.prefix)
        is_as_planned = all(os.path.lexists(prefix / move.path) == move.has_old for move in moves)
        if not is_as_planned or _packages(self.environment) != self._packages:
            raise Refused(f"{self.environment.name} was changed by something else meanwhile. Nothing was changed.")

    def apply(self, plan: Plan) -> None:
        environment, change = self.environment, self._change
        refuse_unreachable(environment, (move.path for move in plan.moves))
        for move in plan.moves:
            (change.old / move.path).parent.mkdir(parents=True, exist_ok=True)
        writing.remove_tree(self.scratch)
        writing.sync_tree(change.new)
        with exclusion.holding_off_uv(environment, change):
            change.begin(journal.before_swap(plan, files.extended(environment.prefix), change.new, self._packages))
            exclusion.refuse_if_used(environment)
            self._refuse_if_outdated(plan.moves)
            try:
                swapping.forward(environment, change, plan.moves)
            except BaseException:
                recovery.take_back(environment, change, is_alone=True)  # nothing can run on half a swap
                raise

    def is_overtaken(self) -> bool:
        """Whether an installer has replaced some of what was applied."""
        return bool(swapping.overtaken_packages(self.environment, self._change, self._change.journal()))

    def commit(self) -> None:
        self._change.advance("applied")


def _new_change(environment: Environment) -> ChangeFolder:
    names = [item.id for item in journal.change_folders(environment)]
    names += [entry.name for entry in files.entries(untracked.root_of(environment))]
    latest = max((int(name[:6]) for name in names if name[:6].isdecimal()), default=0)
    return ChangeFolder(journal.changes_root(environment) / f"{latest + 1:06}-{secrets.token_hex(2)}")


@contextmanager
def transaction(environment: Environment) -> Iterator[Transaction]:
    """Opens a change. Unless `commit` is called, it is taken back when the block ends, however it ends."""
    change = _new_change(environment)
    try:
        change.path.mkdir(parents=True)
        with locks.attempt(change.lock):
            try:
                yield Transaction(environment, change)
            finally:
                if change.state() == "applying":
                    recovery.take_back(environment, change)
    except OSError as error:
        if change.state() != "applied":
            raise Refused(f"Nothing was changed: {recovery.reason(error)}.") from error
    finally:
        if change.state() in (None, "undone"):
            backups.discard(environment, change)


def why_not_undoable(environment: Environment, change: ChangeFolder) -> str | None:
    try:
        record = change.journal()
    except journal.Unreadable:
        return "its journal is damaged"
    if altered := journal.altered_since(environment, record):
        return f"{listing([Path(path).name for path in altered])} changed since, and undoing would overwrite that"
    if not all(record.holds_old(path, change.old / path) for path in record.old_seals):
        return "the backup of the old files has been changed or damaged"
    return None


def _undo_or_stay(environment: Environment, change: ChangeFolder, plan: Plan) -> None:
    change.advance("undoing")
    try:
        swapping.back(environment, change, plan.moves)
        change.advance("undone")
    except (OSError, KeyboardInterrupt):
        try:
            swapping.forward(environment, change, plan.moves)
            change.advance("applied")
        except OSError:
            recovery.take_back(environment, change, is_alone=True)
        else:
            raise


def undo(environment: Environment, change: ChangeFolder) -> None:
    plan = change.journal().plan
    try:
        with locks.attempt(change.lock) as ours, exclusion.holding_off_uv(environment, change):
            exclusion.refuse_if_used(environment)  # an installer's half-done work would give a misleading reason
            if reason := why_not_undoable(environment, change) if ours else "another torchkeeper is working on it":
                raise Refused(f'Cannot undo "{plan.summary}": {reason}.')
            exclusion.refuse_if_used(environment)
            _undo_or_stay(environment, change, plan)
    except OSError as error:
        raise Refused(f"Nothing was undone: {recovery.reason(error)}.") from error
    with contextlib.suppress(KeyboardInterrupt):  # it is undone, and the next command clears away the rest
        backups.discard(environment, change)


def erase_traces(environment: Environment, keep_defaults: bool = False) -> None:
    """Removes all that torchkeeper keeps in an environment. Fixes to its packages and what is set aside stay."""
    recovery.recover(environment)
    prefix, hook = files.extended(environment.prefix), environment.site_packages / HOOK_NAME
    for place in (*guard_files.places(environment), *[hook] * (not keep_defaults)):
        edited = untracked.find(environment, prefix, [place.relative_to(environment.prefix).as_posix()])
        untracked.set_aside(environment, "defaults" if place == hook else "guard", prefix, edited)
        writing.remove_tree(place) if place.is_dir() else place.unlink(missing_ok=True)
    for change in journal.change_folders(environment):
        backups.discard(environment, change)
        if change.state():
            raise RecoveryNeeded(f"{files.ordinary(change.path)} could not be cleared, and may hold files of yours.")
    workspace, spared = files.extended(layout.workspace(environment)), bool(untracked.kept(environment))
    for entry in files.entries(workspace):
        if not (spared and Path(entry.path) == untracked.root_of(environment)):
            writing.remove_tree(Path(entry.path))
    with contextlib.suppress(OSError):
        workspace.rmdir()
