"""Commands that change an environment."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import click

from torchkeeper.cli import console
from torchkeeper.errors import BadInput
from torchkeeper.model import RestorePoint
from torchkeeper.report import public, terminal
from torchkeeper.report.terminal import command, plain
from torchkeeper.wording import app_line, hook_lines, is_all_well, local_time, saved_lines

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


def _nothing_to_fix_while_open(environment: str, rule: str | None) -> str | None:
    """Nobody should close their app only to hear that."""
    from torchkeeper import api
    from torchkeeper.cli.jobs import job_for
    from torchkeeper.workflows import status

    with job_for(environment) as (job, _):
        if not status.is_open(job.environment):
            return None
        result = api.check_beside_app(job)
    for finding in result.findings:
        if finding.rule == rule:
            return None
        if finding.is_alarm and (rule is None or rule in finding.covers):
            return None
    return plain(f"Nothing to fix. {app_line(result)}") if is_all_well(result) else None


@click.command()
@environment_argument
@click.argument("rule", required=False)
@from_option
@click.option("--choice", type=click.IntRange(1), metavar="N", help="Use the finding's Nth fix instead of its first.")
@change_options
def fix(environment: str, rule: str | None, source: Path | None, choice: int | None, **how: bool) -> int:
    """Fix one finding, or with no RULE every one that has a safe fix."""
    from torchkeeper import api
    from torchkeeper.cli.dialogue import dialogue, mention_the_rest, result_of

    if choice and not rule:
        raise click.UsageError("--choice needs a RULE.")
    if nothing := _nothing_to_fix_while_open(environment, rule):
        console.say(nothing)
        return 0
    with dialogue(environment, source, **how) as talk:
        if rule:
            try:
                with api.plan(talk.job, rule, choice, talk.options) as planned:
                    latest = result_of(talk.carry_out(planned))
            except api.NothingToFix as gone:
                console.say(plain(gone))
                return 0
        else:
            latest, count = api.fix_all_safe(talk.job, talk.carry_out, talk.options)
            if not count:
                why = "None of these has a safe fix." if latest.alarms else "A note is fixed only by its own command."
                unfixed = f"{why}\n\n{terminal.check(latest)}"
                console.say(unfixed if latest.alarms or latest.has_old_failure else "Nothing to fix.")
                return int(bool(latest.alarms))
    if latest and not talk.dry_run:
        mention_the_rest(latest)
    return 0


@click.command()
@environment_argument
@click.option("--earlier", is_flag=True, help="Pass over changes whose files have been replaced since.")
@change_options
def undo(environment: str, earlier: bool, **how: bool) -> None:
    """Take back the last change."""
    from torchkeeper import api
    from torchkeeper.cli.dialogue import dialogue, mention_the_rest, result_of, say_done

    with (
        dialogue(environment, None, is_step_back=True, **how) as talk,
        api.plan_undo(talk.job, None, earlier, talk.options) as planned,
    ):
        outcome = talk.ask_and_apply(planned)
    if not talk.dry_run:
        say_done("the old files are back.", outcome)
        mention_the_rest(result_of(outcome))


@click.command()
@environment_argument
@click.argument("version", required=False)
@from_option
@change_options
def cudnn(environment: str, version: str | None, source: Path | None, **how: bool) -> None:
    """Swap cuDNN. With neither VERSION nor --from, list the versions that fit."""
    from torchkeeper import api
    from torchkeeper.cli.dialogue import dialogue, mention_the_rest, result_of
    from torchkeeper.cli.jobs import job_for

    if version or source:
        with dialogue(environment, source, **how) as talk, api.plan_cudnn(talk.job, version, talk.options) as planned:
            mention_the_rest(result_of(talk.carry_out(planned)))
        return
    with job_for(environment) as (job, _):
        choices = api.cudnn_choices(job)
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
    from torchkeeper import api
    from torchkeeper.cli.dialogue import dialogue, mention_the_rest, result_of
    from torchkeeper.cli.jobs import job_for
    from torchkeeper.workflows import status

    if wrong := [text for text in settings if "=" not in text]:
        raise BadInput(f"{wrong[0]} has no value. Write NAME=VALUE, or --unset NAME to remove one.")
    if settings or unset:
        values = dict(text.split("=", 1) for text in settings)
        with (
            dialogue(environment, None, **how) as talk,
            api.plan_defaults(talk.job, values, unset, talk.options) as planned,
        ):
            mention_the_rest(result_of(talk.carry_out(planned)))
        return
    with job_for(environment) as (job, _):
        hook = status.defaults(job.environment)
    console.say(plain("\n".join(hook_lines(hook)) or f"{job.environment.name} has no defaults."))


@click.command()
@environment_argument
@click.option("--remove", metavar="POINT", help="Delete the point with this id instead, to free its space.")
@click.option("--yes", "-y", is_flag=True, help="Do not ask.")
def keep(environment: str, remove: str | None, yes: bool) -> None:
    """Save a restore point of the packages and the code that are there now."""
    from torchkeeper import api
    from torchkeeper.cli.jobs import job_for

    def confirm(point: RestorePoint) -> bool:
        what = f"the restore point of torch {point.torch}, saved on {local_time(point.saved_at)}"
        return yes or console.ask(plain(f"Delete {what}? This cannot be undone."))

    with job_for(environment) as (job, _):
        if remove is not None:
            api.remove_point(job, remove, confirm)
            console.say("The restore point is deleted.")
            return
        point = api.keep(job)
    console.say(plain("\n".join(saved_lines(point))))
    console.say(f"To go back to it: {command('restore', job.environment.prefix, '--to', point.id)}")


@click.command()
@environment_argument
@click.option("--all", "everything", is_flag=True, help="Bring back all packages and code, not only torch's stack.")
@click.option("--to", metavar="POINT", help="Go back to the whole point with this id, which `history` shows.")
@from_option
@change_options
def restore(environment: str, everything: bool, to: str | None, source: Path | None, **how: bool) -> None:
    """Go back to the last good torch, or to all packages and code as they were."""
    from torchkeeper import api
    from torchkeeper.cli.dialogue import dialogue, mention_the_rest, result_of

    with (
        dialogue(environment, source, is_step_back=to is None, **how) as talk,
        api.plan_restore(talk.job, talk.options, everything, to) as planned,
    ):
        result = result_of(talk.carry_out(planned))
    mention_the_rest(result)
    if result and not (everything or to) and any(finding.parts for finding in result.alarms):
        whole = command("restore", talk.job.environment.prefix, "--all")
        console.say(
            f"\nOnly torch's stack went back, and that was not enough. To bring back all packages and code: {whole}"
        )


@click.command()
@environment_argument
@click.argument("switch", type=click.Choice(["off", "on"]), required=False)
@click.argument("name", required=False)
@console.json_option
@change_options
def node(environment: str, switch: str | None, name: str | None, as_json: bool, **how: bool) -> None:
    """List the app's nodes or extensions, or switch the one called NAME off or on."""
    from torchkeeper import api
    from torchkeeper.cli.dialogue import dialogue, mention_the_rest, result_of
    from torchkeeper.cli.jobs import job_for
    from torchkeeper.workflows import nodes

    if switch is None:
        with job_for(environment) as (job, _):
            found = api.nodes(job)
        if as_json:
            console.print_json(public.nodes(job.environment, found))
        else:
            console.say(terminal.nodes(job.environment, nodes.noun_of(job.environment), found))
        return
    if name is None or as_json:
        raise click.UsageError("--json is for the list." if name else f"Name the one to switch {switch}.")
    try:
        with job_for(environment) as (job, _):
            nodes.to_switch(job, name, switch == "on")  # before an open app is asked to close for nothing
        with (
            dialogue(environment, None, **how) as talk,
            api.plan_switch(talk.job, name, switch == "on", talk.options) as planned,
        ):
            mention_the_rest(result_of(talk.carry_out(planned)))
    except api.AlreadySo as already:
        console.say(plain(already))


@click.command()
@environment_argument
@click.argument("rule")
def dismiss(environment: str, rule: str) -> None:
    """Stop reporting a finding until the facts behind it change."""
    from torchkeeper import api
    from torchkeeper.cli.jobs import job_for

    with job_for(environment) as (job, _):
        finding = api.dismiss(job, rule)
    console.say(f"Dismissed: {plain(finding.title)}")
