"""What clients show: each environment's problems, and what the service is doing. A change wakes those that wait."""

import logging
import threading
import time
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import NamedTuple

from torchkeeper import codec, secrets
from torchkeeper.daemon import notices, offers, orders
from torchkeeper.daemon.supervisor import Supervisor
from torchkeeper.errors import TorchkeeperError
from torchkeeper.model import Environment, Result
from torchkeeper.model.shown import Banner
from torchkeeper.observe.installs import guard_state
from torchkeeper.protocol.messages import Activity, Entry, Notice, State, View
from torchkeeper.report import verdicts
from torchkeeper.store import history
from torchkeeper.store.watchlist import LOST, Watchlist

_LONGEST_WAIT_S = 3600  # frees the thread of a client that has gone away
_IN_SIGHT_S = 3  # a window that is in sight looks every second
_GONE = "Its folder is gone, or its drive is not connected."
log = logging.getLogger(__name__)


class Wait(NamedTuple):
    """A change that is queued until the app exits."""

    reason: str
    task: str


class _Fault(NamedTuple):
    reason: str
    checked_at: str | None  # of the check before it


def _is_of_a_check(notice: Notice) -> bool:
    return bool(notice.about)


def _is_outdated(outcome: Notice, old: Entry, new: Entry) -> bool:
    if _is_of_a_check(outcome):
        return old != new
    return [problem.title for problem in old.problems] != [problem.title for problem in new.problems]


def _main_among(activities: Iterable[Activity]) -> Activity | None:
    """A change before a check, and what the user asked for before the rest. Among equals, the newest."""

    def rank(activity: Activity) -> tuple[bool, bool]:
        return activity.kind in ("fix", "undo"), activity.task is not None

    return max(reversed(list(activities)), key=rank, default=None)


def _entry(environment: Environment, result: Result | None) -> Entry:
    """What the latest check says. The backups, waits and faults are added for each view."""
    is_guarded = guard_state.state(environment).works
    entry = Entry(environment.id, environment.name, str(environment.prefix), is_guarded=is_guarded)
    if result:
        entry = replace(
            entry,
            torch=result.torch.version if result.torch else None,
            checked_at=result.checked_at,
            verdict=verdicts.of_check(result),
            is_app_untested=not result.tested["app"],
            noun=result.app.noun if result.app else entry.noun,
        )
    if not environment.site_packages.is_dir():
        return replace(entry, waiting=_GONE, verdict=Banner("unknown", "It cannot be checked", _GONE))
    if result is None:
        return entry
    return replace(
        entry,
        problems=tuple(map(offers.as_problem, result.problems)),
        notes=tuple(map(offers.as_problem, result.reminders)),
        unchecked=tuple(result.unchecked),
        has_old_failure=result.has_old_failure,
    )


def _told_apart(entries: list[Entry]) -> tuple[Entry, ...]:
    """Sorts the entries, and adds to equal names the first folder in which their paths differ."""
    by_name: dict[str, list[Entry]] = {}
    for entry in entries:
        by_name.setdefault(entry.name, []).append(entry)
    named = []
    for name, group in by_name.items():
        if len(group) == 1:
            named += group
            continue
        paths = [entry.prefix.replace("\\", "/").split("/") for entry in group]
        levels = zip(*paths, strict=False)
        depth = next((depth for depth, folders in enumerate(levels) if len(set(folders)) > 1), -1)
        named += [replace(entry, name=f"{name} ({path[depth]})") for entry, path in zip(group, paths, strict=True)]
    return tuple(sorted(named, key=lambda entry: entry.name.lower()))


class StatusBoard:
    def __init__(self) -> None:
        self._changed = threading.Condition()
        self._revision = 0
        self._stopping = False
        self.listed = Watchlist()
        # By the environment's id:
        self._entries: dict[str, Entry] = {}
        self._backups: dict[str, orders.Backups] = {}
        self._reported: dict[str, orders.Backups] = {}  # by a task, and shown with its `update`
        self._check_waits: dict[str, str] = {}
        self._change_waits: dict[str, Wait] = {}
        self._faults: dict[str, _Fault] = {}
        self._outcomes: dict[str, Notice] = {}
        self._looked_at: dict[str, float] = {}
        self._activities: dict[str, Activity] = {}  # by the task's id, oldest first
        self._reading_backups = threading.Lock()

    def announce(self) -> None:
        with self._changed:
            self._revision += 1
            self._changed.notify_all()

    def show(self, listed: Watchlist) -> None:
        """Reads the entries again, as someone else may have checked them."""
        with self._changed:
            environments = listed.found | listed.watched
            outdated = [each for each in environments.values() if self._read_entry(each)]
            self._entries = {key: self._entries[key] for key in environments}
            self.listed = listed
            self._read_backups_soon([each for each in outdated if each.id in listed.watched])
            notices.withdraw_outdated(listed.watched)
            self.announce()

    def update(self, environment: Environment) -> None:
        """Shows how a task has left the environment."""
        key = environment.id
        with self._changed:
            backups = self._reported.pop(key, None)
            if key not in self._entries:
                return
            before = self._whole_entry(key)
            is_outdated = self._read_entry(environment)
            if backups:
                self._backups[key] = backups
            elif is_outdated:
                self._read_backups_soon([environment])
            notices.withdraw_outdated(self.listed.watched)
            if self._whole_entry(key) != before:
                self.announce()

    def _read_entry(self, environment: Environment) -> bool:
        """Returns whether its backups may have changed too: after a check, or when its folder is back."""
        old = self._entries.get(environment.id)
        new = self._entries[environment.id] = _entry(environment, history.latest_result(environment.id))
        outcome = self._outcomes.get(environment.id)
        if old and outcome and _is_outdated(outcome, old, new):
            del self._outcomes[environment.id]
        if new.checked_at is None or new.waiting:
            self._backups.pop(environment.id, None)
            return False
        return old is None or old.checked_at != new.checked_at or old.waiting is not None

    def set_backups(self, backups: orders.Backups) -> None:
        self._reported[backups.environment] = backups

    def _read_backups_soon(self, environments: Sequence[Environment]) -> None:
        if environments and not self._stopping:
            threading.Thread(
                target=self._read_backups, args=(tuple(environments),), name="backups", daemon=True
            ).start()

    def _read_backups(self, environments: tuple[Environment, ...]) -> None:
        def show_backups(backups: orders.Backups) -> None:
            key = backups.environment
            with self._changed:
                if self._backups.get(key) is before.get(key):  # or else a task has brought newer ones
                    self._backups[key] = backups
                    self.announce()

        try:
            with self._reading_backups:
                before = dict(self._backups)
                Supervisor(show_backups).run(orders.ReadBackups(environments))
        except (TorchkeeperError, OSError) as error:
            log.warning("Could not read the backups: %s", error)

    def set_check_wait(self, key: str, reason: str | None) -> None:
        with self._changed:
            before = self._check_waits.pop(key, None)
            if reason:
                self._check_waits[key] = reason
            if reason != before:
                self.announce()

    def set_change_wait(self, key: str, wait: Wait) -> None:
        with self._changed:
            if self._change_waits.get(key) != wait:
                self._change_waits[key] = wait
                self.announce()

    def end_change_wait(self, task: str) -> None:
        with self._changed:
            for key, wait in list(self._change_waits.items()):
                if wait.task == task:
                    del self._change_waits[key]
                    self.announce()

    def set_fault(self, key: str, reason: str | None) -> None:
        """Says why an environment could not be checked. A later check, by anyone, ends that."""
        with self._changed:
            before = self._faults.pop(key, None)
            if reason and key in self._entries:
                self._faults[key] = _Fault(reason, self._entries[key].checked_at)
            if self._faults.get(key) != before:
                self.announce()

    def set_activity(self, task: str, activity: Activity | None) -> None:
        with self._changed:
            before = self._activities.get(task)
            if activity:
                self._activities[task] = replace(activity, is_seen=self._is_in_sight(activity.environment))
            else:
                self._activities.pop(task, None)
            if self._activities.get(task) != before:
                self.announce()

    def note_look(self, key: str | None) -> None:
        if key and key in self._entries:
            self._looked_at[key] = time.monotonic()

    def _is_in_sight(self, key: str | None) -> bool:
        return key in self._looked_at and time.monotonic() - self._looked_at[key] < _IN_SIGHT_S

    def finish(self, key: str, notice: Notice) -> None:
        """Tells how something that the user asked for has ended."""
        with self._changed:
            earlier = self._outcomes.get(key)
            if not (_is_of_a_check(notice) and earlier and earlier.kind == "preview"):  # that may have taken minutes
                self._outcomes[key] = codec.from_plain(Notice, secrets.hide_within(notice))
        if not self._is_in_sight(key):
            notices.post(notice)

    def close_outcome(self, key: str) -> None:
        with self._changed:
            if self._outcomes.pop(key, None):
                self.announce()

    def set_stopping(self) -> None:
        with self._changed:
            self._stopping = True
            self.announce()

    def _whole_entry(self, key: str) -> Entry:
        entry = self._entries[key]
        own = (activity for activity in self._activities.values() if activity.environment == key)
        entry = replace(entry, activity=_main_among(own), outcome=self._outcomes.get(key))
        if backups := self._backups.get(key):
            entry = replace(entry, undo=backups.undo, unchecked=(*entry.unchecked, *backups.unreadable))
            if backups.unreadable and entry.verdict.tone == "healthy":
                headline = "No problem found, but not everything was checked"
                entry = replace(entry, verdict=Banner("unknown", headline, " ".join(backups.unreadable)))
        if wait := self._change_waits.get(key):
            entry = replace(entry, waiting=wait.reason, waiting_task=wait.task)
        elif reason := self._check_waits.get(key):
            entry = replace(entry, waiting=reason)
        fault = self._faults.get(key)
        if fault and fault.checked_at == entry.checked_at:
            entry = replace(entry, fault=fault.reason, verdict=Banner("warning", "It cannot be checked", fault.reason))
        return entry

    def _state(self, watched: tuple[Entry, ...]) -> State:
        severities = {problem.severity for entry in watched for problem in entry.problems}
        if self._activities:
            return "checking"
        if self.listed.paused:
            return "paused"
        if "error" in severities:
            return "problem"
        if severities or self.listed.lost or any(entry.fault for entry in watched):
            return "attention"
        return "healthy"

    def _is_ready(self, notice: Notice) -> bool:
        """A problem's notice waits until its entry shows it."""
        entry = self._entries.get(notice.environment or "")
        if entry is None or not notices.is_about_a_problem(notice):
            return True
        return bool(entry.problems or entry.notes)

    def view(self, after: int | None) -> View:
        with self._changed:
            self._changed.wait_for(lambda: self._revision != after or self._stopping, _LONGEST_WAIT_S)
            watched = _told_apart([self._whole_entry(key) for key in self.listed.watched])
            return View(
                self._revision,
                self._state(watched),
                paused=self.listed.paused,
                stopping=self._stopping,
                watched=watched,
                found=_told_apart([self._whole_entry(key) for key in self.listed.found]),
                activity=_main_among(self._activities.values()),
                notices=tuple(filter(self._is_ready, notices.pending())),
                fault=LOST if self.listed.lost else None,
            )
