"""Opens, applies, commits and undoes a change. Files in the environment and the app are changed only by renames.

After a crash at any point, recovery ends with all roots wholly new or wholly old.
"""

import contextlib
import os
import secrets
import shutil
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from torchkeeper.errors import RecoveryNeeded, RecoveryWaits, Refused
from torchkeeper.knowledge.own_startup_files import HOOK_NAME
from torchkeeper.model import Environment, Plan, RootName
from torchkeeper.observe.environments import guard_files
from torchkeeper.observe.packages import distributions
from torchkeeper.repair.transaction import (
    backups,
    exclusion,
    journal,
    moves,
    overtaking,
    recovery,
    roots,
    signatures,
    swapping,
    untracked,
)
from torchkeeper.repair.transaction.journal import ChangeFolder
from torchkeeper.repair.transaction.roots import Side
from torchkeeper.repair.transaction.swapping import Swap
from torchkeeper.system import files, locks, writing
from torchkeeper.wording import listing, size

_SPARE_BYTES = 50 * 10**6


def refuse_unreachable(environment: Environment, paths: Iterable[str]) -> None:
    """Refuses paths from the prefix that no change could move."""
    roots.refuse_unreachable(environment, roots.env_root(environment), paths)


def _packages(environment: Environment) -> dict[str, object]:
    installed = distributions.in_folder(environment.site_packages)
    return {item.folder.name: files.signature(item.folder / "RECORD") for item in installed}


class Transaction:
    """One change in the making. Planners fill `staging_for` each root that they change, and may use `scratch`."""

    def __init__(self, environment: Environment, change: ChangeFolder) -> None:
        self.environment = environment
        self.id = change.id
        self._change = change
        self._sides: dict[RootName, Side] = {}
        self._opened_ns = time.time_ns()
        self._packages = _packages(environment)
        self.backup = self._side("env").old
        self.site = self.staging_for("env") / moves.relative(environment, environment.site_packages)
        self.site.mkdir(parents=True)
        self.scratch = change.path / "scratch"  # on the environment's volume
        self.scratch.mkdir()

    def _side(self, root: RootName) -> Side:
        """A root's folders are made when it is first used."""
        if root not in self._sides:
            side = Side(roots.named(self.environment, root), self.id)
            if side.root.is_missing():
                raise Refused(f"{files.ordinary(side.root.live)} is missing. Nothing was changed.")
            side.create()
            self._sides[root] = side
        return self._sides[root]

    def staging_for(self, root: RootName) -> Path:
        """A mirror of the root, on the root's own volume, for the files that are to arrive."""
        return self._side(root).new

    def need_space(self, count: int, root: RootName = "env") -> None:
        free = shutil.disk_usage(self.staging_for(root)).free
        if free < count + _SPARE_BYTES:
            raise Refused(f"This needs {size(count + _SPARE_BYTES)} of free disk space, and there is {size(free)}.")

    def _is_as_planned(self, swap: Swap) -> bool:
        if os.path.lexists(swap.live) != swap.move.has_old:
            return False
        if swap.move.renamed_to:
            return not os.path.lexists(swap.old)
        if swap.move.root == "env" or swap.move.is_database:
            return True
        # An edit of an app's file that the planner did not see would go to the backup, and be pruned with it.
        return not signatures.was_written_since(self._opened_ns, swap.live, swap.move.root)

    def _refuse_if_outdated(self, swaps: Sequence[Swap]) -> None:
        if not all(map(self._is_as_planned, swaps)) or _packages(self.environment) != self._packages:
            raise Refused(f"{self.environment.name} was changed by something else meanwhile. Nothing was changed.")

    def _make_ready(self, plan: Plan) -> None:
        for name in sorted({move.root for move in plan.moves}):
            side = self._side(name)
            own = [move for move in plan.moves if move.root == name]
            swapped = [move for move in own if not move.renamed_to]
            renamed = [path for move in own if move.renamed_to for path in (move.path, move.renamed_to)]
            roots.refuse_unreachable(self.environment, side.root, [move.path for move in swapped])
            roots.refuse_unreachable(self.environment, side.root, renamed, go_to_backup=False)
            for move in swapped:
                mirror = side.set_aside if move.is_set_aside else side.old
                (mirror / move.path).parent.mkdir(parents=True, exist_ok=True)
        writing.remove_tree(self.scratch)
        for side in self._sides.values():
            side.sync()

    def apply(self, plan: Plan) -> None:
        """Swaps the files. They are rolled back unless `commit` follows."""
        self._make_ready(plan)
        with exclusion.holding_off_uv(self.environment, self._change):
            record = journal.before_swap(self.environment, plan, self._sides, self._packages)
            self._change.begin(record)
            swaps = swapping.swaps_of(record, self._sides)
            exclusion.refuse_if_used(self.environment)
            self._refuse_if_outdated(swaps)
            try:
                swapping.forward(swaps)
            except BaseException:
                recovery.roll_back(self.environment, self._change, is_exclusive=True)  # nothing can run on half a swap
                raise

    def is_overtaken(self) -> bool:
        """Whether someone else has replaced some of what was applied."""
        record = self._change.journal()
        swaps = swapping.swaps_of(record, self._sides)
        return bool(overtaking.find(self.environment, self._sides["env"], record, swaps))

    def commit(self) -> None:
        self._change.advance("applied")


def _new_change(environment: Environment) -> ChangeFolder:
    names = [change.id for change in journal.change_folders(environment)]
    names += [folder.name for folder in untracked.set_aside_folders(environment)]
    latest = max((int(name[:6]) for name in names if name[:6].isdecimal()), default=0)
    return ChangeFolder(roots.env_root(environment).changes / f"{latest + 1:06}-{secrets.token_hex(2)}")


@contextmanager
def transaction(environment: Environment) -> Iterator[Transaction]:
    """Opens a change. Unless `commit` is called, it is rolled back when the block ends, however it ends."""
    change = _new_change(environment)
    try:
        change.path.mkdir(parents=True)
        with locks.attempt(change.lock):
            try:
                yield Transaction(environment, change)
            finally:
                if change.state() == "applying":
                    recovery.roll_back(environment, change)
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
    sides = change.sides(environment, record)
    if missing := roots.first_missing(sides.values()):
        return f"{missing} is missing, or its drive is not connected"
    if altered := journal.altered_since(environment, record):
        return f"{listing([Path(path).name for _, path in altered])} changed since, and undoing would overwrite that"
    for swap in swapping.swaps_of(record, sides):
        if not swap.side.folder.is_dir() or not signatures.matches(swap.entry.old, swap.old, swap.move.root):
            return "the backup of the old files has been changed or damaged"
    return None


def _undo_or_stay(environment: Environment, change: ChangeFolder, swaps: Sequence[Swap]) -> None:
    change.advance("undoing")
    try:
        swapping.back(swaps)
        change.advance("undone")
    except (OSError, KeyboardInterrupt):
        try:
            swapping.forward(swaps)
            change.advance("applied")
        except OSError:
            recovery.roll_back(environment, change, is_exclusive=True)
        else:
            raise


def undo(environment: Environment, change: ChangeFolder) -> None:
    record = change.journal()
    try:
        with locks.attempt(change.lock) as is_ours, exclusion.holding_off_uv(environment, change):
            exclusion.refuse_if_used(environment)  # an installer's half-done work would give a misleading reason
            reason = why_not_undoable(environment, change) if is_ours else "another torchkeeper is working on it"
            if reason:
                raise Refused(f'Cannot undo "{record.plan.summary}": {reason}.')
            exclusion.refuse_if_used(environment)
            _undo_or_stay(environment, change, swapping.swaps_of(record, change.sides(environment, record)))
    except OSError as error:
        raise Refused(f"Nothing was undone: {recovery.reason(error)}.") from error
    with contextlib.suppress(KeyboardInterrupt):  # it is undone, and the next command clears away the rest
        backups.discard(environment, change)


def _remove_startup_file(environment: Environment, place: Path, label: str) -> None:
    """Removes a file or folder that we put among the packages. If it was edited, it is set aside under `label`."""
    root = roots.env_root(environment)
    edited = untracked.find(environment, root.live, [moves.relative(environment, place)])
    untracked.set_aside(root.live, edited, root.set_aside / label)
    if place.is_dir():
        writing.remove_tree(place)
    else:
        place.unlink(missing_ok=True)


def _discard_or_raise(environment: Environment, change: ChangeFolder) -> None:
    backups.discard(environment, change)
    if change.state() is None:
        return
    with contextlib.suppress(journal.Unreadable):
        if missing := roots.first_missing(change.sides(environment, change.journal()).values()):
            raise RecoveryWaits(f"{missing} holds a backup, and is missing. Connect its drive, and try again.")
    raise RecoveryNeeded(f"{files.ordinary(change.path)} could not be cleared, and may hold files of yours.")


def erase_traces(environment: Environment, keep_defaults: bool = False) -> None:
    """Removes all that torchkeeper keeps in an environment and its app. Fixes and what is set aside stay."""
    recovery.recover(environment)
    for place in guard_files.places(environment):
        _remove_startup_file(environment, place, "guard")
    if not keep_defaults:
        _remove_startup_file(environment, environment.site_packages / HOOK_NAME, "defaults")
    for change in journal.change_folders(environment):
        _discard_or_raise(environment, change)
    # Only this workspace is emptied: the app's may hold the changes of a second environment.
    root = roots.env_root(environment)
    spared = (root.set_aside.name, roots.OTHER_ROOTS) if untracked.all_set_aside(environment) else ()
    for entry in files.entries(root.workspace):
        if entry.name in spared:
            continue
        if entry.is_dir():
            writing.remove_tree(Path(entry.path))
        else:
            os.unlink(entry.path)
    with contextlib.suppress(OSError):
        root.workspace.rmdir()
