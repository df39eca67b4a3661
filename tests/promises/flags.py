"""Prints each command with its arguments and flags, for whichever torchkeeper is on the path."""

import click

from torchkeeper.cli.commands import torchkeeper


def described(name, command):
    yield name
    arguments = [item for item in command.params if isinstance(item, click.Argument)]
    for place, item in enumerate(arguments, 1):
        line = f"{name} argument {place} {'needed' if item.required else 'optional'}"
        yield f"{line} repeated" if item.nargs < 0 else line
    options = [item for item in command.params if isinstance(item, click.Option)]
    for item in options:
        for flag in item.opts:
            line = f"{name} {flag}" if item.is_flag else f"{name} {flag} VALUE"
            yield f"{line} repeated" if item.multiple else line


def lines():
    context = click.Context(torchkeeper)
    commands = {name: torchkeeper.get_command(context, name) for name in torchkeeper.list_commands(context)}
    return [line for item in {"torchkeeper": torchkeeper, **commands}.items() for line in described(*item)]


if __name__ == "__main__":
    print(*lines(), sep="\n")
