"""Removing everything torchkeeper has stored, for uninstalling."""

import contextlib
from pathlib import Path

from torchkeeper.environments import layout
from torchkeeper.errors import TorchkeeperError
from torchkeeper.fixes import executor
from torchkeeper.model import Environment
from torchkeeper.store import history, watchlist
from torchkeeper.system import files, locks, paths

# TORCHKEEPER_HOME may name a folder that holds other things too, so only these go.
_OWN_NAMES = ("history.sqlite", "environments.json", "settings.toml", "settings.last-good", "service.", "tray")
_OWN_FOLDERS = ("logs", "locks", "scratch", "bytecode", "reports")


def traces() -> list[Environment]:
    known = {item.id: item for item in history.environments_checked()} | watchlist.load().watched
    return [
        item
        for item in known.values()
        if layout.workspace(item).exists() or (item.site_packages / layout.HOOK_NAME).exists()
    ]


def purge_all(environments: list[Environment]) -> list[str]:
    """Returns what could not be removed."""
    problems = []
    for environment in environments:
        try:
            with locks.hold(environment.id):
                executor.erase_traces(environment)
        except (TorchkeeperError, OSError) as error:
            problems.append(f"{environment.prefix}: {error}")
    home = paths.home()
    for entry in files.entries(home):
        if entry.name in _OWN_FOLDERS:
            files.remove_tree(files.extended(Path(entry.path)))
        elif entry.name.startswith(_OWN_NAMES) and not entry.is_dir():
            Path(entry.path).unlink(missing_ok=True)
    with contextlib.suppress(OSError):
        home.rmdir()
    return problems
