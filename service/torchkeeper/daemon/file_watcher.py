"""Notices that an environment's files may have changed. Only a hint: the debouncer decides what it means."""

import contextlib
import os
import threading
from collections.abc import Callable
from dataclasses import dataclass

from watchdog import events, observers, version
from watchdog.observers.api import ObservedWatch

from torchkeeper.model import Environment, Launch
from torchkeeper.observe.apps.app_parts import places_to_watch
from torchkeeper.observe.launch.launchers import launcher_files
from torchkeeper.observe.packages import binaries
from torchkeeper.observe.packages.torch_files import library_folders
from torchkeeper.system import files, paths

# On Windows an open watch keeps the user from renaming or deleting the folders above it, so there we only poll.
POLL_S = 2 if paths.WINDOWS else 5
# Before version 7 each watch takes one of the user's 128 inotify instances, which their desktop needs too.
_MOST_SUBSCRIPTIONS = 64 if version.VERSION_MAJOR >= 7 else 16
# Not opening and closing: every start of Python reads the .pth files, the probe's too.
_EVENTS: list[type[events.FileSystemEvent]] = [
    events.FileCreatedEvent,
    events.FileDeletedEvent,
    events.FileMovedEvent,
    events.FileModifiedEvent,
    events.DirCreatedEvent,
    events.DirDeletedEvent,
    events.DirMovedEvent,
]

Snapshot = list[tuple[int, int, int] | None]


def _snapshot(places: list[str]) -> Snapshot:
    snapshot: Snapshot = []
    for place in places:
        try:
            status = os.stat(place)
            snapshot.append((status.st_ino, status.st_mtime_ns, status.st_size))
        except OSError:
            snapshot.append(None)
    return snapshot


def _places(environment: Environment, launch: Launch) -> list[str]:
    site = environment.site_packages
    of_app, of_nodes = places_to_watch(environment, launch)
    # The interpreter shows a venv that was rebuilt with another Python, and so with another site-packages.
    places = [str(place) for place in (site, environment.python, *launcher_files(environment), *of_app, *of_nodes)]
    # Writing over a file changes no folder, so libraries and start-up files are polled one by one.
    places += [item.path for item in files.entries(site) if item.name.endswith(".pth")]
    for folder in library_folders(site):
        if folder.is_dir():
            places.append(str(folder))
            places += [item.path for item in files.entries(folder) if binaries.is_library(item.name)]
    return places


@dataclass
class _Watch:
    places: list[str]
    snapshot: Snapshot
    subscription: ObservedWatch | None = None


class _Handler(events.FileSystemEventHandler):
    def __init__(self, on_event: Callable[[], None]) -> None:
        self._on_event = on_event

    def on_any_event(self, event: events.FileSystemEvent) -> None:
        self._on_event()


class FileWatcher:
    def __init__(self, on_change: Callable[[str], None]) -> None:
        self._on_change = on_change
        self._watches: dict[str, _Watch] = {}
        self._lock = threading.Lock()
        self._observer = observers.Observer()
        self._observer.start()

    def _subscribe(self, environment: Environment) -> ObservedWatch | None:
        """Asks the system for file events. None if it has none to give; `poll` then has to do."""
        subscriptions = sum(watch.subscription is not None for watch in self._watches.values())
        if paths.WINDOWS or subscriptions >= _MOST_SUBSCRIPTIONS or not environment.site_packages.is_dir():
            return None
        handler = _Handler(lambda: self._on_change(environment.id))
        try:
            return self._observer.schedule(handler, str(environment.site_packages), event_filter=_EVENTS)
        except OSError:
            return None

    def _remove(self, key: str) -> None:
        watch = self._watches.pop(key, None)
        if watch and watch.subscription:
            with contextlib.suppress(KeyError, OSError):
                self._observer.unschedule(watch.subscription)

    def watch(self, environment: Environment, launch: Launch) -> None:
        """Starts watching from the present state. An old watch is replaced, as it would follow a renamed folder."""
        places = _places(environment, launch)
        snapshot = _snapshot(places)
        with self._lock:
            self._remove(environment.id)
            self._watches[environment.id] = _Watch(places, snapshot, self._subscribe(environment))

    def forget(self, key: str) -> None:
        with self._lock:
            self._remove(key)

    def poll(self) -> None:
        """Finds what raises no event: a renamed venv, a drive that is back, a launcher, a node, a copied file."""
        with self._lock:
            watches = dict(self._watches)
        for key, watch in watches.items():
            snapshot = _snapshot(watch.places)
            if snapshot != watch.snapshot:
                watch.snapshot = snapshot
                self._on_change(key)

    def close(self) -> None:
        self._observer.stop()
