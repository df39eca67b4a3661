"""The guard and the upgrade."""

from collections.abc import Sequence
from pathlib import Path

import click

from torchkeeper.cli import console
from torchkeeper.cli.changing import change_options, environment_argument, from_option
from torchkeeper.errors import HeldBack
from torchkeeper.model import Environment, Guard
from torchkeeper.report.terminal import command, plain
from torchkeeper.store import watchlist
from torchkeeper.wording import listing, nonempty


def _describe(environment: Environment, state: Guard) -> int:
    from torchkeeper.workflows import guarding

    name = plain(environment.name)
    held = listing([f"{package} {version}" for package, version in state.held.items()], 9)
    if state.works:
        console.say(f"The guard of {name} is on. It holds {plain(held) or 'nothing, as there is no whole torch'}.")
    else:
        how = f"does not work, as {state.fault}" if state.is_on else "is off"
        console.say(f"The guard of {name} {how}. To turn it on: {command('guard', environment.prefix, 'on')}")
    headings = ("It covers" if state.works else "It would cover", "It lets through", "It cannot see")
    for heading, lines in zip(headings, guarding.coverage(environment), strict=True):
        console.say("\n".join((f"\n{heading}:", *(f"  {plain(line)}" for line in lines))))
    if environment.id in watchlist.load().watched:
        console.say("If one of these replaces a guarded torch, torchkeeper tells you and offers to put it back.")
    else:
        watch = command("watch", environment.prefix)
        console.say(f"To be told when one of these replaces torch, and offered the way back: {watch}")
    return int(bool(state.fault))


@click.command()
@environment_argument
@click.argument("choice", type=click.Choice(["on", "off"]), required=False)
@change_options
def guard(environment: str, choice: str | None, **how: bool) -> int:
    """Keep other installs from replacing torch. With neither on nor off, say what is covered."""
    from torchkeeper import api
    from torchkeeper.cli.dialogue import dialogue, mention_the_rest, result_of
    from torchkeeper.workflows import watching
    from torchkeeper.workflows.change import protecting

    chosen = watching.resolve(environment)
    if choice is None:
        return _describe(chosen, api.guard(chosen))
    try:
        protecting.refuse_if_guard_is(choice == "on", chosen)  # before an open app is asked to close for nothing
        with dialogue(environment, None, **how) as talk, api.plan_guard(talk.job, choice == "on", talk.options) as plan:
            mention_the_rest(result_of(talk.carry_out(plan)))
    except api.AlreadySo as already:
        console.say(plain(already))
    if choice == "on" and not how["dry_run"]:
        console.say(f"To see what it covers: {command('guard', chosen.prefix)}")
    return 0


@click.command()
@environment_argument
@click.argument("version", required=False)
@from_option
@change_options
def upgrade(environment: str, version: str | None, source: Path | None, **how: bool) -> None:
    """Move to the newest torch that fits, or to VERSION. It is taken back if anything breaks or gets slower."""
    from torchkeeper import api
    from torchkeeper.cli.dialogue import dialogue, mention_the_rest, result_of

    try:
        with dialogue(environment, source, **how) as talk, api.plan_upgrade(talk.job, version, talk.options) as plan:
            mention_the_rest(result_of(talk.carry_out(plan)))
    except api.AlreadySo as already:
        console.say(plain(already))


@click.command()
@environment_argument
@click.argument("names", metavar="[NAME]...", nargs=-1)
@click.option("--switch-off", multiple=True, metavar="NAME", help="If this node would break, switch it off and go on.")
@from_option
@change_options
def update(
    environment: str, names: tuple[str, ...], switch_off: tuple[str, ...], source: Path | None, **how: bool
) -> int:
    """Update the app and its git nodes, or those named, as far as nothing breaks.

    With --dry-run it only says what an update would break. --from is for the packages.
    """
    from torchkeeper import api
    from torchkeeper.cli.dialogue import dialogue, mention_the_rest, result_of
    from torchkeeper.cli.jobs import job_for
    from torchkeeper.workflows.change import updating

    with job_for(environment) as (job, _):
        updating.action_for(job, names, switch_off)  # before an open app is asked to close for nothing

    def other_way(in_the_way: Sequence[str]) -> str | None:
        if not in_the_way:
            return None
        options = [word for name in (*switch_off, *in_the_way) for word in ("--switch-off", name)]
        again = command("update", job.environment.prefix, *names, *options, *(("--from", source) if source else ()))
        return f"To update all the same, and switch {plain(listing(in_the_way))} off: {again}"

    try:
        with (
            dialogue(environment, source, **how) as talk,
            api.plan_update(talk.job, names, switch_off, talk.options) as planned,
        ):
            mention_the_rest(result_of(talk.carry_out(planned, other_way(planned.in_the_way))))
    except api.AlreadySo as already:
        console.say(plain(already))
    except HeldBack as held:
        console.say("\n".join(nonempty(plain(held), other_way(held.in_the_way))))
        return 0 if how["dry_run"] else 1
    return 0
