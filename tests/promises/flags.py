"""Prints each command with its arguments and flags, for whichever torchkeeper is on the path."""

import click

from torchkeeper.cli.main import torchkeeper


def described(name, command):
    yield name
    arguments = [item for item in command.params if isinstance(item, click.Argument)]
    for place, item in enumerate(arguments, 1):
        yield f"{name} argument {place} {'needed' if item.required else 'optional'}{' repeated' * (item.nargs < 0)}"
    for item in (item for item in command.params if isinstance(item, click.Option)):
        yield from (f"{name} {flag}{' VALUE' * (not item.is_flag)}{' repeated' * item.multiple}" for flag in item.opts)


def lines():
    context = click.Context(torchkeeper)
    commands = {name: torchkeeper.get_command(context, name) for name in torchkeeper.list_commands(context)}
    return [line for item in {"torchkeeper": torchkeeper, **commands}.items() for line in described(*item)]


if __name__ == "__main__":
    print(*lines(), sep="\n")
