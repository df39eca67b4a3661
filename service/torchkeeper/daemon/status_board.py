"""What the tray shows: each environment's problems, and what the service is doing. A change wakes waiting clients."""

import threading
from dataclasses import replace
from typing import Literal

from torchkeeper.api import overview
from torchkeeper.daemon import notices
from torchkeeper.daemon.protocol import Activity, Entry, State, Undo, View
from torchkeeper.model import Environment, Result
from torchkeeper.store import history
from torchkeeper.store.watchlist import Watchlist
from torchkeeper.wording import rated_speed

Held = Literal["check", "fix"]
_LONGEST_WAIT_S = 3600  # frees the thread of a client that has gone away


def _entry(environment: Environment, result: Result | None) -> Entry:
    undo, last_good = overview.undoable(environment), overview.last_good(environment)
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
        self._waiting: dict[tuple[str, Held], str] = {}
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
            self.announce()

    def update(self, environment: Environment) -> None:
        with self._changed:
            entry = _entry(environment, history.latest_result(environment.id))
            if self._entries.get(environment.id, entry) != entry:
                self._entries[environment.id] = entry
                self.announce()

    def set_waiting(self, key: str, what: Held, reason: str | None) -> None:
        with self._changed:
            if self._waiting.pop((key, what), None) != reason:
                self.announce()
            if reason:
                self._waiting[key, what] = reason

    def _with_waiting(self, entry: Entry) -> Entry:
        fix, check = (self._waiting.get((entry.id, what)) for what in ("fix", "check"))
        return replace(entry, waiting=fix or check, fix_waits=bool(fix)) if fix or check else entry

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
        return "problem" if "error" in severities else "attention" if severities else "healthy"

    def view(self, after: int | None) -> View:
        with self._changed:
            self._changed.wait_for(lambda: self._revision != after or self._stopping, _LONGEST_WAIT_S)
            entries = {key: self._with_waiting(entry) for key, entry in self._entries.items()}
            watched = _told_apart([entries[key] for key in self.listed.watched])
            found = _told_apart([entries[key] for key in self.listed.found])
            # A problem that went away before anyone could be told is not worth telling.
            well = {key for key, entry in entries.items() if not entry.problems}
            news = tuple(item for item in notices.pending() if item.kind != "problem" or item.environment not in well)
            state = self._state(watched)
            return View(self._revision, state, self.listed.paused, self._stopping, watched, found, self._activity, news)
