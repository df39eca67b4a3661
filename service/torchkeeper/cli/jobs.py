"""From a command's ENV argument to a job."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache

from torchkeeper.cli import console
from torchkeeper.model import Environment
from torchkeeper.store import settings
from torchkeeper.store.settings import Settings
from torchkeeper.workflows import watching
from torchkeeper.workflows.job import Job, callers_job


@cache
def current_settings() -> Settings:
    values, mistake = settings.load()
    if mistake:
        console.complain(mistake)
    return values


@contextmanager
def job_for(named: str | Environment) -> Iterator[tuple[Job, console.TerminalProgress]]:
    environment = watching.resolve(named) if isinstance(named, str) else named
    with (
        console.progress_of(environment.name) as progress,
        callers_job(environment, progress, current_settings()) as job,
    ):
        yield job, progress
