"""Reads variables and Python flags out of launcher scripts, without running them.

What counts is what the app's Python sees as it starts. A value that differs between the ways through the script, or
that cannot be worked out, is unknown: guessing would check the environment in a way that the app never runs.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field

from torchkeeper.observe.launch.scripts.starts import Context, Start, Starts
from torchkeeper.observe.launch.scripts.state import UNKNOWN

_UNKNOWN_APP = Context()


@dataclass
class Script:
    """A name in neither `variables` nor `unknown` is as the script found it."""

    variables: dict[str, tuple[str | None, int]] = field(default_factory=dict)  # value (None: unset), line number
    flags: tuple[str, ...] = ()
    app_options: tuple[str, ...] = ()
    unknown: dict[str, str] = field(default_factory=dict)  # with a NUL for each piece that we cannot tell


def _script(start: Start, known: Mapping[str, str]) -> Script:
    script = Script(flags=start.flags or (), app_options=tuple(dict.fromkeys(start.options)))
    for name in sorted(start.state.variables):
        if " " in name:  # one of the shell's own settings
            continue
        value, _, line = start.state[name]
        if value is not None and UNKNOWN in value:
            if line or value != known.get(name):
                script.unknown[name] = value
        elif line or (value is None and name in known):
            script.variables[name] = (value, line or 1)
    return script


def parse_batch(text: str, known: Mapping[str, str], folder: str, context: Context) -> Script:
    """Takes `known` as `parse_shell` does. `folder` is the script's own."""
    from torchkeeper.observe.launch.scripts import batch  # each system needs one reader, and most checks neither

    known = {name.upper(): value for name, value in known.items()}
    return _script(batch.follow(text.replace("\0", ""), folder, Starts(known, context)), known)


def parse_shell(text: str, known: Mapping[str, str], context: Context = _UNKNOWN_APP) -> Script:
    """`known` is what the script inherits. A watched name that it lacks is unset, and any other is unknown."""
    from torchkeeper.observe.launch.scripts import shell

    return _script(shell.follow(text.replace("\0", ""), Starts(known, context)), known)
