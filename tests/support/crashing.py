"""Runs a change in a real child process and stops it at its Nth file operation.

An audit hook sees each operation before it happens, so the product needs no test switches.
"""

import errno
import multiprocessing
import os
import signal
import sys
from pathlib import Path

from torchkeeper.api import Job
from torchkeeper.errors import TorchkeeperError
from torchkeeper.progress import Progress
from torchkeeper.repair.transaction import executor, journal, recovery
from torchkeeper.store.settings import Settings
from torchkeeper.system import processes, writing
from torchkeeper.workflows.change import planning
from torchkeeper.workflows.change.planned import PlanOptions

FINISHED, REFUSED, SURVIVED = 0, 3, 4  # no fault was reached; the fault gave a clear error; it did no harm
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
    """For sweeps that start no app. Under Wine, each look at the other workers' libraries takes half a second."""
    monkeypatch.setenv(_NO_APPS, "1")
    monkeypatch.setattr(processes, "pids", set)


def apply(facts, fix, source):
    job = Job(facts.environment, facts.launch, Settings(), Progress())
    with executor.transaction(job.environment) as transaction:
        transaction.apply(planning.prepare(job, fix, facts, transaction, PlanOptions(source)).plan)
        transaction.commit()


def undo(facts):
    executor.undo(facts.environment, journal.applied(facts.environment)[-1])


def recover(facts):
    recovery.recover(facts.environment)


def _child(fault, step, action, facts, *arguments):
    prefix, seen, locked = str(facts.environment.prefix), [0], set()
    writing.PATIENCE_S = writing.PATIENCE_GOING_BACK_S = 0
    if _NO_APPS in os.environ:
        processes.pids = set

    def on_event(event, details):
        if event not in _EVENTS[fault] or isinstance(details[0], int):
            return
        if event == "open" and not details[2] & os.O_CREAT:
            return
        path = os.fspath(details[1] if event == "os.link" else details[0])
        if os.path.isabs(path) and prefix not in path:
            return
        seen[0] += 1
        if fault.startswith("kill") and seen[0] == step:
            os.kill(os.getpid(), getattr(signal, "SIGKILL", 9))
        if fault == "locked" and (seen[0] == step or path in locked):
            locked.add(path)
            raise PermissionError(errno.EACCES, "in use", path)
        is_new = fault != "disk-full" or not os.path.lexists(path)
        if fault.startswith("disk-full") and seen[0] >= step and is_new:
            raise OSError(errno.ENOSPC, "No space left on device", path)

    sys.addaudithook(on_event)
    try:
        action(facts, *arguments)
    except TorchkeeperError:
        os._exit(REFUSED)
    os._exit(SURVIVED if seen[0] >= step else FINISHED)


def run(fault, step, action, facts, *arguments):
    """Returns whether the fault was reached."""
    context = multiprocessing.get_context("spawn" if sys.platform == "win32" else "fork")
    process = context.Process(target=_child, args=(fault, step, action, facts, *arguments))
    process.start()
    process.join()
    expected = (FINISHED, -9, 9) if fault.startswith("kill") else (FINISHED, REFUSED, SURVIVED)
    assert process.exitcode in expected, f"{fault} at step {step} ended with {process.exitcode}"
    return process.exitcode != FINISHED


def leftovers(environment):
    """Folders of changes that are neither applied nor cleared away."""
    return [Path(item.path).name for item in journal.change_folders(environment) if item.state() != "applied"]
