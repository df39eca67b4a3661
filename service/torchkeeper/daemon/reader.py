"""Keeps a child process that reads for the window, while one is open. The service itself then stays small."""

import logging
import threading
import time

from torchkeeper import codec
from torchkeeper.daemon import orders
from torchkeeper.daemon.supervisor import Supervisor
from torchkeeper.errors import Cancelled, TorchkeeperError
from torchkeeper.protocol import transport
from torchkeeper.protocol.requests import ForReader
from torchkeeper.system import paths

_LINGER_S = 90  # a tab in the background asks only once a minute
_PATIENCE_S = 60
log = logging.getLogger(__name__)


class Reader(Supervisor):
    def __init__(self) -> None:
        super().__init__(lambda backups: None)
        self._lock = threading.Lock()
        self._thread: threading.Thread | None = None
        self._wanted_until = 0.0

    def answer(self, question: orders.Question) -> None:
        if time.monotonic() > self._wanted_until:
            raise Cancelled

    def _keep(self) -> None:
        self._objection = None
        try:
            self.run(orders.ServePages())
        except Cancelled:
            pass
        except (TorchkeeperError, OSError) as error:
            log.warning("The reader ended: %s", error)

    def want(self) -> threading.Thread:
        """Starts the child, or has it stay."""
        with self._lock:
            self._wanted_until = time.monotonic() + _LINGER_S
            if not (self._thread and self._thread.is_alive()):
                self._thread = threading.Thread(target=self._keep, name="reader", daemon=True)
                self._thread.start()
            return self._thread

    def end(self) -> None:
        self._wanted_until = 0
        if self._thread:
            self._thread.join(5)

    def forward(self, request: ForReader) -> transport.Message:
        arguments = codec.to_plain(request)
        deadline = time.monotonic() + _PATIENCE_S
        for _ in range(2):  # the first child may have been on its way out
            keeper = self.want()
            while keeper.is_alive() and time.monotonic() < deadline:
                try:
                    return transport.request_to(orders.READER, arguments["op"], _PATIENCE_S, arguments)
                except transport.ServiceDown:
                    time.sleep(0.02)
        raise TorchkeeperError(f"This page could not be read. The log in {paths.log_folder()} says more.")
