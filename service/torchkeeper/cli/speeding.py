"""Launch flags, and the search for faster settings."""

import click

from torchkeeper.cli import console
from torchkeeper.cli.changing import change_options, environment_argument
from torchkeeper.report import terminal_speed
from torchkeeper.report.terminal import plain


@click.command()
@environment_argument
@click.option("--add", multiple=True, metavar="FLAG", help='Such as --add=--lowvram, or --add="--reserve-vram 2".')
@click.option("--remove", multiple=True, metavar="FLAG", help="Stop adding a flag, or ignore one of your own.")
@click.option("--trial", is_flag=True, help="Keep the change only if your next jobs are faster with it.")
@change_options
def flags(environment: str, add: tuple[str, ...], remove: tuple[str, ...], trial: bool, **how: bool) -> None:
    """List or set the app's launch flags. They hold under any launcher, which stays as it is."""
    from torchkeeper import api
    from torchkeeper.cli.dialogue import dialogue, mention_the_rest, result_of
    from torchkeeper.cli.jobs import job_for
    from torchkeeper.workflows.change.flags import action_for

    try:
        with job_for(environment) as (job, _):
            if not (add or remove or trial):
                console.say(terminal_speed.flags(job.environment, api.flags(job)))
                return
            action_for(job, add, remove, trial)  # before an open app is asked to close for nothing
        with (
            dialogue(environment, None, **how) as talk,
            api.plan_flags(talk.job, add, remove, trial, talk.options) as planned,
        ):
            mention_the_rest(result_of(talk.carry_out(planned)))
    except api.AlreadySo as already:
        console.say(plain(already))


@click.command()
@environment_argument
@click.option("--choice", metavar="NAME", help="Take this choice from the last measurement, not the best.")
@change_options
def tune(environment: str, choice: str | None, **how: bool) -> None:
    """Measure what would make jobs faster on this card, and offer the best as a trial."""
    from torchkeeper import api
    from torchkeeper.cli.dialogue import dialogue, mention_the_rest, result_of
    from torchkeeper.cli.jobs import job_for

    if choice is None:
        with job_for(environment) as (job, _):
            measured = api.tune(job)
        console.say(terminal_speed.tuning(job.environment, measured))
        if not measured.offers:
            return
        console.say("")
    with dialogue(environment, None, **how) as talk, api.plan_tune(talk.job, choice, talk.options) as planned:
        mention_the_rest(result_of(talk.carry_out(planned)))
