"""Commands that look and tell."""

import sys
from collections.abc import Iterable
from pathlib import Path

import click

from torchkeeper.cli import console
from torchkeeper.errors import BadInput, TorchkeeperError
from torchkeeper.model import Depth, Details, Environment, Result
from torchkeeper.protocol import client
from torchkeeper.report import public, terminal
from torchkeeper.store import watchlist
from torchkeeper.wording import counted


def _status_of(results: Iterable[Result | None]) -> int:
    return int(any(result and result.alarms for result in results))


def _default_environments() -> list[Environment]:
    from torchkeeper.observe.environments import locate

    active = locate.active()
    watched = list(watchlist.load().watched.values())
    if active and (locate.has_torch(active.site_packages) or not watched):
        return [active]
    if not watched:
        raise BadInput("Name the app's folder to check, or let torchkeeper find your installs: torchkeeper scan")
    return watched


@click.command()
@click.argument("environments", metavar="[ENV]...", nargs=-1)
@click.option("--quick", is_flag=True, help="Read files and hardware only; do not run torch.")
@click.option("--deep", is_flag=True, help="Also time other settings, and try every accelerator. Takes minutes.")
@click.option("--verbose", "-v", is_flag=True, help="Also show the timings, and what the check ran with.")
@console.json_option
def check(environments: tuple[str, ...], quick: bool, deep: bool, verbose: bool, as_json: bool) -> int:
    """Find out what is broken or slow.

    With no ENV, checks the active environment, or else all watched ones.
    """
    from torchkeeper import api
    from torchkeeper.cli.jobs import job_for
    from torchkeeper.workflows import watching

    if quick and deep:
        raise click.UsageError("Choose one of --quick and --deep.")
    depth: Depth = "full"
    if quick:
        depth = "quick"
    elif deep:
        depth = "deep"
    chosen = [watching.resolve(text) for text in environments] or _default_environments()
    results = []
    status = 0
    for environment in {item.id: item for item in chosen}.values():
        try:
            with job_for(environment) as (job, _):
                results.append(api.check(job, depth))
        except TorchkeeperError as error:
            console.complain(error)
            is_waiting_for_torch = isinstance(error, api.NoTorch) and not environments and len(chosen) > 1
            if not is_waiting_for_torch:
                status = max(status, error.exit_status)
            continue
        if not as_json:
            if len(results) > 1:
                console.say("")
            console.say(terminal.check(results[-1], in_full=verbose or deep))
    if as_json and (results or not status):
        console.print_json(public.document((result.environment, result) for result in results))
    return max(status, _status_of(results))


@click.command()
@console.json_option
def status(as_json: bool) -> int:
    """Show the latest result of each watched environment."""
    from torchkeeper.cli.jobs import current_settings
    from torchkeeper.workflows import status as stored

    listed = watchlist.load()
    current_settings()
    problems = stored.recover_all(listed.watched.values())
    if listed.lost:
        problems.append(watchlist.LOST)
    for problem in problems:
        console.complain(problem)
    rows = [
        (environment, stored.as_of_now(environment, result) if result else None)
        for environment, result in stored.latest(listed.watched.values())
    ]
    running = client.is_running()
    if as_json:
        service = {"running": running, "paused": listed.paused}
        console.print_json(public.document(rows) | {"service": service, "faults": problems})
    else:
        console.say(terminal.status(rows) or f"Nothing is watched yet. Find your installs: {terminal.command('scan')}")
        if listed.found:
            found = counted(len(listed.found), "PyTorch install")
            console.say(f"\n{found} found but not watched. Watch them: {terminal.command('watch', '--all')}")
        if not running:
            console.say(f"\nThe service is not running. Start it: {terminal.command('start')}")
        elif listed.paused:
            console.say(f"\nChecks are paused. To go on: {terminal.command('resume')}")
    return max(_status_of(result for _, result in rows), bool(problems))


def _details(environment: Environment) -> Details:
    from torchkeeper.workflows import status as stored

    for problem in stored.recover_all([environment]):
        console.complain(problem)
    return stored.details(environment)


@click.command()
@click.argument("environment", metavar="ENV")
@console.json_option
def history(environment: str, as_json: bool) -> None:
    """Show one environment's changes, fixes and timings."""
    from torchkeeper.workflows import watching

    details = _details(watching.resolve(environment))
    if as_json:
        console.print_json(public.timeline(details))
    else:
        console.say(terminal.timeline(details))


@click.command()
@click.argument("environment", metavar="ENV")
@console.json_option
def jobs(environment: str, as_json: bool) -> None:
    """Show your own ComfyUI jobs: how long they took, and which failed."""
    from torchkeeper import api
    from torchkeeper.report import terminal_jobs
    from torchkeeper.workflows import watching

    chosen = watching.resolve(environment)
    found = api.jobs(chosen)
    if as_json:
        console.print_json(public.jobs(chosen, found))
    else:
        console.say(terminal_jobs.render(chosen, found, client.is_running()))


def _write_page(page: Path, text: str) -> None:
    try:
        page.write_text(text, encoding="utf-8", errors="backslashreplace")
    except OSError as error:
        raise BadInput(f"Cannot write {page}: {error.strerror}.") from error


@click.command()
@click.argument("environment", metavar="[ENV]", required=False)
@click.option("--html", "page", type=click.Path(path_type=Path), metavar="FILE", help="Write a web page to FILE.")
@click.option("--markdown", is_flag=True, help="Print text for a bug report, without your name or secrets.")
def report(environment: str | None, page: Path | None, markdown: bool) -> None:
    """Write up what the last check found, for one environment or all watched ones."""
    from torchkeeper.workflows import status as stored
    from torchkeeper.workflows import watching

    if page and markdown:
        raise click.UsageError("Choose one of --html and --markdown.")
    chosen = [watching.resolve(environment)] if environment else watchlist.load().watched.values()
    details = [_details(item) for item, _ in stored.latest(chosen)]
    if page:
        from torchkeeper.report import html

        _write_page(page, html.render(details))
        console.say(f"Wrote {terminal.plain(page)}. Open it in your browser.")
    elif not any(item.latest for item in details):
        raise BadInput("There is no check to report on yet. Run `torchkeeper check` first.")
    elif markdown:
        from torchkeeper.report import markdown as markdown_report

        click.echo(markdown_report.render(details))
    else:
        console.say("\n\n".join(terminal.check(item.latest.result, in_full=True) for item in details if item.latest))


@click.command()
@click.argument("file")
@click.option("--html", "page", type=click.Path(path_type=Path), metavar="PAGE", help="Also write a web page to PAGE.")
@console.json_option
def explain(file: str, as_json: bool, page: Path | None = None) -> int:
    """Explain an error, an app's log or collect_env's output. FILE may be - for standard input."""
    from torchkeeper import api

    environments = watchlist.load().watched.values()
    try:
        with open(sys.stdin.fileno() if file == "-" else file, "rb", closefd=file != "-") as stream:
            results, watched = api.explain_among(stream, environments)
    except OSError as error:
        raise BadInput(f"Cannot read {file}: {error.strerror}.") from error
    if page:
        from torchkeeper.report import html

        _write_page(page, html.render_explanation(results, watched))
    if as_json:
        console.print_json(public.explanation(results, watched))
    else:
        console.say("\n\n".join([*map(terminal.check, results), *map(terminal.is_watched, watched)]))
    return _status_of(results)
