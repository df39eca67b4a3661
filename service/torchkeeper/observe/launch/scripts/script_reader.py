"""Reads variables and Python flags out of launcher scripts, without running them.

What counts is what the app's Python sees as it starts. A value that differs between the ways through the script, or
that cannot be worked out, is unknown: guessing would check the environment in a way that the app never runs.
"""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

from torchkeeper.knowledge.app_options import read_options
from torchkeeper.observe.launch.scripts import starts
from torchkeeper.observe.launch.scripts.starts import Context, Start, Starts
from torchkeeper.observe.launch.scripts.state import UNKNOWN


@dataclass
class Script:
    """A name in neither `variables` nor `unknown` is as the script found it."""

    variables: dict[str, tuple[str | None, int]] = field(default_factory=dict)  # value (None: unset), line number
    flags: tuple[str, ...] = ()
    app_options: tuple[str, ...] = ()
    unknown: dict[str, str] = field(default_factory=dict)  # with a NUL for each piece that we cannot tell


def interpreter_flags(arguments: Iterable[str]) -> tuple[str, ...]:
    """The flags that change where Python finds packages."""
    return starts.python_flags(list(arguments))


def app_options(words: Iterable[str]) -> tuple[str, ...]:
    """The options among these words that a rule reads. Others are left out, as they can hold a password."""
    return read_options(list(words))


def _script(start: Start, known: Mapping[str, str], context: Context | None) -> Script:
    script, options = Script(flags=start.flags or ()), start.options
    for name in sorted(start.state.variables):
        value, _, line = start.state[name]
        if " " in name:
            continue
        if value is not None and UNKNOWN in value:
            script.unknown |= {name: value} if line or value != known.get(name) else {}
        elif line or (value is None and name in known):
            script.variables[name] = (value, line or 1)
        if context is None and name in starts.OPTIONS_VARIABLES:
            options = (*starts.options_in(value), *options)
    script.app_options = tuple(dict.fromkeys(options))
    return script


def parse_batch(text: str, known: Mapping[str, str], folder: str, context: Context | None = None) -> Script:
    """Takes `known` and `context` as `parse_shell` does."""
    from torchkeeper.observe.launch.scripts import batch

    known = {name.upper(): value for name, value in known.items()}
    starts = Starts(known, context or Context())
    return _script(batch.follow(text.replace("\0", ""), folder, starts, context is None), known, context)


def parse_shell(text: str, known: Mapping[str, str], context: Context | None = None) -> Script:
    """`known` is what the script inherits. A watched name that it lacks is unset, and any other is unknown.

    With no context the script stands alone: X=dir:$X starts from nothing, COMMANDLINE_ARGS gives options, and the
    shell may be a terminal's.
    """
    from torchkeeper.observe.launch.scripts import shell

    starts = Starts(known, context or Context())
    return _script(shell.follow(text.replace("\0", ""), starts, context is None), known, context)
