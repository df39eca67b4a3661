"""What the tray shows: each environment's problems, and what the service is doing. A change wakes waiting clients."""

import threading
from dataclasses import replace
from typing import Literal

from torchkeeper.daemon import notices
from torchkeeper.model import Environment, Result
from torchkeeper.protocol.messages import Activity, Entry, Point, State, Undo, View
from torchkeeper.store import history
from torchkeeper.store.watchlist import LOST, Watchlist
from torchkeeper.wording import app_line, listing, rated_speed
from torchkeeper.workflows import status

Held = Literal["check", "fix"]
_MOST_POINTS = 12
_LONGEST_WAIT_S = 3600  # frees the thread of a client that has gone away


def _entry(environment: Environment, result: Result | None) -> Entry:
    undo, last_good = status.undoable(environment), status.last_good(environment)
    is_there = environment.site_packages.is_dir()
    return Entry(
        environment.id,
        environment.name,
        str(environment.prefix),
        result.torch.version if result and result.torch else None,
        result.checked_at if result else None,
        tuple(map(notices.as_problem, result.problems)) if result and is_there else (),
        None if is_there else "Its folder is gone, or its drive is not connected.",
        undo=Undo(undo[0].id, undo[1]) if undo else None,
        last_good=last_good.torch if last_good else None,
        speed=rated_speed(result),
        unchecked=(*result.unchecked, *status.unreadable(environment, result)) if result and is_there else (),
        app=app_line(result) if result else None,
        is_app_untested=result is not None and not result.tested["app"],
        notes=tuple(map(notices.as_problem, result.reminders)) if result and is_there else (),
        has_old_failure=bool(result and is_there and result.has_old_failure),
        points=tuple(
            Point(point.id, point.saved_at, listing(point.differences, 2), point.by_user)
            for point in status.other_points(environment)[:_MOST_POINTS]
        ),
        is_guarded=status.is_guarded(environment),
    )


def _told_apart(entries: list[Entry]) -> tuple[Entry, ...]:
    """Sorts the entries, and adds to equal names the first folder in which their paths differ."""
    by_name: dict[str, list[list[str]]] = {}
    parts = {entry.id: entry.prefix.replace("\\", "/").split("/") for entry in entries}
    for entry in entries:
        by_name.setdefault(entry.name, []).append(parts[entry.id])
    depths = {
        name: next((i for i, level in enumerate(zip(*group, strict=False)) if len(set(level)) > 1), -1)
        for name, group in by_name.items()
        if len(group) > 1
    }
    named = [
        replace(entry, name=f"{entry.name} ({parts[entry.id][depths[entry.name]]})") if entry.name in depths else entry
        for entry in entries
    ]
    return tuple(sorted(named, key=lambda entry: entry.name.lower()))


class StatusBoard:
    def __init__(self) -> None:
        self._changed = threading.Condition()
        self._revision = 0
        self._entries: dict[str, Entry] = {}
        self._waiting: dict[tuple[str, Held], tuple[str, str | None]] = {}  # the reason, and the task
        self._faults: dict[str, tuple[str, str | None]] = {}  # the reason, and the time of the check before it
        self._activity: Activity | None = None
        self._stopping = False
        self.listed = Watchlist()

    def announce(self) -> None:
        with self._changed:
            self._revision += 1
            self._changed.notify_all()

    def show(self, listed: Watchlist) -> None:
        """Reads again the environments that are new, or that someone else has checked."""
        environments = listed.found | listed.watched
        results = history.latest_results(environments)
        with self._changed:
            entries = {}
            for key, environment in environments.items():
                old, result = self._entries.get(key), results.get(key)
                problems = len(result.problems) if result else 0
                is_current = old and (old.checked_at, len(old.problems)) == (result and result.checked_at, problems)
                entries[key] = old if old and is_current else _entry(environment, result)
            self.listed, self._entries = listed, entries
            notices.withdraw_outdated(listed.watched)
            self.announce()

    def update(self, environment: Environment) -> None:
        with self._changed:
            entry = _entry(environment, history.latest_result(environment.id))
            notices.withdraw_outdated(self.listed.watched)
            if self._entries.get(environment.id, entry) != entry:
                self._entries[environment.id] = entry
                self.announce()

    def set_waiting(self, key: str, what: Held, reason: str | None, task: str | None = None) -> None:
        """With no reason, ends the wait, unless it is another task's."""
        with self._changed:
            before = self._waiting.get((key, what))
            if reason:
                self._waiting[key, what] = reason, task
            elif before and task in (None, before[1]):
                del self._waiting[key, what]
            if self._waiting.get((key, what)) != before:
                self.announce()

    def set_fault(self, key: str, reason: str | None) -> None:
        """Says why an environment could not be checked. A later check, by anyone, ends that."""
        with self._changed:
            before = self._faults.pop(key, None)
            if reason and key in self._entries:
                self._faults[key] = reason, self._entries[key].checked_at
            if self._faults.get(key) != before:
                self.announce()

    def _with_waiting(self, entry: Entry) -> Entry:
        fix, check = (self._waiting.get((entry.id, what)) for what in ("fix", "check"))
        if held := fix or check:
            entry = replace(entry, waiting=held[0], fix_waits=bool(fix), waiting_task=fix[1] if fix else None)
        fault = self._faults.get(entry.id)
        return replace(entry, fault=fault[0]) if fault and fault[1] == entry.checked_at else entry

    def set_activity(self, activity: Activity | None) -> None:
        with self._changed:
            if activity != self._activity:
                self._activity = activity
                self.announce()

    def set_stopping(self) -> None:
        self._stopping = True
        self.announce()

    def _state(self, watched: tuple[Entry, ...]) -> State:
        severities = {problem.severity for entry in watched for problem in entry.problems}
        if self._activity:
            return "checking"
        if self.listed.paused:
            return "paused"
        is_blind = self.listed.lost or any(entry.fault for entry in watched)
        return "problem" if "error" in severities else "attention" if severities or is_blind else "healthy"

    def view(self, after: int | None) -> View:
        with self._changed:
            self._changed.wait_for(lambda: self._revision != after or self._stopping, _LONGEST_WAIT_S)
            entries = {key: self._with_waiting(entry) for key, entry in self._entries.items()}
            watched = _told_apart([entries[key] for key in self.listed.watched])
            found = _told_apart([entries[key] for key in self.listed.found])
            # A problem's notice waits until its entry shows it.
            well = {key for key, entry in entries.items() if not (entry.problems or entry.notes)}
            news = tuple(i for i in notices.pending() if not (notices.is_about_a_problem(i) and i.environment in well))
            state, paused, fault = self._state(watched), self.listed.paused, LOST if self.listed.lost else None
            return View(self._revision, state, paused, self._stopping, watched, found, self._activity, news, fault)
