"""Removing everything torchkeeper has stored, for uninstalling."""

import contextlib

from torchkeeper.environments import layout
from torchkeeper.errors import TorchkeeperError
from torchkeeper.fixes import executor
from torchkeeper.model import Environment
from torchkeeper.store import watchlist
from torchkeeper.store._memos import LAST_RUN
from torchkeeper.system import files, locks, paths

# TORCHKEEPER_HOME may name a folder that holds other things too, so only these go.
_OWN = (
    *("history.sqlite*", "environments.json*", "settings.toml", "settings.last-good", "service.json", "service.lock"),
    *(
        "service.sock",
        "icons/torchkeeper-*.png",
        "locks/*.lock",
        "logs/service.log*",
        "logs/tray.log*",
        "reports/torchkeeper*.html",
    ),
    f"scratch/{paths.OWN_PREFIX}*",
)


def traces() -> list[Environment]:
    """The environments that hold files of ours. One that a scan only found is left out: another user may own it."""
    known = {item.id: item for item in LAST_RUN.environments()} | watchlist.load().watched
    return [
        item
        for item in known.values()
        if layout.workspace(item).exists() or (item.site_packages / layout.HOOK_NAME).exists()
    ]


def purge_all(environments: list[Environment]) -> list[str]:
    """Removes our files from these environments and from the data folder. Returns what could not be removed."""
    problems = []
    for environment in environments:
        try:
            with locks.hold(environment.id):
                executor.erase_traces(environment)
        except (TorchkeeperError, OSError) as error:
            problems.append(f"{environment.prefix}: {error}")
    home = paths.home()
    for path in [path for pattern in _OWN for path in home.glob(pattern)]:
        files.remove_tree(files.extended(path)) if path.is_dir() else path.unlink(missing_ok=True)
    for folder in (*(home / pattern.partition("/")[0] for pattern in _OWN if "/" in pattern), home):
        with contextlib.suppress(OSError):
            folder.rmdir()
    return problems
