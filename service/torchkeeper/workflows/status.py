"""What is known about environments, without checking them again, and who is using them."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

from torchkeeper.diagnose.offers.restore import whole_point
from torchkeeper.diagnose.rules.install import backup_unreadable
from torchkeeper.errors import TorchkeeperError
from torchkeeper.model import (
    Change,
    Check,
    CodeVersion,
    Details,
    Environment,
    Event,
    Facts,
    Hook,
    Plan,
    RestorePoint,
    Result,
    Unused,
)
from torchkeeper.observe.apps.whole_app import app_stamp
from torchkeeper.observe.environments import activity
from torchkeeper.observe.installs import guard_state, naming, notes
from torchkeeper.observe.packages.fingerprinting import read_hook
from torchkeeper.observe.packages.stamp import stamp
from torchkeeper.repair.restore_points import choosing, held_packages, pruning, restoring, saved_points, way_back
from torchkeeper.repair.restore_points.saved_point import SavedPoint
from torchkeeper.repair.transaction import journal, recovery, untracked
from torchkeeper.repair.transaction.journal import ChangeFolder
from torchkeeper.store import history
from torchkeeper.store.memos import states_of
from torchkeeper.workflows.check.gathering import present_code, unreadable_backups
from torchkeeper.workflows.check.summary import changes_since
from torchkeeper.workflows.launch_settings import app_launch
from torchkeeper.workflows.locking import recover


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
    if any(change.state() in recovery.UNFINISHED for change in journal.change_folders(environment)):
        later.append("A change is under way, or unfinished.")
    elif result.trigger.partition(" ")[0] != stamp(environment):
        later.append("torch's files have changed since this check.")
    elif result.app and result.app.stamp != app_stamp(environment, result.launch):
        later.append("Packages or nodes have changed since this check.")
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


def is_open(environment: Environment) -> bool:
    return activity.app_process(environment) is not None


def is_guarded(environment: Environment) -> bool:
    return guard_state.state(environment).works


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
    return next((saved.point for saved in choosing.earlier_stacks(environment)), None)


def _with_differences(
    environment: Environment, points: Sequence[SavedPoint], code: Sequence[CodeVersion] | None = None
) -> list[RestorePoint]:
    if not points:
        return []
    present = held_packages.installed(environment)
    if code is None:
        code = present_code(environment, app_launch(environment))
    return [
        replace(saved.point, differences=choosing.differences(environment, saved, present, code)) for saved in points
    ]


def _why_unused(environment: Environment, saved: SavedPoint) -> Unused | None:
    if saved.point.python != environment.python_version:
        return Unused.OTHER_PYTHON
    return Unused.DAMAGED if saved.is_damaged else saved.point.unused


def _all_points(environment: Environment) -> tuple[RestorePoint, ...]:
    points = saved_points.all_points(environment)
    rows = zip(points, _with_differences(environment, points), pruning.sizes(environment, points), strict=True)
    return tuple(replace(point, size_bytes=size, unused=_why_unused(environment, saved)) for saved, point, size in rows)


def other_points(environment: Environment) -> tuple[RestorePoint, ...]:
    """The points whose packages or code are not what is there now, newest first."""
    points = _with_differences(environment, saved_points.saved_points(environment))
    return tuple(point for point in points if point.differences)


def going_back(environment: Environment, to: str | None = None) -> Plan:
    """What going back would replace, remove and break. Nothing is staged, so the plan has no moves."""
    if to is None:
        return restoring.of_torch(environment, choosing.last_good_torch(environment)).preview()
    saved = choosing.by_id(environment, to)
    facts = replace(history.latest_facts(environment.id) or Facts(), launch=app_launch(environment))
    return way_back.of_everything(environment, facts, saved, whole_point(saved.point).summary).outline()


def last_seen_nodes(environment: Environment) -> list[CodeVersion]:
    code = states_of(environment).latest_code or ()
    return sorted((version for version in code if not version.is_app), key=lambda version: version.key)


def has_clones(environment: Environment) -> bool:
    return any(version.commit and version.is_on for version in states_of(environment).latest_code or ())


def defaults(environment: Environment) -> Hook:
    recover(environment)
    return read_hook(environment)


def last_seen_points(environment: Environment) -> list[RestorePoint]:
    """Quick to read: held against the code that the last check saw, and without their sizes."""
    return _with_differences(environment, saved_points.saved_points(environment), states_of(environment).latest_code)


def events(environment: Environment) -> tuple[Event, ...]:
    """With the installs that the guard has stopped. Oldest first."""
    stops = (naming.stop_event(note, environment) for note in notes.of(environment) if note.wanted)
    return tuple(sorted((*history.events(environment.id), *stops), key=lambda event: event.at))


def since_last_good(environment: Environment, latest: Check | None) -> tuple[Change, ...]:
    """Nothing while the latest check raises no alarm."""
    if not (latest and latest.result.alarms):
        return ()
    states = states_of(environment)
    return changes_since(states.last_good, states.last_good_code, latest.facts)


def details(environment: Environment) -> Details:
    check, undo = history.latest_check(environment.id), undoable(environment)
    return Details(
        environment,
        replace(check, result=as_of_now(environment, check.result)) if check else None,
        tuple(history.results(environment.id)),
        events(environment),
        since_last_good(environment, check),
        _all_points(environment),
        undo[1] if undo else None,
        untracked.all_set_aside(environment),
    )
