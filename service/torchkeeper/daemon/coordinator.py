"""Wires the service's parts together, and keeps them in step with the watch list.

The file watcher sees a change, the rest detector waits until it is over, the worker runs the check, and the status
board shows the result to clients.
"""

import logging
import threading
from datetime import timedelta

from torchkeeper.api import watch_list
from torchkeeper.daemon import notices
from torchkeeper.daemon.checking import Checker
from torchkeeper.daemon.file_watcher import FileWatcher
from torchkeeper.daemon.rest_detector import RestDetector
from torchkeeper.daemon.status_board import StatusBoard
from torchkeeper.daemon.worker import Task, Worker
from torchkeeper.model import Environment
from torchkeeper.observe.environments import activity, locate, scan
from torchkeeper.observe.hardware import monitor
from torchkeeper.observe.launch import launchers
from torchkeeper.protocol.messages import Activity, Notice
from torchkeeper.store import settings, watchlist
from torchkeeper.system import files, memory, paths, processes
from torchkeeper.workflows import guarding, schedule, status
from torchkeeper.workflows.launch_settings import app_launch, remember_launch

_APPS_AT_A_TIME = 5
log = logging.getLogger(__name__)


class Coordinator:
    def __init__(self) -> None:
        self.settings = settings.Settings()
        self._mistake: str | None = None
        self.board = StatusBoard()
        self.rest_detector = RestDetector(self.find, self._at_rest, lambda: self.settings.installer_timeout_s)
        self.watcher = FileWatcher(self.rest_detector.stir)
        self.checker = Checker(self.board, lambda: self.settings, self.rest_detector.is_stirred)
        self.worker = Worker(self._on_idle)
        self.checker.on_new_hardware = self.rescan
        self._refreshing = threading.Lock()
        self._own_files: object = None
        self._driver = ""
        self._known_pids: set[int] = set()
        self._rescans = 0

    def find(self, key: str) -> Environment | None:
        listed = self.board.listed
        return listed.watched.get(key) or listed.found.get(key)

    def begin(self) -> None:
        self._read_hardware()
        self.refresh()
        watched = self.board.listed.watched
        status.recover_all(watched.values())  # what cannot be recovered is reported by that environment's check
        self.checker.to_announce |= watched.keys()  # the service may have ended between a check and its notice
        self.worker.add(Task("announce", lambda task: None))
        self.scan_if_due()

    def end(self) -> None:
        self.board.set_stopping()
        self.worker.stop()
        self.watcher.close()

    def _read_hardware(self) -> None:
        self._driver = monitor.driver_signature()
        self.checker.cards = monitor.identity(monitor.read_hardware())

    def _own_files_now(self) -> object:
        home = paths.home_location()
        return [files.signature(home / name) for name in ("settings.toml", "environments.json")]

    def refresh(self) -> None:
        """Reads the settings, the watch list and the latest results again."""
        with self._refreshing:
            self._own_files = self._own_files_now()
            self.settings, mistake = settings.load()
            if mistake and mistake != self._mistake:
                notices.post(Notice("failed", "There is a mistake in torchkeeper's settings", mistake))
            self._mistake = mistake
            before, listed = self.board.listed, watchlist.load()
            if listed.lost and not before.lost:
                notices.post(Notice("failed", "torchkeeper has lost its watch list", watchlist.LOST))
            self.board.show(listed)
            self.worker.set_paused(listed.paused)
            for key in before.watched.keys() - listed.watched.keys():
                self.watcher.forget(key)
                self.worker.cancel(lambda task: task.key == f"check {key}")  # noqa: B023
            for key in (listed.watched.keys() - before.watched.keys()) | (listed.found.keys() - before.found.keys()):
                self.rest_detector.stir(key)

    def glance(self) -> None:
        self.watcher.glance()
        for notice in dict.fromkeys(notices.about_stop(*stop) for stop in guarding.take_stops()):
            notices.post(notice)
            self.board.announce()
        if self._own_files_now() != self._own_files:
            self.refresh()

    def _at_rest(self, environment: Environment) -> None:
        if environment.id in self.board.listed.watched:
            self.watcher.watch(environment, app_launch(environment))
            self.checker.to_announce.add(environment.id)
        self.worker.add(self.checker.task(environment))

    def rescan(self) -> None:
        """Finds what no event told of: changes made during sleep, new launch settings, the weekly recheck."""
        of_user = launchers.of_user()
        watched = list(self.board.listed.watched.values())
        self._rescans += 1
        for index, environment in enumerate(watched):
            trigger = schedule.current_trigger(environment, self.checker.cards, of_user)
            # The app's stamp looks at every package and node, and the watcher misses little of that: they take turns.
            has_turn = (index - self._rescans * _APPS_AT_A_TIME) % len(watched) < _APPS_AT_A_TIME
            is_due = self.checker.is_due(environment, trigger)
            is_due = is_due or (has_turn and self.checker.is_app_due(environment, of_user))
            if is_due and environment.site_packages.is_dir() and not self.rest_detector.is_stirred(environment.id):
                self.rest_detector.stir(environment.id)

    def sweep(self) -> None:
        """Looks at the driver, and at the Python processes that have started since the last sweep."""
        if monitor.driver_signature() != self._driver:
            self._read_hardware()
            self.rescan()
        pids = processes.pids()
        started = processes.python_processes(pids - self._known_pids)
        self._known_pids = pids
        for key, watched in self.board.listed.watched.items():
            if activity.installers(watched, started):  # still downloading; uv's own changes are over in a moment
                self.rest_detector.stir(key)
        for process in (process for process in started if not activity.is_probe(process)):
            for environment in scan.of_running([process]):
                self._note_running(environment, process)

    def _note_running(self, environment: Environment, process: processes.Process) -> None:
        if not locate.has_torch(environment.site_packages) or activity.app_process(environment, [process]) is None:
            return
        if environment.id not in self.board.listed.watched:
            if self.settings.scan and (new := watch_list.note_found([environment])):
                notices.post(notices.about_found(new))
                self.refresh()
        elif activity.uses_torch(process, environment):
            if process.variables() and activity.is_the_app(process, environment):
                remember_launch(environment, launchers.of_process(process))
                self.rest_detector.stir(environment.id)
        elif process.is_young():
            self._known_pids.discard(process.pid)  # it may not have got to torch yet

    def scan_if_due(self) -> None:
        last = self.board.listed.scanned_at
        if self.settings.scan and (last is None or schedule.age(last) > timedelta(days=1)):
            self.worker.add(Task("scan", self.scan))

    def scan(self, task: Task) -> None:
        is_first = self.board.listed.scanned_at is None and not self.board.listed.watched
        self.board.set_activity(Activity("scan", "Looking for PyTorch installs"))
        try:
            found, new = watch_list.discover()
            self.refresh()
            waiting = list(self.board.listed.found.values())
            if new or (is_first and waiting) or (task.by_user and waiting):
                notices.post(notices.about_found(new or waiting))
            elif (is_first or task.by_user) and not found.environments:
                notices.post(notices.about_found([]))
            elif task.by_user:
                notices.post(Notice("healthy", "No new PyTorch install", "torchkeeper knows all that it could find."))
        finally:
            self.board.set_activity(None)

    def _on_idle(self) -> None:
        """Announces new problems once the queue is empty, so that environments with one cause get one notice."""
        keys, watched = set(self.checker.to_announce), self.board.listed.watched
        self.checker.to_announce -= keys
        if notices.announce_problems(watched[key] for key in sorted(keys) if key in watched):
            self.board.announce()
        memory.give_back_free_memory()
