"""The commands under their headings, and how their errors reach the user."""

import importlib

import click

from torchkeeper import __version__
from torchkeeper.cli import console
from torchkeeper.errors import TorchkeeperError

# Help heading and command names by module. A module is imported only when one of its commands runs, or for --help.
# So that both start quickly, each command imports the heavy modules that it needs itself.
_SECTIONS = {
    "inspecting": ("Look", ("check", "status", "history", "jobs", "report", "explain")),
    "changing": ("Fix", ("fix", "undo", "restore", "keep", "node", "cudnn", "defaults", "dismiss")),
    "speeding": ("Speed up", ("tune", "flags")),
    "protecting": ("Prevent", ("update", "guard", "upgrade")),
    "serving": (
        "Watch",
        ("open", "scan", "watch", "unwatch", "start", "stop", "pause", "resume", "autostart", "service", "purge"),
    ),
}


@click.command("service-child", hidden=True)
def service_child() -> None:
    """Started by the service, for each piece of heavy work."""
    from torchkeeper.daemon.child import main as child

    child.main()


class Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return [name for _, names in _SECTIONS.values() for name in names]

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name == service_child.name:
            return service_child
        for module, (_, names) in _SECTIONS.items():
            if cmd_name in names:
                members = vars(importlib.import_module(f"torchkeeper.cli.{module}")).values()
                return next(each for each in members if isinstance(each, click.Command) and each.name == cmd_name)
        return None

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        for heading, names in _SECTIONS.values():
            commands = (self.get_command(ctx, name) for name in names)
            with formatter.section(heading):
                formatter.write_dl([(str(item.name), item.get_short_help_str(200)) for item in commands if item])


@click.group(cls=Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__, message="torchkeeper %(version)s")
def torchkeeper() -> None:
    """Watches your PyTorch installs, says what broke or got slower, and fixes it.

    ENV is an app's folder, a venv, a Python interpreter, or the name of a watched environment.
    New here? Start with: torchkeeper open
    """
    from torchkeeper.workflows import guarding

    guarding.renew_program_note()


def run() -> int:
    console.prepare_streams()
    try:
        status = torchkeeper.main(prog_name="torchkeeper", standalone_mode=False, windows_expand_args=False)
    except click.ClickException as error:
        error.show()
        status = error.exit_code
    except click.Abort:
        console.complain("Stopped.")
        status = 130
    except TorchkeeperError as error:
        console.complain(error)
        status = error.exit_status
    except OSError as error:
        console.complain(f"{error.filename or 'Error'}: {error.strerror or error}.")
        status = 2
    return int(status or 0)
