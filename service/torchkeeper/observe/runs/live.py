"""Follows one start of a running ComfyUI through its server.

A poll reads the last lines of its log. Only if those tell of a job is the history asked for.
"""

import contextlib
import time
from dataclasses import replace
from datetime import datetime

import msgspec

from torchkeeper.knowledge.apps.profile import Runs
from torchkeeper.model import AppError, SeenJob
from torchkeeper.observe.runs import console, history, log_files, node_types
from torchkeeper.observe.runs.host_load import HostLoad
from torchkeeper.observe.runs.jobs import JobReader, Setting
from torchkeeper.observe.runs.server import Closed, Server, Unreadable
from torchkeeper.system.processes import Process

_LOG_LENGTH = 300
_MOST_LOG_BYTES = 2_000_000
_HISTORY_EVERY_S = 15  # the app may be set to print nothing
_TYPES_PATIENCE_S = 120


class _Write(msgspec.Struct, frozen=True):
    t: str  # the local time
    m: str

    @property
    def at(self) -> float:
        with contextlib.suppress(ValueError, OverflowError, OSError):
            return datetime.fromisoformat(self.t).timestamp()
        return 0


class _Log(msgspec.Struct):
    entries: list[_Write]


class _System(msgspec.Struct):
    argv: list[str] = []


class _Stats(msgspec.Struct):
    system: _System
    devices: list[object]


def server_of(process: Process, runs: Runs) -> Server | None:
    """At the port that the app was told to use. A node may have a server of its own at another."""
    ports = process.loopback_ports()
    wanted = log_files.option_value(process.command, runs.port_option) or str(runs.port)
    if wanted == "0" and len(ports) == 1:  # any free port
        wanted = str(next(iter(ports)))
    return next((Server(address, port) for port, address in ports.items() if str(port) == wanted), None)


class LiveApp:
    def __init__(self, server: Server, app: str | None, load: HostLoad, setting: Setting) -> None:
        """Raises Unreadable."""
        self._server = server
        self._load = load
        self.arguments = server.get("/system_stats", _Stats, 1_000_000).system.argv  # with our hook's flags
        self._writes = self._read_log()
        self.start_log = self.log
        self.started = next((write.at for write in reversed(self._writes) if console.STARTED in write.m), None)
        self.types = node_types.read(replace(server, patience_s=_TYPES_PATIENCE_S))
        self.broken_types = dict(console.broken_types(app, "".join(write.m for write in self._read_log())))
        self._reader = JobReader(app, self.types, setting, self.arguments)
        self.refusals: dict[str, AppError] = {}  # those that the last poll found
        self._known: set[str] = set()
        self._history_due = 0.0
        self._running: tuple[history.Queued, float] | None = None  # with the time that it was first seen
        self._polled = time.time()

    @property
    def log(self) -> str:
        return "".join(write.m for write in self._writes)

    def _read_log(self) -> list[_Write]:
        try:
            return self._server.get("/internal/logs/raw", _Log, _MOST_LOG_BYTES).entries
        except Closed:
            raise
        except Unreadable:  # the jobs can be read without it
            return []

    def _printed_during(self, job: history.Finished) -> str:
        if not self._writes or self._writes[0].at > job.began:
            return ""
        return "".join(write.m for write in self._writes if job.began <= write.at <= job.ended + 0.002)

    def _new_jobs(self, expected: int) -> list[SeenJob]:
        latest = history.latest(self._server, self._known, expected)
        self._history_due = time.monotonic() + _HISTORY_EVERY_S
        keys = [job.key for job in latest]
        last_known = max((at for at, key in enumerate(keys) if key in self._known), default=-1)
        self._known = set(keys) or self._known
        self._load.poll()
        return [
            self._reader.read(job, self._printed_during(job), self._load.pace_s(job.began, job.ended))
            for job in latest[last_known + 1 :]
        ]

    def _note_running(self) -> None:
        """A crash takes the history with it."""
        with contextlib.suppress(Unreadable):
            if queued := history.running(self._server):
                self._running = queued, time.time()

    def poll(self) -> list[SeenJob]:
        """The jobs that have ended since the last poll. Raises Closed when this start is over."""
        earlier = set(self._writes)
        writes = self._read_log()
        new = [write for write in writes if write not in earlier]
        # A restart can keep the process and the port. Otherwise lines leave the log only when it is full.
        has_started = any(console.STARTED in write.m and write.at > self._polled for write in new)
        if earlier.isdisjoint(writes) and (has_started or (earlier and 0 < len(writes) < _LOG_LENGTH)):
            raise Closed("it has started anew")
        self._writes = writes
        self.refusals = console.refusals("".join(write.m for write in new))
        ended = sum(console.JOB_ENDED in write.m for write in new)
        jobs = self._new_jobs(ended) if ended or time.monotonic() >= self._history_due else []
        if jobs:
            self._running = None
        if self._running is None and (jobs or any(console.JOB_QUEUED in write.m for write in new)):
            self._note_running()
        self._polled = time.time()
        return jobs

    def unfinished(self, fatal: AppError | None) -> SeenJob | None:
        """The job that was at work at the last poll."""
        if self._running is None:
            return None
        queued, began = self._running
        return self._reader.unfinished(queued, began, self._polled, fatal)
