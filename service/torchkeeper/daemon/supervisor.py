"""Has heavy work done by a child process, so that the memory it takes is given back and the service stays small."""

import contextlib
import logging
import os
import subprocess
import sys
import tempfile
from collections.abc import Callable
from typing import IO, Any, TypeVar

from torchkeeper import codec
from torchkeeper.daemon import orders
from torchkeeper.errors import Cancelled, InUse, RecoveryNeeded, RecoveryWaits, TorchkeeperError
from torchkeeper.model import Environment
from torchkeeper.system import children, paths
from torchkeeper.workflows.errors import NoTorch

T = TypeVar("T")
log = logging.getLogger(__name__)

if sys.platform == "win32":
    _APART: dict[str, Any] = {"creationflags": subprocess.CREATE_NO_WINDOW}
else:
    _APART: dict[str, Any] = {"start_new_session": True}  # Ctrl+C is for the service, which then stops the child


class ChildFailed(TorchkeeperError):
    """The child crashed, was killed, or met a mistake of ours. The log has the details."""


def _child_command() -> list[str]:
    """Starts torchkeeper as this process was started: with the same flags, and the same module or script."""
    *flags, program = sys.orig_argv[1 : len(sys.orig_argv) - len(sys.argv) + 1] or [""]
    if "-m" not in flags and os.path.isfile(program):
        program = os.path.abspath(program)
    return [paths.own_python(), *flags, program, "service-child"]


_COMMAND = _child_command()  # before the service leaves the folder that a script's path may be relative to


class Supervisor:
    """Runs one order. A subclass shows the progress, and stops the child by raising from `answer`.

    The child then rolls back what it has changed, as it does when the service is gone, and `run` raises that error.
    """

    def __init__(self, on_backups: Callable[[orders.Backups], None], environment: Environment | None = None) -> None:
        self._on_backups = on_backups
        self._subject = environment
        self._objection: Exception | None = None

    def say(self, text: str, fraction: float | None) -> None:
        pass

    def answer(self, question: orders.Question) -> None:
        pass

    def ask(self, order: orders.Order, kind: type[T]) -> T:
        return codec.from_plain(kind, self.run(order))

    def run(self, order: orders.Order) -> Any:
        with tempfile.TemporaryFile() as printed:
            child = subprocess.Popen(_COMMAND, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=printed, **_APART)
            assert child.stdin and child.stdout
            try:
                outcome = self._converse(order, child.stdin, child.stdout)
            finally:
                with contextlib.suppress(OSError):
                    child.stdin.close()
                child.stdout.close()
                status = child.wait()
            if outcome is None:
                raise self._crash(status, printed)
        if isinstance(outcome, orders.Failed):
            raise self._error(outcome)
        return outcome.value

    def _converse(
        self, order: orders.Order, to_child: IO[bytes], from_child: IO[bytes]
    ) -> orders.Done | orders.Failed | None:
        def send(line: bytes) -> None:
            with contextlib.suppress(OSError):  # a child that has died shows by the end of its reports
                to_child.write(line)
                to_child.flush()

        send(f"{codec.dumps(orders.OrderLine(order))}\n".encode())
        for line in from_child:
            try:
                report = codec.loads(orders.ReportLine, line.decode()).report
            except ValueError:  # cut short by its death, or printed by a start-up file of our own Python
                log.warning("The child printed: %r", line[:200])
                continue
            match report:
                case orders.Done() | orders.Failed():
                    return report
                case orders.Say(text, fraction):
                    self.say(text, fraction)
                case orders.Log(level, text):
                    log.log(level, "%s", text)
                case orders.Backups():
                    self._on_backups(report)
                case _:
                    send(self._verdict(report))
        return None

    def _verdict(self, question: orders.Question) -> bytes:
        if self._objection is None:
            try:
                self.answer(question)
            except Exception as objection:
                self._objection = objection
        return orders.GO_ON if self._objection is None else orders.STOP

    def _crash(self, status: int, printed: IO[bytes]) -> ChildFailed:
        how = children.describe_exit(status)
        printed.seek(0)
        log.error("The child ended early (%s). %s", how, printed.read()[-4000:].decode(errors="replace"))
        return ChildFailed(f"The process that did the work ended early ({how}). The log is in {paths.log_folder()}.")

    def _error(self, failed: orders.Failed) -> Exception:
        match failed.kind:
            case "cancelled":
                return self._objection or Cancelled()
            case "no-torch" if self._subject:
                return NoTorch(self._subject)
            case "in-use":
                return InUse(failed.message)
            case "recovery-waits":
                return RecoveryWaits(failed.message)
            case "recovery-needed":
                return RecoveryNeeded(failed.message)
            case "unexpected":
                return ChildFailed(f"Something went wrong. The log in {paths.log_folder()} says more.")
            case _:
                return TorchkeeperError(failed.message)
