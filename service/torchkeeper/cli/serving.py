"""Commands for the service, and for what it watches."""

import contextlib
from pathlib import Path

import click

from torchkeeper.cli import console
from torchkeeper.errors import BadInput, TorchkeeperError
from torchkeeper.protocol import client, window
from torchkeeper.report import public
from torchkeeper.report.terminal import command, plain
from torchkeeper.store import watchlist
from torchkeeper.system import paths
from torchkeeper.wording import counted, hook_lines


@click.command()
@click.argument("folders", metavar="[FOLDER]...", nargs=-1, type=click.Path(path_type=Path))
@console.json_option
def scan(folders: tuple[Path, ...], as_json: bool) -> None:
    """Find PyTorch installs, everywhere usual or in the given folders. Nothing found is run."""
    from torchkeeper.workflows import watching

    with console.progress_of("torchkeeper") as progress:
        progress.say("looking for PyTorch installs")
        found, _ = watching.discover(folders)
    client.refresh()
    watched = watchlist.load().watched
    rows = [(environment, watching.torch_version(environment)) for environment in found.environments]
    if as_json:
        entries = [
            {"prefix": str(item.prefix), "name": item.name, "torch": {"version": torch}, "watched": item.id in watched}
            for item, torch in rows
        ]
        console.print_json({"schema": public.SCHEMA, "complete": found.complete, "environments": entries})
        return
    console.say(f"Found {counted(len(rows), 'PyTorch install')}{':' if rows else '.'}")
    for environment, torch in rows:
        state = f"torch {torch or '(version unknown)'}"
        if environment.id in watched:
            state += ", watched"
        console.say(f"  {click.style(plain(environment.name), bold=True)}  {plain(state)}")
        console.say(click.style(f"    {plain(environment.prefix)}", dim=True))
    if not found.complete:
        console.say("The search ran out of time. Name a folder to search just there.")
    if not rows:
        console.say(f"If you have one, name its folder: {command('watch', 'FOLDER')}")
    elif any(environment.id in watchlist.load().found for environment, _ in rows):
        console.say(f"To watch them all: {command('watch', '--all')}")


@click.command()
@click.argument("places", metavar="PATH...", nargs=-1)
@click.option("--all", "everything", is_flag=True, help="Watch every install that a scan has found.")
def watch(places: tuple[str, ...], everything: bool) -> None:
    """Check these environments whenever a package or a node changes."""
    from torchkeeper.workflows import watching

    if not places and not everything:
        raise click.UsageError("Name a PATH, or use --all.")
    chosen = [environment for place in places for environment in watching.in_folder(place)]
    if everything:
        chosen += watchlist.load().found.values()
    if not chosen:
        raise BadInput("No unwatched install has been found. Run `torchkeeper scan` first.")
    watching.watch(chosen)
    client.refresh()
    for environment in chosen:
        console.say(plain(f"Watching {environment.name} ({environment.prefix})"))
    if not client.is_running():
        console.say(f"The service is not running. Start it: {command('start')}")


@click.command()
@click.argument("place", metavar="PATH")
def unwatch(place: str) -> None:
    """Stop watching an environment. Its history stays."""
    from torchkeeper.workflows import watching

    environment = watching.resolve(place)
    watching.unwatch(environment)
    client.refresh()
    console.say(plain(f"No longer watching {environment.name} ({environment.prefix})"))


@click.command()
def service() -> None:
    """Run the service in the foreground."""
    from torchkeeper.daemon.service import serve

    serve()


@click.command()
@click.option("--no-tray", is_flag=True, help="Start the service alone.")
def start(no_tray: bool) -> None:
    """Start the service and the tray icon in the background."""
    console.say("torchkeeper is running." if client.start() else "torchkeeper was running already.")
    if no_tray:
        return
    client.start_tray()
    if not client.has_desktop():
        console.say(f"There is no desktop here, so no tray icon. To see results: {command('status')}")


@click.command("open")
@click.option("--no-browser", is_flag=True, help="Print the window's link. It lets one browser in.")
def open_window(no_browser: bool) -> None:
    """Open torchkeeper's window in your web browser."""
    window.start()
    with contextlib.suppress(TorchkeeperError):  # the window says so, and offers to try again
        client.start()
    if not (no_browser or client.has_tray()):
        client.start_tray()
    if no_browser:
        console.say(window.link())
    elif not window.show():
        console.say(f"No web browser was found. Paste this into one on this computer:\n{window.link()}")


@click.command()
def stop() -> None:
    """Stop the service and the tray icon."""
    console.say("torchkeeper has stopped." if client.stop() else "torchkeeper was not running.")


@click.command()
def pause() -> None:
    """Hold all automatic checks."""
    from torchkeeper.workflows import watching

    watching.set_paused(True)
    client.refresh()
    console.say(f"Checks are paused. To go on: {command('resume')}")


@click.command()
def resume() -> None:
    """Go on with automatic checks."""
    from torchkeeper.workflows import watching

    watching.set_paused(False)
    client.refresh()
    console.say("Checks go on.")


@click.command()
@click.argument("choice", type=click.Choice(["on", "off"]), required=False)
def autostart(choice: str | None) -> None:
    """Start torchkeeper at login, or not."""
    from torchkeeper.system import autostart as at_login

    if choice == "on":
        at_login.enable()
    elif choice == "off":
        at_login.disable()
    console.say(f"torchkeeper {'starts' if at_login.is_enabled() else 'does not start'} at login.")


@click.command()
@click.option("--yes", "-y", is_flag=True, help="Do not ask.")
def purge(yes: bool) -> int:
    """Remove restore points, backups, guards, history, settings, and the defaults that torch works without."""
    from torchkeeper.observe.packages.fingerprinting import read_hook
    from torchkeeper.workflows import purge as purging

    environments = purging.traces()
    console.say(plain(f"This removes {paths.home()}"))
    for environment in environments:
        console.say(plain(f"and the restore points, backups, guard and defaults in {environment.prefix}"))
        for line in hook_lines(read_hook(environment)):
            console.say(plain(f"  {line}"))
    if not (yes or console.ask("Go ahead?")):
        return 1
    window.close()
    client.stop()
    problems, spared = purging.purge(environments)
    for note in spared:
        console.say(plain(note))
    for problem in problems:
        console.complain(problem)
    return int(bool(problems))
