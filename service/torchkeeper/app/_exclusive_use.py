"""Makes sure that nobody else is using an environment: no other check or change, no installer, no app."""

import logging
import time
from collections.abc import Iterator
from contextlib import contextmanager

from torchkeeper.app._context import Job
from torchkeeper.environments import activity
from torchkeeper.errors import InUse
from torchkeeper.fixes import executor
from torchkeeper.model import Environment, Event
from torchkeeper.progress import Progress
from torchkeeper.store import history
from torchkeeper.system import locks
from torchkeeper.wording import now


def recover(environment: Environment) -> None:
    for summary, outcome in executor.recover(environment):
        logging.getLogger(__name__).warning("%s, %s: %s", environment.name, summary, outcome)
        history.add_event(environment.id, Event(now(), "rolled-back", summary, (outcome,)))


@contextmanager
def waiting_for(name: str, progress: Progress) -> Iterator[None]:
    with locks.hold(name, lambda: progress.wait_for("another check or fix to finish")):
        yield


@contextmanager
def exclusive(job: Job) -> Iterator[None]:
    """Holds the environment's lock, and first takes back any change that a crash left unfinished."""
    with waiting_for(job.environment.id, job.progress):
        recover(job.environment)
        yield


def user_of(environment: Environment) -> str | None:
    """The installer or app that a change has to wait for."""
    process = activity.app_process(environment)
    return activity.installer(environment) or (activity.describe(process) if process else None)


def refuse_if_in_use(environment: Environment) -> None:
    if user := user_of(environment):
        raise InUse(f"{environment.name} is in use by {user}. Nothing was changed.")


def wait_until_free(job: Job) -> None:
    while user := user_of(job.environment):
        job.progress.wait_for(f"{user} to exit")
        time.sleep(0.5)


def wait_for_installer(job: Job) -> None:
    deadline = time.monotonic() + job.settings.installer_timeout_s
    while installer := activity.installer(job.environment):
        if time.monotonic() > deadline:
            raise InUse(f"{installer} is still changing {job.environment.name}. Check again when it has finished.")
        job.progress.wait_for(f"{installer} to finish")
        time.sleep(0.25)
