"""The service's process: one for each user, with its log, its timers and its way of stopping."""

import contextlib
import logging
import logging.handlers
import os
import signal
import sys
import threading
import time

from torchkeeper import __version__, secrets
from torchkeeper.daemon.coordinator import Coordinator
from torchkeeper.daemon.file_watcher import POLL_S
from torchkeeper.daemon.handlers import Handlers
from torchkeeper.daemon.scheduler import Every, follow_clock, new_scheduler
from torchkeeper.errors import TorchkeeperError
from torchkeeper.protocol import transport
from torchkeeper.store import watchlist
from torchkeeper.system import locks, own_files, paths

_POLL_PROCESSES_S = 10
_DAY_S = 86400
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
    if sys.stderr:  # pythonw has none
        handlers.append(logging.StreamHandler())
    for handler in handlers:
        handler.setFormatter(secrets.LogFormatter("%(asctime)s %(levelname)s %(message)s"))
    logging.basicConfig(handlers=handlers, level=logging.WARNING)
    logging.getLogger("torchkeeper").setLevel(logging.INFO)


def _clear_old_scratch() -> None:
    """Removes what a killed check left behind, and the bytecode of environments that are not watched."""
    in_use = set(map(paths.bytecode_folder, watchlist.load().watched))
    for folder in set(paths.subfolder("scratch").glob(f"{paths.OWN_PREFIX}*")) - in_use:
        with contextlib.suppress(OSError):
            if time.time() - folder.stat().st_mtime > _DAY_S:
                own_files.remove_tree(folder)


def _run_timers_until(stopping: threading.Event, coordinator: Coordinator) -> None:
    minutes = coordinator.settings.rescan_minutes
    scheduler = new_scheduler()
    scheduler.add_job(coordinator.poll_files, Every(POLL_S))
    scheduler.add_job(coordinator.poll_processes, Every(_POLL_PROCESSES_S))
    scheduler.add_job(coordinator.scan_if_due, Every(3600))
    rescan = scheduler.add_job(coordinator.rescan, Every(minutes * 60))
    scheduler.start()
    while not stopping.wait(1):  # Windows delivers Ctrl+C only between waits
        follow_clock(scheduler)
        if coordinator.settings.rescan_minutes != minutes:
            minutes = coordinator.settings.rescan_minutes
            rescan.reschedule(Every(minutes * 60))
    scheduler.shutdown(wait=False)


def serve() -> None:
    with locks.attempt(paths.home() / "service.lock") as is_only_one:
        if not is_only_one:
            raise TorchkeeperError("The torchkeeper service is running already.")
        if "TORCHKEEPER_HOME" in os.environ:
            os.environ["TORCHKEEPER_HOME"] = str(paths.home())  # it may be relative to the folder we are leaving
        os.chdir(paths.home())  # a working folder cannot be deleted on Windows, nor unmounted on Linux
        _start_logging()
        _clear_old_scratch()
        stopping = threading.Event()
        coordinator = Coordinator()
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, lambda *_: stopping.set())
        coordinator.begin()
        server = transport.Server(Handlers(coordinator, stopping.set))
        log.info("torchkeeper %s is running", __version__)
        _run_timers_until(stopping, coordinator)
        coordinator.end()
        time.sleep(0.2)  # lets the last replies go out
        server.close()
        log.info("Stopped")
