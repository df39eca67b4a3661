"""Runs a change in a real child process and stops it at its Nth file operation.

An audit hook sees each operation before it happens, so the product needs no test switches.
"""

import errno
import multiprocessing
import os
import signal
import sys

from torchkeeper.api import Job
from torchkeeper.errors import TorchkeeperError
from torchkeeper.progress import Progress
from torchkeeper.repair.transaction import executor, journal
from torchkeeper.store.settings import Settings
from torchkeeper.system import processes, writing
from torchkeeper.workflows.change import planning
from torchkeeper.workflows.change.planned import PlanOptions

# The child's exit statuses.
FINISHED = 0  # the fault was not reached
REFUSED = 3  # it gave a clear error
SURVIVED = 4  # it did no harm
_NO_APPS = "TESTS_HIDE_PROCESSES"
_CREATING = ("os.mkdir", "os.link", "open")
_EVENTS = {
    "kill": (*_CREATING, "os.rename", "os.remove", "os.rmdir"),
    "kill-at-rename": ("os.rename",),
    "disk-full": _CREATING,
    "disk-full-at-rename": ("os.rename",),
    "locked": ("os.rename",),
}


def hide_processes(monkeypatch):
    """For sweeps that start no app. A look at all processes costs more than the renames, under Wine half a second."""
    monkeypatch.setenv(_NO_APPS, "1")
    monkeypatch.setattr(processes, "pids", set)


def apply(facts, fix, source):
    job = Job(facts.environment, facts.launch, Settings(), Progress())
    with executor.transaction(job.environment) as transaction:
        prepared = planning.prepare(job, fix, facts, transaction, PlanOptions(source))
        prepared.before_swap()
        transaction.apply(prepared.plan)
        transaction.commit()


def undo(environment):
    executor.undo(environment, journal.applied(environment)[-1])


class _Fault:
    """An audit hook that counts the operations on the environment and its app, and strikes at one of them."""

    def __init__(self, kind, step, environment):
        self._kind = kind
        self._step = step
        self._folders = [str(folder) for folder in (environment.prefix, environment.app_dir) if folder]
        self._seen = 0
        self._locked = set()

    def was_reached(self):
        return self._seen >= self._step

    def on_event(self, event, details):
        if event not in _EVENTS[self._kind] or isinstance(details[0], int):
            return
        if event == "open" and not details[2] & os.O_CREAT:
            return
        path = os.fspath(details[1] if event == "os.link" else details[0])
        if os.path.isabs(path) and not any(folder in path for folder in self._folders):
            return
        self._seen += 1
        if self.was_reached():
            self._strike(path)

    def _strike(self, path):
        if self._kind.startswith("kill"):
            os.kill(os.getpid(), getattr(signal, "SIGKILL", 9))
        elif self._kind == "locked":
            if self._seen == self._step or path in self._locked:
                self._locked.add(path)
                raise PermissionError(errno.EACCES, "in use", path)
        elif self._kind == "disk-full-at-rename" or not os.path.lexists(path):
            raise OSError(errno.ENOSPC, "No space left on device", path)


def _child(fault, action, arguments):
    writing.PATIENCE_S = writing.PATIENCE_GOING_BACK_S = 0
    if _NO_APPS in os.environ:
        processes.pids = set
    sys.addaudithook(fault.on_event)
    try:
        action(*arguments)
    except TorchkeeperError:
        os._exit(REFUSED)
    os._exit(SURVIVED if fault.was_reached() else FINISHED)


def run(fault, step, environment, action, *arguments):
    """Calls `action(*arguments)`, and returns whether the fault was reached."""
    context = multiprocessing.get_context("spawn" if sys.platform == "win32" else "fork")
    process = context.Process(target=_child, args=(_Fault(fault, step, environment), action, arguments))
    process.start()
    process.join()
    expected = (FINISHED, -9, 9) if fault.startswith("kill") else (FINISHED, REFUSED, SURVIVED)
    assert process.exitcode in expected, f"{fault} at step {step} ended with {process.exitcode}"
    return process.exitcode != FINISHED
