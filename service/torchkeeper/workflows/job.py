"""What every check and change is given."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace

from torchkeeper.model import Environment, Launch
from torchkeeper.observe.environments import locate
from torchkeeper.progress import Progress
from torchkeeper.protocol import client
from torchkeeper.store.settings import Settings
from torchkeeper.store.settings import load as load_settings
from torchkeeper.workflows.launch_settings import caller_launch, with_hooks_flags


@dataclass(frozen=True)
class Job:
    """An environment, how to start its Python, the user's settings, and where to report progress."""

    environment: Environment
    launch: Launch
    settings: Settings
    progress: Progress
    given_up: tuple[str, ...] = ()  # the ids of nodes that the user has agreed to lose by a change
    is_own_change: bool = False  # what differs from the last check is torchkeeper's doing

    def after_change(self) -> "Job":
        """For the check that follows a change of ours, which may have been one of the launch flags."""
        return replace(self, launch=with_hooks_flags(self.environment, self.launch), is_own_change=True)


@contextmanager
def callers_job(
    environment: Environment, progress: Progress | None = None, settings: Settings | None = None
) -> Iterator[Job]:
    """A job with this process's variables and the launcher's. Afterwards a running service reads the results."""
    environment = locate.present(environment)
    if settings is None:
        settings, mistake = load_settings()
        if mistake:
            logging.getLogger(__name__).warning(mistake)
    try:
        yield Job(environment, caller_launch(environment), settings, progress or Progress())
    finally:
        client.refresh()
