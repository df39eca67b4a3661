"""From a command's ENV argument to a job."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache

from torchkeeper.app import watching
from torchkeeper.app.job import Job, caller_launch
from torchkeeper.cli import console
from torchkeeper.daemon import client
from torchkeeper.model import Environment
from torchkeeper.store import settings
from torchkeeper.store.settings import Settings


@cache
def current_settings() -> Settings:
    values, mistake = settings.load()
    if mistake:
        console.complain(mistake)
    return values


@contextmanager
def job_for(named: str | Environment) -> Iterator[tuple[Job, console.TerminalProgress]]:
    environment = watching.present(watching.resolve(named) if isinstance(named, str) else named)
    try:
        with console.progress_of(environment.name) as progress:
            yield Job(environment, caller_launch(environment), current_settings(), progress), progress
    finally:
        client.refresh()
