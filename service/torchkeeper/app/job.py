"""What every use case works with, and the locks around it."""

import logging
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace

from torchkeeper.environments import activity, launch
from torchkeeper.errors import InUse
from torchkeeper.fingerprint.reader import read_hook
from torchkeeper.fixes import executor
from torchkeeper.model import Environment, Event, Launch, digest
from torchkeeper.progress import Progress
from torchkeeper.store import history
from torchkeeper.store.settings import Settings
from torchkeeper.system import locks, paths
from torchkeeper.wording import now

_SET_BY_APPS = ("PYTORCH_CUDA_ALLOC_CONF", "PYTORCH_ALLOC_CONF", "CUDA_MODULE_LOADING", "CUDA_VISIBLE_DEVICES")


@dataclass(frozen=True)
class Job:
    environment: Environment
    launch: Launch
    settings: Settings
    progress: Progress


@dataclass(frozen=True)
class SeenLaunch:
    """How the app was started when it was last seen running. It holds until its scripts or defaults change."""

    launch: Launch
    based_on: str


def caller_launch(environment: Environment) -> Launch:
    """The terminal's variables and the launcher's. What only the running app showed is added, or it would go unseen."""
    own = launch.through_launcher(environment, launch.of_caller())
    if history.memo(SeenLaunch, "launch", environment.id) is None:
        return own
    app = app_launch(environment)
    seen = {name: value for name, value in app.variables.items() if app.sources.get(name) == launch.RUNNING_APP}
    return replace(own, variables=seen | own.variables, sources=dict.fromkeys(seen, launch.RUNNING_APP) | own.sources)


def launch_digest(settings: Launch) -> str:
    return digest(sorted(settings.variables.items()), settings.flags, settings.app_options)


def _basis(environment: Environment, scripted: Launch) -> str:
    return digest(launch_digest(scripted), read_hook(environment))


def app_launch(environment: Environment, of_user: Launch | None = None) -> Launch:
    """The settings that the service checks with."""
    scripted = launch.through_launcher(environment, of_user or launch.of_user())
    seen = history.memo(SeenLaunch, "launch", environment.id)
    return seen.launch if seen and seen.based_on == _basis(environment, scripted) else scripted


def remember_launch(environment: Environment, seen: Launch) -> None:
    scripted, hook = launch.through_launcher(environment, launch.of_user()), read_hook(environment)
    # Windows shows a process's variables as they are now: with our own defaults, and those that the app has set.
    variables = {
        name: value
        for name, value in seen.variables.items()
        if hook.defaults.get(name) != value
        if not (paths.WINDOWS and name in _SET_BY_APPS and scripted.variables.get(name) != value)
    }
    sources = {
        name: scripted.sources[name] if scripted.variables.get(name) == value else seen.sources[name]
        for name, value in variables.items()
    }
    observed = Launch(variables, sources, seen.flags, seen.app_options)
    history.remember("launch", environment.id, SeenLaunch(observed, _basis(environment, scripted)))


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
    """Nobody else checks or changes the environment meanwhile. Recovery comes before anything else."""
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
