"""The service's process: one for each user, with its log, its timers and its way of stopping."""

import logging
import logging.handlers
import os
import signal
import sys
import threading
import time

from torchkeeper import __version__, secrets
from torchkeeper.daemon.coordinator import Coordinator
from torchkeeper.daemon.file_watcher import GLANCE_S
from torchkeeper.daemon.requests import Requests
from torchkeeper.daemon.timers import Timers
from torchkeeper.errors import TorchkeeperError
from torchkeeper.protocol import transport
from torchkeeper.store import watchlist
from torchkeeper.system import files, locks, memory, own_files, paths

_SWEEP_S = 10
log = logging.getLogger(__name__)


def _start_logging() -> None:
    handlers: list[logging.Handler] = [
        logging.handlers.RotatingFileHandler(
            paths.log_folder() / "service.log",
            maxBytes=10**6,
            backupCount=3,
            encoding="utf-8",
            errors="backslashreplace",
        )
    ]
    handlers += [logging.StreamHandler()] if sys.stderr else []  # pythonw has none
    for handler in handlers:
        handler.setFormatter(secrets.LogFormatter("%(asctime)s %(levelname)s %(message)s"))
    logging.basicConfig(handlers=handlers, level=logging.WARNING)
    logging.getLogger("torchkeeper").setLevel(logging.INFO)


def _clear_old_scratch() -> None:
    """Removes what a killed check left behind, and the bytecode of environments that are not watched."""
    in_use = set(map(paths.bytecode_folder, watchlist.load().watched))
    for folder in set(paths.subfolder("scratch").glob(f"{paths.OWN_PREFIX}*")) - in_use:
        if time.time_ns() - (files.signature(folder) or (0, time.time_ns()))[1] > 86400e9:
            own_files.remove_tree(folder)


def _timers(coordinator: Coordinator) -> Timers:
    timers, minutes = Timers(), coordinator.settings.rescan_minutes

    def glance() -> None:
        nonlocal minutes
        coordinator.glance()
        if coordinator.settings.rescan_minutes != minutes:
            minutes = coordinator.settings.rescan_minutes
            timers.repeat(coordinator.rescan, minutes * 60)

    timers.repeat(glance, GLANCE_S)
    timers.repeat(coordinator.sweep, _SWEEP_S)
    timers.repeat(coordinator.rescan, minutes * 60)
    timers.repeat(coordinator.scan_if_due, 3600)
    return timers


def serve() -> None:
    with locks.attempt(paths.home() / "service.lock") as is_only_one:
        if not is_only_one:
            raise TorchkeeperError("The torchkeeper service is running already.")
        if "TORCHKEEPER_HOME" in os.environ:
            os.environ["TORCHKEEPER_HOME"] = str(paths.home())  # it may be relative to the folder we are leaving
        os.chdir(paths.home())  # a working folder cannot be deleted on Windows, nor unmounted on Linux
        memory.use_one_heap()
        _start_logging()
        _clear_old_scratch()
        stopping, coordinator = threading.Event(), Coordinator()
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, lambda *_: stopping.set())
        coordinator.begin()
        server, timers = transport.Server(Requests(coordinator, stopping.set)), _timers(coordinator)
        timers.start()
        log.info("torchkeeper %s is running", __version__)
        while not stopping.wait(1 if paths.WINDOWS else None):  # Windows delivers Ctrl+C only between waits
            pass
        timers.stop()
        coordinator.end()
        time.sleep(0.2)  # lets the last replies go out
        server.close()
        log.info("Stopped")
