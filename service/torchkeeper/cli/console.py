"""Printing, asking and showing progress."""

import json
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import click

from torchkeeper import secrets
from torchkeeper.progress import Progress
from torchkeeper.report.terminal import plain
from torchkeeper.wording import sentence

json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON, and nothing else.")


def prepare_streams() -> None:
    """Makes a console print an escape for a letter that it lacks, instead of crashing."""
    for stream in (sys.stdout, sys.stderr):
        if hasattr(stream, "reconfigure"):
            stream.reconfigure(errors="backslashreplace")


def say(text: str, error: bool = False) -> None:
    click.echo(text, err=error, color=False if os.environ.get("NO_COLOR") else None)


def complain(message: object) -> None:
    say(plain(message), error=True)


def print_json(document: Any) -> None:
    click.echo(json.dumps(secrets.hide_within(document), indent=2 if sys.stdout.isatty() else None))


class TerminalProgress(Progress):
    """A live bar on a terminal. Elsewhere only waits and downloads are worth a line."""

    def __init__(self, name: str) -> None:
        self._name = plain(name)
        self._said = ""
        self._bar: Any = None

    def say(self, text: str, fraction: float | None = None) -> None:
        if sys.stderr.isatty():
            self._draw(f"{self._name}: {plain(text)}", fraction)
        self._said = text

    def say_slow(self, text: str, fraction: float | None = None) -> None:
        if text != self._said and not sys.stderr.isatty():
            complain(f"{sentence(text)}...")
        self.say(text, fraction)

    def _draw(self, text: str, fraction: float | None) -> None:
        # Only a command that runs long on a terminal pays for loading rich.
        from rich import progress
        from rich.console import Console

        if self._bar is None:
            columns = (progress.TextColumn("{task.description}", markup=False), progress.BarColumn(20))
            console = Console(stderr=True)
            self._bar = progress.Progress(
                *columns, progress.TaskProgressColumn(), console=console, transient=True, refresh_per_second=4
            )
            self._bar.start()
        if [task.description for task in self._bar.tasks] != [text]:
            for task in self._bar.task_ids:
                self._bar.remove_task(task)
            self._bar.add_task(text, total=None if fraction is None else 1)
        self._bar.update(self._bar.task_ids[0], completed=fraction or 0)

    def clear(self) -> None:
        if self._bar:
            self._bar.stop()
            self._bar = None


@contextmanager
def progress_of(name: str) -> Iterator[TerminalProgress]:
    progress = TerminalProgress(name)
    try:
        yield progress
    finally:
        progress.clear()


def ask(question: str) -> bool:
    try:
        return click.confirm(question)
    except click.Abort:
        complain("\nNo answer. Add --yes to go ahead without being asked.")
        return False
