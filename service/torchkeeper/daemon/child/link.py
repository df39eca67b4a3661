"""The child's end of the pipes to the service."""

import contextlib
import logging
import os
import signal
import sys
import time
from collections.abc import Iterator

import psutil

from torchkeeper import codec
from torchkeeper.daemon import orders
from torchkeeper.errors import Cancelled
from torchkeeper.observe.environments import activity
from torchkeeper.progress import Progress
from torchkeeper.system import processes
from torchkeeper.workflows import schedule

_TICK_S = 0.1


@contextlib.contextmanager
def _suspended(pid: int) -> Iterator[None]:
    with contextlib.suppress(psutil.Error):  # it may just have ended
        psutil.Process(pid).suspend()
    try:
        yield
    finally:
        with contextlib.suppress(psutil.Error):
            psutil.Process(pid).resume()


class Link(Progress):
    """Sends the progress to the service, and raises Cancelled if that says so or is gone."""

    def __init__(self) -> None:
        # Nothing else that is printed, here or by a process that we start, may get among the reports.
        self._reports = os.fdopen(os.dup(sys.stdout.fileno()), "wb")
        os.dup2(sys.stderr.fileno(), sys.stdout.fileno())
        self._asked_at = -_TICK_S
        self._said: orders.Say | None = None
        self._is_stopped = False
        signal.signal(signal.SIGTERM, self._on_signal)  # a logout sends it to the child too

    def _on_signal(self, *signal_and_frame: object) -> None:
        self._is_stopped = True

    def read_order(self) -> orders.Order:
        return codec.loads(orders.OrderLine, sys.stdin.buffer.readline().decode()).order

    def report(self, report: orders.Report) -> None:
        with contextlib.suppress(OSError):  # the service is gone, which the next question will show
            self._reports.write(f"{codec.dumps(orders.ReportLine(report))}\n".encode())
            self._reports.flush()

    def ask(self, question: orders.Question) -> None:
        self.report(question)
        if sys.stdin.buffer.readline() != orders.GO_ON:
            self._is_stopped = True
        self._asked_at = time.monotonic()
        if self._is_stopped:
            raise Cancelled

    def say(self, text: str, fraction: float | None = None) -> None:
        if fraction is not None:
            fraction = round(fraction * 20) / 20  # each new value redraws the client's menu
        news = orders.Say(text, fraction)
        if news != self._said:
            self._said = news
            self.report(news)

    def tick(self) -> None:
        if not self._is_stopped and time.monotonic() - self._asked_at < _TICK_S:
            return
        self.ask(orders.Tick())
        if schedule.is_another_timing():
            self._stand_still()

    def _stand_still(self) -> None:
        """Downloading and unpacking wait for another's speed test. A probe has to go on, as its time-out does."""
        started = processes.python_processes({child.pid for child in psutil.Process().children(recursive=True)})
        if any(map(activity.is_probe, started)):
            return
        with contextlib.ExitStack() as stack:
            for process in started:
                stack.enter_context(_suspended(process.pid))
            while schedule.is_another_timing():
                time.sleep(_TICK_S)
                self.ask(orders.Tick())

    def wait_for(self, what: str) -> None:
        self.ask(orders.Waiting(what))


class LogForwarder(logging.Handler):
    """Only the service writes the log file, as two processes cannot rotate one."""

    def __init__(self, link: Link) -> None:
        super().__init__()
        self._link = link

    def emit(self, record: logging.LogRecord) -> None:
        self._link.report(orders.Log(record.levelno, self.format(record)))
