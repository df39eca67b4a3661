"""Wires the service's parts together, and keeps them in step with the watch list.

The file watcher sees a change, the debouncer waits until it is over, the worker has a child process run the check, and
the status board shows the result to clients.
"""

import contextlib
import threading
from dataclasses import replace
from datetime import timedelta

from torchkeeper.daemon import notices, orders
from torchkeeper.daemon.checking import Checker
from torchkeeper.daemon.debouncer import Debouncer
from torchkeeper.daemon.file_watcher import FileWatcher
from torchkeeper.daemon.followers import Followers
from torchkeeper.daemon.reader import Reader
from torchkeeper.daemon.status_board import StatusBoard
from torchkeeper.daemon.supervisor import Supervisor
from torchkeeper.daemon.worker import Task, TaskKey, Worker
from torchkeeper.errors import TorchkeeperError
from torchkeeper.knowledge.apps import profile_of
from torchkeeper.model import Environment
from torchkeeper.observe.environments import activity, locate, scan
from torchkeeper.observe.hardware import monitor
from torchkeeper.observe.launch import launchers
from torchkeeper.protocol.messages import Activity, Notice
from torchkeeper.protocol.requests import Scan
from torchkeeper.store import settings, watchlist
from torchkeeper.system import files, paths, processes
from torchkeeper.wording import age
from torchkeeper.workflows import guarding, locking, schedule, watching
from torchkeeper.workflows.launch_settings import app_launch, remember_launch


class Coordinator:
    def __init__(self) -> None:
        self.settings = settings.Settings()
        self._mistake: str | None = None
        self.board = StatusBoard()
        self.debouncer = Debouncer(self.find, self._on_settled, lambda: self.settings.installer_timeout_s)
        self.watcher = FileWatcher(self.debouncer.touch)
        self.worker = Worker(self._announce_problems)
        self.checker = Checker(self.board, self.worker, lambda: self.settings, self.debouncer.is_pending)
        self.checker.on_new_hardware = self.rescan
        self.followers = Followers(self._on_run_news)
        self.reader = Reader()
        self._refreshing = threading.Lock()
        self._announcing = threading.Lock()
        self._own_files: object = None
        self._driver = ""
        self._known_pids: set[int] = set()

    def find(self, key: str) -> Environment | None:
        listed = self.board.listed
        return listed.watched.get(key) or listed.found.get(key)

    def begin(self) -> None:
        self._read_hardware()
        for environment in watchlist.load().watched.values():
            with contextlib.suppress(TorchkeeperError):  # what cannot be recovered is reported by its check
                locking.recover(environment)
        self.refresh()
        # The service may have ended between a check and its notice.
        self.checker.to_announce.update(self.board.listed.watched)
        with contextlib.suppress(TorchkeeperError):  # a history that cannot be written must not stop the start
            self._announce_problems()
        self.scan_if_due()

    def end(self) -> None:
        self.board.set_stopping()
        self.followers.want({})
        self.worker.stop()
        self.watcher.close()
        self.reader.end()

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
            before = self.board.listed
            listed = watchlist.load()
            if listed.lost and not before.lost:
                notices.post(Notice("failed", "torchkeeper has lost its watch list", watchlist.LOST))
            self.board.show(listed)
            self.worker.set_paused(listed.paused)
            may_read = self.settings.read_runs and not listed.paused
            readable = {key: each for key, each in listed.watched.items() if may_read and profile_of(each.app).runs}
            if self.followers.want(readable):
                self._known_pids = set()  # its app may be open already
            dropped = before.watched.keys() - listed.watched.keys()
            for key in dropped:
                self.watcher.forget(key)
            for task in self.worker.cancel(lambda task: task.key.environment in dropped):
                self.board.end_change_wait(task.id)
            for key in (listed.watched.keys() - before.watched.keys()) | (listed.found.keys() - before.found.keys()):
                self.debouncer.touch(key)

    def poll_files(self) -> None:
        self.watcher.poll()
        for notice in dict.fromkeys(notices.about_stop(*stop) for stop in guarding.take_stops()):
            notices.post(notice)
            self.board.announce()
        if self._own_files_now() != self._own_files:
            self.refresh()

    def _on_settled(self, environment: Environment) -> None:
        if environment.id in self.board.listed.watched:
            self.watcher.watch(environment, app_launch(environment))
            self.checker.to_announce.add(environment.id)
        self.worker.add(self.checker.task(environment))

    def _on_run_news(self, environment: Environment) -> None:
        self.worker.add(self.checker.task(environment))
        self.board.announce()

    def rescan(self) -> None:
        """Finds what no event told of: changes made during sleep, new launch settings, the weekly recheck."""
        of_user = launchers.of_user()
        for environment in list(self.board.listed.watched.values()):
            if self.debouncer.is_pending(environment.id) or not environment.site_packages.is_dir():
                continue
            trigger = schedule.current_trigger(environment, self.checker.cards, of_user)
            if self.checker.is_due(environment, trigger) or self.checker.is_app_due(environment, of_user):
                self.debouncer.touch(environment.id)

    def poll_processes(self) -> None:
        """Looks at the driver, and at the Python processes that have started since the last time."""
        if monitor.driver_signature() != self._driver:
            self._read_hardware()
            self.rescan()
        pids = processes.pids()
        started = processes.python_processes(pids - self._known_pids)
        self._known_pids = pids
        for key, watched in self.board.listed.watched.items():
            if activity.installers(watched, started):  # still downloading; uv's own changes are over in a moment
                self.debouncer.touch(key)
        for process in started:
            for environment in scan.of_running([process]):
                self._note_running(environment, process)
        self.followers.poll_log_files()

    def _note_running(self, environment: Environment, process: processes.Process) -> None:
        if not locate.has_torch(environment.site_packages) or activity.app_process(environment, [process]) is None:
            return
        if environment.id not in self.board.listed.watched:
            if self.settings.scan and (new := watching.note_found([environment])):
                notices.post(notices.about_found(new))
                self.refresh()
        elif activity.uses_torch(process, environment):
            if process.variables() and activity.is_the_app(process, environment):
                remember_launch(environment, launchers.of_process(process))
                self.debouncer.touch(environment.id)
                self.followers.follow(self.board.listed.watched[environment.id], process.pid)
        elif process.is_young():
            self._known_pids.discard(process.pid)  # it may not have got to torch yet

    def scan_if_due(self) -> None:
        last = self.board.listed.scanned_at
        if self.settings.scan and (last is None or age(last) > timedelta(days=1)):
            self.worker.add(self.scan_task(by_user=False))

    def scan_task(self, by_user: bool) -> Task:
        return Task(TaskKey(Scan(), by_user), self._scan)

    def _scan(self, task: Task) -> None:
        by_user = task.key.by_user
        is_first = self.board.listed.scanned_at is None and not self.board.listed.watched
        self.board.set_activity(task.id, Activity("scan", "Looking for PyTorch installs"))
        try:
            with self.worker.precedence(None) if by_user else contextlib.nullcontext():
                discovered = Supervisor(self.board.set_backups).ask(orders.Discover(), orders.Discovered)
            self.refresh()
            if notice := self._about_scan(discovered, is_first, by_user):
                notices.post(replace(notice, task=task.id))
        finally:
            self.board.set_activity(task.id, None)
            self.board.announce()

    def _about_scan(self, discovered: orders.Discovered, is_first: bool, by_user: bool) -> Notice | None:
        if discovered.new:
            return notices.about_found(discovered.new)
        if not (is_first or by_user):
            return None
        unwatched = list(self.board.listed.found.values())
        if unwatched or not discovered.count:
            return notices.about_found(unwatched)
        if by_user:
            return Notice("healthy", "No new PyTorch install", "torchkeeper knows all that it could find.")
        return None

    def _announce_problems(self) -> None:
        """Called once the queue is empty, so that environments with one cause get one notice."""
        with self._announcing:
            keys = set(self.checker.to_announce)
            self.checker.to_announce -= keys
            watched = self.board.listed.watched
            if notices.announce_problems(watched[key] for key in sorted(keys) if key in watched):
                self.board.announce()
