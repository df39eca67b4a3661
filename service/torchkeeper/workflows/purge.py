"""Removing everything torchkeeper has stored, for uninstalling."""

import contextlib
import os
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from torchkeeper.errors import BadInput, RecoveryWaits, Refused, TorchkeeperError
from torchkeeper.knowledge.own_startup_files import HOOK_NAME, OWN_STARTUP_FILES
from torchkeeper.model import Environment
from torchkeeper.observe.environments import layout
from torchkeeper.observe.packages.fingerprinting import read_hook
from torchkeeper.repair.fixes.hook import markers
from torchkeeper.repair.transaction import executor, untracked
from torchkeeper.store import watchlist
from torchkeeper.store.memos import LAST_RUN
from torchkeeper.system import files, locks, own_files, paths
from torchkeeper.wording import flag_lines, hook_lines, listing, nonempty
from torchkeeper.workflows.change import direct
from torchkeeper.workflows.errors import NoTorch
from torchkeeper.workflows.job import callers_job

# TORCHKEEPER_HOME may name a folder that holds other things too, so only these go.
_OWN = (
    "environments.json*",
    "history.sqlite*",
    "icons/torchkeeper-*.png",
    "installs/[0-9]*-[0-9]*.*",
    "installs/program",
    "locks/*.lock",
    "logs/service.log*",
    "logs/tray.log*",
    "logs/window.log*",
    f"{paths.OWN_PREFIX}open-*.html",
    "probes/*.json",
    "reader.json",
    "reader.sock",
    "reports/torchkeeper*.html",
    f"scratch/{paths.OWN_PREFIX}*",
    "service.json",
    "service.lock",
    "service.sock",
    "settings.last-good",
    "settings.toml",
    "settings.toml.corrupt-*",
    "tray.json",
    "window.json",
    "window.sock",
)


def traces() -> list[Environment]:
    """The environments that hold files of ours. One that a scan only found is left out: another user may own it."""
    known = {item.id: item for item in LAST_RUN.environments()} | watchlist.load().watched
    return [
        item
        for item in known.values()
        if layout.workspace(item).exists() or any((item.site_packages / name).exists() for name in OWN_STARTUP_FILES)
    ]


class Purged(NamedTuple):
    problems: list[str]  # what could not be removed
    spared: list[str]  # what was left on purpose, and why


@contextlib.contextmanager
def _without_variables(names: Iterable[str]) -> Iterator[None]:
    """This terminal's own values would stand in for the defaults, which the app cannot count on."""
    own = {name: os.environ.pop(name) for name in names if name in os.environ}
    try:
        yield
    finally:
        os.environ.update(own)


def _why_defaults_stay(environment: Environment) -> str | None:
    hook = read_hook(environment)
    if not (hook_lines(hook) or markers(environment)):
        return None
    try:
        with _without_variables(hook.defaults), callers_job(environment) as job:
            direct.remove_defaults_if_unneeded(job)
    except NoTorch:
        return None
    except (Refused, BadInput) as error:
        why = error.reason if isinstance(error, Refused) else str(error)
        return (
            f"{environment.name} keeps its defaults: {listing(hook_lines(hook), 20)}.\n"
            f"  They could not be removed safely: {why}\n"
            f"  They need nothing of torchkeeper. To remove them, delete {environment.site_packages / HOOK_NAME}"
        )
    return None


def _why_flags_stay(environment: Environment) -> str | None:
    """Only jobs could show that the app does without them."""
    lines = flag_lines(read_hook(environment).flags)
    if not lines:
        return None
    return (
        f"{environment.name} keeps its launch flags: {listing(lines, 20)}.\n"
        f"  They need nothing of torchkeeper. To remove them, delete {environment.site_packages / HOOK_NAME}"
    )


def purge(environments: list[Environment]) -> Purged:
    """Defaults that an environment needs stay in it, and so do the user's own files that were set aside."""
    problems = []
    spared: list[str] = []
    is_worth_retrying = False
    for environment in environments:
        try:
            reasons = nonempty(_why_defaults_stay(environment), _why_flags_stay(environment))
            with locks.hold(environment.id):
                executor.erase_traces(environment, keep_defaults=bool(reasons))
            spared += reasons
            spared += [f"Your own files stay in {item.folder}" for item in untracked.all_set_aside(environment)]
        except (TorchkeeperError, OSError) as error:
            problems.append(f"{environment.prefix}: {error}")
            is_worth_retrying |= isinstance(error, RecoveryWaits)
    if not is_worth_retrying:  # a second purge would need the list of environments
        _erase_data_folder()
    return Purged(problems, spared)


def _erase_data_folder() -> None:
    home = paths.home()
    for path in [path for pattern in _OWN for path in home.glob(pattern)]:
        if path.is_dir():
            own_files.remove_tree(files.extended(path))
        else:
            path.unlink(missing_ok=True)
    for folder in (*(home / pattern.partition("/")[0] for pattern in _OWN if "/" in pattern), home):
        with contextlib.suppress(OSError):
            folder.rmdir()
