"""Notices that an environment's files may have changed. Only a hint: the rest detector decides what it means."""

import contextlib
import os
import sys
import threading
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from torchkeeper.model import Environment, Launch
from torchkeeper.observe.apps.app_parts import places_to_watch
from torchkeeper.observe.launch.launchers import launcher_files
from torchkeeper.observe.packages import binaries
from torchkeeper.observe.packages.torch_files import library_folders
from torchkeeper.system import files, paths

# On Windows an open watch keeps the user from renaming or deleting the folders above it, so there we only look.
GLANCE_S = 2 if paths.WINDOWS else 5

Sight = list[tuple[int, int, int] | None]


def _look(places: list[str]) -> Sight:
    sight: Sight = []
    for place in places:
        try:
            status = os.stat(place)
            sight.append((status.st_ino, status.st_mtime_ns, status.st_size))
        except OSError:
            sight.append(None)
    return sight


class _Group:
    """Places that are looked at together. To keep a glance cheap, only `at_a_time` environments get their turn."""

    def __init__(self, places: Iterable[Path | str], at_a_time: int) -> None:
        self.places, self.at_a_time = [str(place) for place in places], at_a_time
        self.seen = _look(self.places)

    def has_changed(self) -> bool:
        before, self.seen = self.seen, _look(self.places)
        return before != self.seen


@dataclass
class _Watch:
    groups: tuple[_Group, ...]
    native: Any = None


class FileWatcher:
    def __init__(self, on_change: Callable[[str], None]) -> None:
        self._on_change = on_change
        self._watches: dict[str, _Watch] = {}
        self._lock = threading.Lock()
        self._turn = 0
        self._observer: Any = None

    def _subscribe(self, environment: Environment) -> Any:
        """Asks the system for file events. None if it has none to give; `glance` then has to do."""
        if paths.WINDOWS:
            return None
        from watchdog import events, observers, version

        # Before version 7 each watch takes one of the user's 128 inotify instances, which their desktop needs too.
        most = 64 if version.VERSION_MAJOR >= 7 else 16
        if sum(watch.native is not None for watch in self._watches.values()) >= most:
            return None
        on_change, key = self._on_change, environment.id

        class Handler(events.FileSystemEventHandler):
            def on_any_event(self, event: events.FileSystemEvent) -> None:
                on_change(key)

        # Not opening and closing: every start of Python reads the .pth files, the probe's too.
        wanted = [events.FileCreatedEvent, events.FileDeletedEvent, events.FileMovedEvent, events.FileModifiedEvent]
        wanted += [events.DirCreatedEvent, events.DirDeletedEvent, events.DirMovedEvent]
        try:
            if self._observer is None:
                self._observer = observers.Observer()
                self._observer.start()
            return self._observer.schedule(Handler(), str(environment.site_packages), event_filter=wanted)
        except OSError:
            return None

    def _unsubscribe(self, watch: _Watch | None) -> None:
        if watch and watch.native:
            with contextlib.suppress(KeyError, OSError):
                self._observer.unschedule(watch.native)

    def watch(self, environment: Environment, launch: Launch) -> None:
        """Starts watching from the present state. An old watch is replaced, as it would follow a renamed folder."""
        site = environment.site_packages
        folders = [folder for folder in library_folders(site) if folder.is_dir()]
        libraries = [
            item.path for folder in folders for item in files.entries(folder) if binaries.is_library(item.name)
        ]
        libraries += [item.path for item in files.entries(site) if item.name.endswith(".pth")]
        # The interpreter shows a venv that was rebuilt with another Python, and so with another site-packages.
        named = (environment.python, *folders[:1], *(folder for folder in folders if "cudnn" in folder.parts))
        top = _Group([site], sys.maxsize)
        # Copying over a library changes no folder.
        of_app, of_nodes = places_to_watch(environment, launch)
        often = _Group((*named, *launcher_files(environment), *of_app), 10)
        new = _Watch((top, often, _Group((*libraries, *of_nodes), 3)))
        with self._lock:
            old = self._watches.pop(environment.id, None)
            self._unsubscribe(old)
            new.native = self._subscribe(environment) if top.seen[0] else None
            self._watches[environment.id] = new

    def forget(self, key: str) -> None:
        with self._lock:
            self._unsubscribe(self._watches.pop(key, None))

    def glance(self) -> None:
        """Polls for what raises no event: a renamed venv, a drive that is back, a launcher, a node, a copied file."""
        with self._lock:
            watches = list(self._watches.items())
        self._turn += 1
        for index, (key, watch) in enumerate(watches):
            for group in watch.groups:
                if (index - self._turn * group.at_a_time) % len(watches) < group.at_a_time and group.has_changed():
                    self._on_change(key)

    def close(self) -> None:
        if self._observer:
            self._observer.stop()
