"""Finds the environment that a user means, and edits the list of those that the service watches."""

import os
from collections.abc import Iterable, Sequence
from pathlib import Path

from torchkeeper.errors import BadInput
from torchkeeper.model import Environment
from torchkeeper.observe.environments import locate, scan
from torchkeeper.observe.packages import torch_files
from torchkeeper.store import watchlist
from torchkeeper.system import own_files, paths
from torchkeeper.wording import now


def resolve(text: str) -> Environment:
    """The environment at a path; or, if there is no such path, the watched one with that name or old place."""
    if not text:
        raise BadInput("The path is empty. Name the app's folder or its venv.")
    try:
        return locate.locate(text)
    except BadInput:
        place = Path(os.path.realpath(text))
        watched = watchlist.load().watched.values()
        known = [item for item in watched if place in (item.prefix, item.app_dir) or item.name.lower() == text.lower()]
        if len(known) != 1:
            raise
        return locate.refreshed(known[0]) or known[0]


def in_folder(text: str) -> list[Environment]:
    """The environment that a path names, or else all that are found below it."""
    try:
        return [locate.locate(text)]
    except BadInput:
        found = scan.scan([Path(text)], seconds=8).environments if text and os.path.isdir(text) else ()
        if not found:
            raise
        return list(found)


def watch(environments: Iterable[Environment]) -> None:
    with watchlist.editing() as listed:
        chosen = {environment.id: environment for environment in environments}
        listed.watched |= chosen
        listed.lost = listed.lost and not chosen
        listed.found = {key: item for key, item in listed.found.items() if key not in chosen}
        listed.declined = tuple(key for key in listed.declined if key not in chosen)


def unwatch(environment: Environment) -> None:
    """Stops watching it. Its history stays, and no scan offers it again."""
    with watchlist.editing() as listed:
        if not (listed.watched.pop(environment.id, None) or listed.found.pop(environment.id, None)):
            raise BadInput(f"{environment.prefix} is not being watched.")
        listed.declined += (environment.id,)
    own_files.remove_tree(paths.bytecode_folder(environment.id))


def note_found(environments: Iterable[Environment], scanned: bool = False) -> list[Environment]:
    """Lists environments as found but not yet watched. Returns those that were not known before."""
    with watchlist.editing() as listed:
        known = {*listed.watched, *listed.found, *listed.declined}
        new = {item.id: item for item in environments if item.id not in known}
        if scanned:
            listed.found = {key: item for key, item in listed.found.items() if locate.has_torch(item.site_packages)}
            listed.scanned_at = now()
        listed.found |= new
    return list(new.values())


def discover(folders: Sequence[Path] = ()) -> tuple[scan.Scan, list[Environment]]:
    for folder in folders:
        if not folder.is_dir():
            raise BadInput(f"{folder} is not a folder.")
    found = scan.scan(folders)
    return found, note_found(found.environments, scanned=not folders)


def torch_version(environment: Environment) -> str | None:
    return torch_files.stated_version(environment.site_packages)


def set_paused(paused: bool) -> None:
    with watchlist.editing() as listed:
        listed.paused = paused
