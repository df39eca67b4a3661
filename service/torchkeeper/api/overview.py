"""What is known about environments, without checking them again, and who is using them."""

from collections.abc import Iterable

from torchkeeper.app._exclusive_use import recover, user_of, wait_until_free
from torchkeeper.errors import TorchkeeperError
from torchkeeper.fingerprint.reader import read_hook
from torchkeeper.fixes import journal, restore_points
from torchkeeper.fixes.hook import PRELOAD
from torchkeeper.fixes.journal import ChangeFolder
from torchkeeper.model import Details, Environment, Hook, RestorePoint, Result
from torchkeeper.store import history
from torchkeeper.store._memos import states_of
from torchkeeper.timing import attribution

__all__ = [
    "PRELOAD", "defaults", "details", "last_good", "latest", "recover", "recover_all", "undoable", "user_of",
    "wait_until_free",
]  # fmt: skip


def latest(environments: Iterable[Environment]) -> list[tuple[Environment, Result | None]]:
    ordered = sorted(environments, key=lambda environment: (environment.name.lower(), environment.prefix))
    results = history.latest_results(environment.id for environment in ordered)
    return [(environment, results.get(environment.id)) for environment in ordered]


def recover_all(environments: Iterable[Environment]) -> list[str]:
    """Takes back every change that a crash left unfinished. Returns what could not be recovered."""
    problems = []
    for environment in environments:
        try:
            recover(environment)
        except TorchkeeperError as error:
            problems.append(str(error))
    return problems


def undoable(environment: Environment) -> tuple[ChangeFolder, str] | None:
    """The last change and its summary, unless something has replaced its files since."""
    try:
        for change in journal.applied(environment)[-1:]:
            record = change.journal()
            return None if journal.altered_since(environment, record) else (change, record.plan.summary)
    except (TorchkeeperError, OSError):
        pass  # being undone at this moment, or unreadable; `undo` would say which
    return None


def last_good(environment: Environment) -> RestorePoint | None:
    """The point that going back would bring."""
    return next((saved.point for saved in restore_points.ways_back(environment)), None)


def defaults(environment: Environment) -> Hook:
    recover(environment)
    return read_hook(environment)


def details(environment: Environment) -> Details:
    check, undo = history.latest_check(environment.id), undoable(environment)
    is_unwell = check is not None and bool(check.result.alarms)
    return Details(
        environment,
        check,
        tuple(history.results(environment.id)),
        tuple(history.events(environment.id)),
        attribution.changes_since(states_of(environment).last_good, check.facts) if check and is_unwell else (),
        restore_points.with_sizes(environment),
        undo[1] if undo else None,
    )
