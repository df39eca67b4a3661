"""Follows a running app from its start to its end, and then reads the log files that it has left."""

import re
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import datetime
from functools import partial

from torchkeeper.knowledge import flags
from torchkeeper.knowledge.apps import profile_of
from torchkeeper.model import AppError, AppJob, Environment, Event, SeenJob, Start, digest
from torchkeeper.observe.environments import activity
from torchkeeper.observe.launch import app_flags, launchers
from torchkeeper.observe.packages.fingerprinting import read_hook
from torchkeeper.observe.runs import console, log_files
from torchkeeper.observe.runs.console import Loading
from torchkeeper.observe.runs.host_load import HostLoad
from torchkeeper.observe.runs.jobs import Setting
from torchkeeper.observe.runs.live import LiveApp, server_of
from torchkeeper.observe.runs.log_files import LogFile
from torchkeeper.observe.runs.server import Closed, Unreadable
from torchkeeper.payload import launch_flags
from torchkeeper.store import memos
from torchkeeper.system.processes import Process
from torchkeeper.wording import time_at
from torchkeeper.workflows.launch_settings import app_launch
from torchkeeper.workflows.runs import flag_trials, remembering

POLL_S = 2.0
_RETRY_S = 30  # with a server that cannot be read; it doubles
_LONGEST_START_S = 600
_OPTION = re.compile(r"--[A-Za-z][\w-]{0,60}")
_TIME = re.compile(r"\d{4}-\d\d-\d\d \d\d:\d\d:\d\d\.\d{3}")


def _options(command: Sequence[str], idle: Sequence[str]) -> tuple[str, ...]:
    values: dict[str, list[str]] = {}
    latest: list[str] = []
    for word in activity.option_words(command):
        if _OPTION.fullmatch(word):
            latest = values.setdefault(word, [])
        else:
            latest.append(word)
    return tuple(sorted(flags.as_option([name, *each]) for name, each in values.items() if name not in idle))


def _with_flags(environment: Environment, own: Sequence[str]) -> tuple[str, ...]:
    """A process does not show what our hook has done to its arguments."""
    ours = read_hook(environment).flags
    kept, _ = launch_flags.split(own, ours.masked, app_flags.declared(environment) if ours.masked else {})
    return (*kept, *app_flags.added_words(environment, own, ours))


def _last_start(environment: Environment) -> Start | None:
    log = memos.RUN_LOG.load(environment.id)
    return log.start if log else None


def _started_at(log: str) -> float | None:
    """The Manager writes the time before each line, or at least at the start."""
    for written in _TIME.findall(log.partition(console.STARTED)[0])[-1:]:
        with suppress(ValueError, OverflowError, OSError):
            return datetime.fromisoformat(written).timestamp()
    return None


def read_log_files(environment: Environment, command: Sequence[str] = ()) -> list[Event]:
    """For a start that failed, or that nobody followed. It also notes a crash, and returns what `add_start` does."""
    found = log_files.in_folders(
        environment, log_files.folders(environment, command or app_launch(environment).app_options)
    )
    memos.LOG_FILES.save(
        environment.id, log_files.stamp(found)
    )  # first, or a log that we fail on would be read for ever
    if not found:
        return []
    text = found[0].start()
    loading = console.loading(environment.app, text)
    began = _started_at(text) if loading.has_started else found[0].written
    last = _last_start(environment)
    if began is None or began > time.time() + 1 or (last and time_at(began - 1) <= last.moment.at):
        return []
    if not (loading.has_started or loading.stopped_by):
        return []
    options = last.moment.options if last else ()
    if loading.stopped_by:  # it may be the first start with a new flag
        ours = read_hook(environment).flags
        others = {*ours.masked, *(flag[0] for flag in ours.added)}
        kept = (option for option in options if option.partition("=")[0] not in others)
        options = tuple(sorted((*kept, *map(flags.as_option, ours.added))))
    start = remembering.start_at(environment, began, options, "")
    verdicts = remembering.add_start(environment, start, loading)
    if loading.has_started and (fatal := console.fatal_error(found[0].end())):
        job = AppJob(time_at(found[0].written), 0, "error", error=fatal.message)
        remembering.add_jobs(environment, start, [SeenJob(digest(found[0].written), job)])
    return verdicts


class Follower:
    def __init__(
        self,
        environment: Environment,
        process: Process,
        wait: Callable[[float], None],
        tell: Callable[[list[Event]], None],
    ) -> None:
        """`wait` sleeps, and raises to end it all. `tell` gets the news after anything was stored."""
        runs = profile_of(environment.app).runs
        assert runs
        self._environment = environment
        self._process = replace(process, command=_with_flags(environment, launchers.users_command(process)))
        self._runs = runs
        self._wait = wait
        self._tell = tell
        self._load = HostLoad(process.pid)
        self._began = process.started_at() or time.time()
        self._key = digest(process.pid, round(self._began, -1))
        self._options = _options(self._process.command, runs.idle_options)
        self._was_closed_at = 0.0  # when it was last seen with no server, as while it starts

    def _log_files(self) -> list[LogFile]:
        """Those that this process may have written."""
        folders = log_files.folders(self._environment, self._process.command)
        return [file for file in log_files.in_folders(self._environment, folders) if file.written >= self._began]

    def _loading(self, printed: str = "") -> Loading:
        """The server has only the last lines of the log, so that the errors may be in a file alone."""
        app = self._environment.app
        of_server = console.loading(app, printed)
        for file in self._log_files():
            of_file = console.loading(app, file.start())
            if of_file.has_started and of_server.seconds.items() <= of_file.seconds.items():
                return of_file
        return replace(of_server, has_started=True, stopped_by=None)

    def _note_start(self, live: LiveApp) -> Start:
        # Linux tells a process's start only to the second.
        began = min(max(live.started or self._began + 1, self._was_closed_at), time.time())
        last = _last_start(self._environment)
        if last and last.process == self._key and not last.unread and time_at(began) <= last.moment.at:
            return last
        options = _options(live.arguments, self._runs.idle_options) if live.arguments else self._options
        start = remembering.start_at(self._environment, began, options, self._key)
        remembering.add_start(self._environment, start, self._loading(live.start_log), live.types, live.broken_types)
        self._tell([])
        return start

    def _note_unread(self, reason: str) -> None:
        last = _last_start(self._environment)
        if last is None or last.process != self._key:
            start = remembering.start_at(self._environment, self._began, self._options, self._key)
            loading = self._loading()
            remembering.add_start(
                self._environment, replace(start, unread=reason), loading if loading.seconds else Loading(False)
            )
            self._tell([])

    def _pause(self, seconds: float) -> bool:
        """Returns whether the app is still there."""
        until = time.monotonic() + seconds
        while self._process.is_alive():
            self._load.poll()
            if time.monotonic() >= until:
                return True
            self._wait(min(POLL_S, seconds))
        return False

    def _connect(self) -> LiveApp | None:
        """None if the app ends first."""
        command = self._process.command
        moved_by = {"input": self._runs.input_option, **self._runs.picture_options}
        folders = {name: log_files.data_folder(self._environment, name, moved_by[name], command) for name in moved_by}
        if log_files.option_value(command, moved_by["temp"]):
            folders["temp"] /= "temp"  # that option names its parent
        setting = Setting(folders, partial(flag_trials.is_any_running, self._environment))
        pause_s = 0.0
        since = time.monotonic()
        while self._pause(pause_s):
            server = server_of(self._process, self._runs)
            try:
                if server:
                    return LiveApp(server, self._environment.app, self._load, setting)
                self._was_closed_at = time.time()
                if time.monotonic() - since > _LONGEST_START_S:
                    raise Unreadable("the app takes no connections at this computer's own address")
                pause_s = POLL_S / 2
            except Closed:
                pause_s = POLL_S
            except Unreadable as reason:
                self._note_unread(str(reason))
                pause_s = min(max(2 * pause_s, _RETRY_S), 3600)
        return None

    def _fatal_error(self) -> AppError | None:
        return next(filter(None, (console.fatal_error(file.end()) for file in self._log_files())), None)

    def _follow_start(self, live: LiveApp) -> None:
        start = self._note_start(live)
        pause_s, had_jobs = 0.0, False
        while self._pause(pause_s):
            try:
                jobs = live.poll()
            except Closed:
                self._was_closed_at = time.time()
                break
            except Unreadable:  # the jobs stay in its history
                pause_s = 3 * POLL_S
                continue
            # Storing costs far more than asking, so a stream of short jobs is taken in batches.
            pause_s = 6 * POLL_S if jobs and had_jobs else POLL_S
            had_jobs = bool(jobs)
            if live.refusals:
                remembering.add_refusals(self._environment, start, live.refusals)
            if jobs or live.refusals:
                self._tell(remembering.add_jobs(self._environment, start, jobs))
        self._wait(POLL_S / 2)  # a launcher may still be writing the app's last words
        if unfinished := live.unfinished(self._fatal_error()):
            self._tell(remembering.add_jobs(self._environment, start, [unfinished]))

    def follow(self) -> None:
        while live := self._connect():
            self._follow_start(live)
        self._tell(read_log_files(self._environment, self._process.command))
