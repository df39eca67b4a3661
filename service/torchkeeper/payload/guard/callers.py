"""Tells an app's own launcher from a node or an extension, by where an installer was started and from which scripts."""

from __future__ import annotations

import os
import re
from typing import Sequence

from .commands import Command

_NODE = re.compile(r"[/\\](?:custom_nodes|extensions)[/\\]([^/\\]+)", re.IGNORECASE)


def is_inside(path: str, folder: str) -> bool:
    inner, outer = (os.path.join(os.path.normcase(os.path.realpath(each)), "") for each in (path, folder))
    return inner.startswith(outer)


def node_of(path: str, app: str | None) -> str | None:
    """The node or extension that a path lies in. The folders above the app's own do not count."""
    found = _NODE.search(os.path.realpath(path)[len(os.path.realpath(app)) :] if app and is_inside(path, app) else path)
    return found[1] if found else None


def files_of(command: Command, folder: str) -> list[str]:
    return [os.path.join(folder, file) for file in command.files]


def is_launchers(
    command: Command, folder: str, scripts: Sequence[str], app: str | None, own_files: bool, own_scripts: bool
) -> bool:
    """Whether the app may not open if this install fails.

    `own_files`: its requirements files are known to be its own. `own_scripts`: its scripts install as it starts.
    """
    files = files_of(command, folder)
    if app is None or command.reinstalls or any(node_of(path, app) for path in (folder, *files, *scripts)):
        return False
    is_own_file = any(is_inside(file, app) and "requirements" in os.path.basename(file) for file in files)
    return (own_files and is_own_file) or (own_scripts and any(is_inside(script, app) for script in scripts))
