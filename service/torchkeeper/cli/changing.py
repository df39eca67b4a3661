"""Commands that change an environment."""

import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeVar

import click

from torchkeeper.app import actions, dismissing
from torchkeeper.app.change import Options, Outcome
from torchkeeper.app.job import Job, recover, user_of, wait_until_free
from torchkeeper.cli import console
from torchkeeper.cli.jobs import job_for
from torchkeeper.errors import BadInput, InUse
from torchkeeper.fingerprint.reader import read_hook
from torchkeeper.fixes.hook import PRELOAD
from torchkeeper.model import Fix, Plan, Result
from torchkeeper.report import terminal
from torchkeeper.report.terminal import command, plain
from torchkeeper.wording import size

Command = TypeVar("Command", bound=Callable[..., Any])
environment_argument = click.argument("environment", metavar="ENV")
from_option = click.option(
    "--from",
    "source",
    type=click.Path(path_type=Path),
    metavar="PATH",
    help="Use this file or folder, not the network.",
)


def change_options(function: Command) -> Command:
    function = click.option("--yes", "-y", is_flag=True, help="Do not ask before changing.")(function)
    function = click.option("--wait", is_flag=True, help="If the app is running, wait for it to exit.")(function)
    return click.option("--dry-run", is_flag=True, help="Show exactly what would change, and stop.")(function)


@contextmanager
def _session(
    environment: str, source: Path | None, yes: bool, wait: bool, dry_run: bool
) -> Iterator[tuple[Job, Options, Callable[[Outcome], None]]]:
    with job_for(environment) as (job, progress):

        def confirm(plan: Plan) -> bool:
            progress.clear()
            console.say(terminal.plan(plan, job.environment, with_files=False))
            return yes or console.ask("Go ahead?")

        def confirm_download(fix: Fix) -> bool:
            if yes or not fix.download_bytes or not sys.stdin.isatty():
                return True
            progress.clear()
            return console.ask(f"{plain(fix.summary)}: download about {size(fix.download_bytes)} to prepare it?")

        def report(outcome: Outcome) -> None:
            progress.clear()
            if outcome.change_id is None:
                console.say(terminal.plan(outcome.plan, job.environment, with_files=True))
                console.say("This was a dry run: nothing was changed.")
                return
            console.say(f"{click.style('Done', fg='green', bold=True)}: {plain(outcome.plan.summary)}")
            console.say("\n".join(f"  {plain(line)}" for line in outcome.lines))
            console.say(f"To take it back: {command('undo', job.environment.prefix)}")

        recover(job.environment)
        if not dry_run and (user := user_of(job.environment)):
            in_use = f"{job.environment.name} is in use by {user}."
            if not (wait or (not yes and sys.stdin.isatty() and console.ask(f"{in_use} Go ahead when it exits?"))):
                raise InUse(f"{in_use} Close it first, or add --wait to go ahead when it exits.")
            wait_until_free(job)
        yield job, Options(source.absolute() if source else None, dry_run, confirm, confirm_download), report


def _mention_the_rest(result: Result) -> None:
    if result.alarms and result.environment:
        console.say("\n" + terminal.status([(result.environment, result)]))


@click.command()
@environment_argument
@click.argument("rule", required=False)
@from_option
@click.option("--choice", type=click.IntRange(1), metavar="N", help="Use the finding's Nth fix instead of its first.")
@change_options
def fix(environment: str, rule: str | None, source: Path | None, choice: int | None, **how: bool) -> int:
    """Fix one finding, or with no RULE every one that has a safe fix."""

    def choose(fixes: Sequence[Fix]) -> Fix:
        if choice is None or choice > len(fixes):
            raise BadInput(f"There is no choice {choice}: {rule} has {len(fixes)}.")
        return fixes[choice - 1]

    if choice and not rule:
        raise click.UsageError("--choice needs a RULE.")
    with _session(environment, source, **how) as (job, options, report):
        if rule:
            outcome = actions.fix(job, rule, options, choose if choice else None)
            if outcome is None:
                console.say(f"Nothing to fix: {plain(job.environment.name)} does not have {rule}.")
                return 0
            report(outcome)
            latest = outcome.check
        else:
            latest, count = actions.fix_all_safe(job, options, report)
            if not count:
                alarms = latest.result.alarms
                console.say(
                    f"None of these has a safe fix.\n\n{terminal.check(latest.result)}" if alarms else "Nothing to fix."
                )
                return int(bool(alarms))
    if latest and not options.dry_run:
        _mention_the_rest(latest.result)
    return 0


@click.command()
@environment_argument
@click.option("--earlier", is_flag=True, help="Pass over changes whose files have been replaced since.")
@change_options
def undo(environment: str, earlier: bool, **how: bool) -> None:
    """Take back the last change."""
    with _session(environment, None, **how) as (job, options, report):
        outcome = actions.undo(job, options, earlier=earlier)
    if options.dry_run:
        report(outcome)
    else:
        console.say(f"{click.style('Done', fg='green', bold=True)}: the old files are back.")


@click.command()
@environment_argument
@click.argument("version", required=False)
@from_option
@change_options
def cudnn(environment: str, version: str | None, source: Path | None, **how: bool) -> None:
    """Swap cuDNN. With neither VERSION nor --from, list the versions that fit."""
    if version or source:
        with _session(environment, source, **how) as (job, options, report):
            report(actions.swap_cudnn(job, version, options))
        return
    with job_for(environment) as (job, _):
        choices = actions.cudnn_choices(job)
    console.say(plain(f"cuDNN {choices.present.version or '(version unknown)'} is in {choices.present.folder}"))
    if choices.candidates:
        console.say(f"These fit this torch and your card: {', '.join(choices.candidates)}")
        console.say(f"To swap: {command('cudnn', job.environment.prefix, choices.candidates[-1])}")
    else:
        console.say("No published cuDNN fits both this torch and your card.")


@click.command()
@environment_argument
@click.argument("settings", metavar="[NAME=VALUE]...", nargs=-1)
@click.option("--unset", multiple=True, metavar="NAME", help="Remove a default, or stop ignoring a variable.")
@change_options
def defaults(environment: str, settings: tuple[str, ...], unset: tuple[str, ...], **how: bool) -> None:
    """List or set variables that apply whenever this environment's Python starts.

    A value that you set yourself, in a launcher or the system, wins over a default.
    """
    if wrong := [text for text in settings if "=" not in text]:
        raise BadInput(f"{wrong[0]} has no value. Write NAME=VALUE, or --unset NAME to remove one.")
    if settings or unset:
        with _session(environment, None, **how) as (job, options, report):
            report(actions.set_defaults(job, dict(text.split("=", 1) for text in settings), unset, options))
        return
    with job_for(environment) as (job, _):
        recover(job.environment)
        hook = read_hook(job.environment)
    lines = [f"{name}={value}" for name, value in hook.defaults.items()]
    lines += [f"{name} is ignored" for name in hook.dropped if name not in hook.defaults]
    lines += [f"{PRELOAD}: torch's own NVIDIA libraries load first"] if hook.preload else []
    console.say(plain("\n".join(lines) or f"{job.environment.name} has no defaults."))


@click.command()
@environment_argument
def keep(environment: str) -> None:
    """Save a restore point of the torch that is installed now."""
    with job_for(environment) as (job, _):
        point = actions.keep(job)
    console.say(f"Saved torch {plain(point.torch)} and its companions.")
    if point.linked:
        console.say("It takes no extra space until an update replaces these files.")
    else:
        console.say("This drive has no hard links, so only the versions were noted. Going back will download them.")
    console.say(f"To go back to it: {command('restore', job.environment.prefix)}")


@click.command()
@environment_argument
@from_option
@change_options
def restore(environment: str, source: Path | None, **how: bool) -> None:
    """Go back to the last good torch."""
    with _session(environment, source, **how) as (job, options, report):
        report(actions.restore(job, options))


@click.command()
@environment_argument
@click.argument("rule")
def dismiss(environment: str, rule: str) -> None:
    """Stop reporting a finding until the facts behind it change."""
    with job_for(environment) as (job, _):
        finding = dismissing.dismiss(job, rule)
    console.say(f"Dismissed: {plain(finding.title)}")
