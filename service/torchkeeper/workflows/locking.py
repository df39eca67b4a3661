"""Makes sure that nobody else is using an environment: no other check or change, no installer, no app."""

import logging
import time
from collections.abc import Iterator
from contextlib import contextmanager

from torchkeeper.errors import InUse, Refused, TorchkeeperError
from torchkeeper.model import Environment, Event
from torchkeeper.observe.environments import activity
from torchkeeper.progress import Progress
from torchkeeper.repair.transaction import journal, recovery
from torchkeeper.store import history
from torchkeeper.system import locks
from torchkeeper.workflows.job import Job


def note(environment: Environment, event: Event) -> None:
    """Adds to the history. What has happened stays true if that fails."""
    try:
        history.add_event(environment.id, event)
    except (TorchkeeperError, OSError) as error:
        logging.getLogger(__name__).warning("This could not be noted in the history. %s", error)


def _recover_locked(environment: Environment) -> None:
    for event in recovery.recover(environment):
        logging.getLogger(__name__).warning("%s, %s: %s", environment.name, event.summary, " ".join(event.lines))
        note(environment, event)


def recover(environment: Environment) -> None:
    """Takes back what a crash left unfinished. If a check or change is under way, that sees to it."""
    if recovery.pending(environment):
        with locks.attempt(locks.path_of(environment.id)) as is_free:
            if is_free:
                _recover_locked(environment)


@contextmanager
def waiting_for(name: str, progress: Progress) -> Iterator[None]:
    with locks.hold(name, lambda: progress.wait_for("another check or fix to finish")):
        yield


@contextmanager
def exclusive(job: Job) -> Iterator[None]:
    """Holds the environment's lock, and first takes back any change that a crash left unfinished."""
    with waiting_for(job.environment.id, job.progress):
        if recovery.pending(job.environment):
            wait_for_installer(job)
            _recover_locked(job.environment)
        yield


def another_change(environment: Environment) -> Refused:
    return Refused(
        f"Another torchkeeper command is changing {environment.name}, or just has. This one would go a step further "
        "back than you meant, so it changed nothing."
    )


@contextmanager
def changing(job: Job, is_step_back: bool) -> Iterator[None]:
    """Lets one change run at a time. A step back does not queue, as it would mean another step by its turn."""

    def on_wait() -> None:
        if is_step_back:
            raise another_change(job.environment)
        job.progress.wait_for("another fix to finish")

    with locks.hold(f"changing-{job.environment.id}", on_wait, patience_s=0):
        yield


def user_of(environment: Environment) -> str | None:
    """The installer or app that a change has to wait for."""
    return activity.process_using(environment) or activity.installer(environment, running=())


def refuse_if_in_use(environment: Environment) -> None:
    if user := user_of(environment):
        raise InUse(f"{environment.name} is in use by {user}. Nothing was changed.")


def wait_until_free(job: Job, is_step_back: bool = False) -> None:
    made = journal.applied(job.environment)
    while user := user_of(job.environment):
        job.progress.wait_for(f"{user} to exit")
        time.sleep(0.5)
    if is_step_back and journal.applied(job.environment) != made:
        raise another_change(job.environment)


def wait_for_installer(job: Job) -> None:
    deadline = time.monotonic() + job.settings.installer_timeout_s
    while installer := activity.installer(job.environment):
        if time.monotonic() > deadline:
            raise InUse(f"{installer} is still changing {job.environment.name}. Check again when it has finished.")
        job.progress.wait_for(f"{installer} to finish")
        time.sleep(0.25)
