"""What the terminal shows and asks around a change."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import click

from torchkeeper import api
from torchkeeper.api import Job, Outcome, PlannedChange, PlanOptions
from torchkeeper.cli import console
from torchkeeper.cli.jobs import job_for
from torchkeeper.errors import Cancelled, InUse
from torchkeeper.model import Fix, Result
from torchkeeper.report import terminal
from torchkeeper.report.terminal import command, plain
from torchkeeper.wording import app_line, size
from torchkeeper.workflows import locking


def say_done(what: str, outcome: Outcome) -> None:
    result = result_of(outcome)
    done = click.style("Done", fg="green", bold=True)
    if result and result.app and result.app.starts is False:
        done = click.style(f"Done, but {plain(result.app.name)} will not start", fg="red", bold=True)
    console.say(f"{done}: {plain(what)}")
    for line in (*outcome.lines, app_line(result)):
        console.say(f"  {plain(line)}")


def result_of(outcome: Outcome) -> Result | None:
    return outcome.check.result if outcome.check else None


@dataclass(frozen=True)
class Dialogue:
    job: Job
    progress: console.TerminalProgress
    source: Path | None
    yes: bool
    dry_run: bool

    @property
    def options(self) -> PlanOptions:
        return PlanOptions(self.source.absolute() if self.source else None, self.dry_run, self._confirm_download)

    def _confirm_download(self, fix: Fix) -> bool:
        if fix.runs_code:  # that happens as it is prepared, so before the usual question, and in a dry run too
            self.progress.clear()
            console.say(plain("\n".join(fix.steps)))
            about = f" about {size(fix.download_bytes)}" if fix.download_bytes else ""
            return self.yes or console.ask(f"{plain(fix.summary)}: download{about} and build that package?")
        if self.yes or not fix.download_bytes or not sys.stdin.isatty():
            return True
        self.progress.clear()
        if fix.kind == "upgrade":  # what would be lost decides whether it is worth the download
            console.say(plain("\n".join(fix.steps)))
        return console.ask(f"{plain(fix.summary)}: download about {size(fix.download_bytes)} to prepare it?")

    def ask_and_apply(self, planned: PlannedChange, other_way: str | None = None) -> Outcome:
        self.progress.clear()
        console.say(terminal.plan(planned.plan, self.job.environment, with_files=self.dry_run))
        if other_way:
            console.say(other_way)
        if self.dry_run:
            console.say("This was a dry run: nothing was changed.")
            return Outcome(planned.plan)
        if not (self.yes or console.ask("Go ahead?")):
            raise Cancelled
        return api.apply(planned)

    def carry_out(self, planned: PlannedChange, other_way: str | None = None) -> Outcome:
        outcome = self.ask_and_apply(planned, other_way)
        if not self.dry_run:
            self.progress.clear()
            say_done(outcome.plan.summary, outcome)
            console.say(f"To take it back: {command('undo', self.job.environment.prefix)}")
        return outcome


@contextmanager
def dialogue(
    environment: str, source: Path | None, yes: bool, wait: bool, dry_run: bool, is_step_back: bool = False
) -> Iterator[Dialogue]:
    with job_for(environment) as (job, progress):
        if not dry_run and (user := locking.user_of(job.environment)):
            in_use = f"{job.environment.name} is in use by {user}."
            if not wait and not yes and sys.stdin.isatty():
                wait = console.ask(f"{in_use} Go ahead when it exits?")
            if not wait:
                raise InUse(f"{in_use} Close it first, or add --wait to go ahead when it exits.")
            locking.wait_until_free(job, is_step_back)
        yield Dialogue(job, progress, source, yes, dry_run)


def mention_the_rest(result: Result | None) -> None:
    if result and result.alarms and result.environment:
        console.say("\n" + terminal.status([(result.environment, result)]))
