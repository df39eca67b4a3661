"""What is known about environments, without checking them again, and who is using them."""

from collections.abc import Iterable
from dataclasses import replace

from torchkeeper.app._check.gathering import unreadable_backups
from torchkeeper.app._exclusive_use import recover, user_of, wait_until_free
from torchkeeper.errors import Refused, TorchkeeperError
from torchkeeper.fingerprint.reader import read_hook
from torchkeeper.fingerprint.stamp import stamp
from torchkeeper.fixes import _going_back, _recovery, _strays, journal, restore_points
from torchkeeper.fixes.hook import PRELOAD
from torchkeeper.fixes.journal import ChangeFolder
from torchkeeper.model import Details, Environment, Hook, Plan, RestorePoint, Result
from torchkeeper.rules.install_and_settings import backup_unreadable
from torchkeeper.store import history
from torchkeeper.store._memos import states_of
from torchkeeper.timing import attribution

__all__ = [
    "PRELOAD", "as_of_now", "defaults", "details", "going_back", "last_good", "latest", "read_hook", "recover",
    "recover_all", "undoable", "unreadable", "user_of", "wait_until_free",
]  # fmt: skip


def latest(environments: Iterable[Environment]) -> list[tuple[Environment, Result | None]]:
    ordered = sorted(environments, key=lambda environment: (environment.name.lower(), environment.prefix))
    results = history.latest_results(environment.id for environment in ordered)
    return [(environment, results.get(environment.id)) for environment in ordered]


def unreadable(environment: Environment, result: Result) -> tuple[str, ...]:
    """A sentence for each backup or restore point that has become unreadable since that check."""
    if any(finding.rule == backup_unreadable.RULE.name for finding in result.findings):
        return ()
    return tuple(f"A backup or restore point cannot be read: {folder}" for folder in unreadable_backups(environment))


def as_of_now(environment: Environment, result: Result) -> Result:
    """A stored result, with what has happened since among its gaps."""
    if not environment.site_packages.is_dir():
        return replace(result, gaps=("Its folder is gone, or its drive is not connected.",))
    later = list(unreadable(environment, result))
    if any(change.state() in _recovery.UNFINISHED for change in journal.change_folders(environment)):
        later.append("A change is under way, or unfinished.")
    elif result.trigger.partition(" ")[0] != stamp(environment):
        later.append("torch's files have changed since this check.")
    return replace(result, gaps=(*result.gaps, *later))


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


def going_back(environment: Environment) -> Plan:
    """What going back would replace, remove and break. Nothing is staged, so the plan has no moves."""
    saved = restore_points.way_back(environment)
    if saved is None:
        raise Refused("There is no earlier restore point to go back to.")
    return _going_back.preview(environment, saved)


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
        _strays.kept(environment),
    )
