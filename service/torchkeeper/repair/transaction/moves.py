"""Works out the fewest renames that take some packages out and put the staged files in."""

import filecmp
import os
import posixpath
from collections.abc import Collection, Iterable, Sequence
from pathlib import Path

from torchkeeper.model import Environment, Move, RootName
from torchkeeper.observe.packages import binaries, distributions
from torchkeeper.observe.packages.distributions import Distribution, is_metadata
from torchkeeper.repair.transaction import roots
from torchkeeper.system import files

_CODE = (".py", ".pyc", ".pyi", ".pyd")


def relative(environment: Environment, path: Path) -> str:
    return path.relative_to(environment.prefix).as_posix()


def from_prefix(prefix: Path, site: str, listed: str) -> str:
    """A path in the RECORD of a package in `site`, as a path from the prefix."""
    if os.path.isabs(listed):
        return posixpath.normpath(listed).removeprefix(f"{prefix.as_posix()}/")
    return posixpath.normpath(f"{site}/{listed}")


def recorded(environment: Environment, packages: Iterable[Distribution]) -> set[str]:
    """These packages' files and metadata folders, as far as they are inside the environment."""
    site = relative(environment, environment.site_packages)
    paths = set()
    for package in packages:
        paths.add(f"{site}/{package.folder.name}")
        paths.update(from_prefix(environment.prefix, site, path) for path in package.record)
    return {path for path in paths if not path.startswith(("..", "/")) and ":" not in path[:2]}


def with_parents(paths: Iterable[str]) -> set[str]:
    found: set[str] = set()
    for path in paths:
        while path and path not in found:
            found.add(path)
            path = path.rpartition("/")[0]
    return found


def units(
    environment: Environment, leaving: Sequence[Distribution], others: Iterable[str] = (), spared: Iterable[str] = ()
) -> list[str]:
    """The largest folders, or else files, that hold the leaving packages and `others` and nothing of any other package.

    A whole folder takes along what no record lists: bytecode, and libraries that were copied in by hand. None
    holds one of the `spared` files.
    """
    gone = {package.folder for package in leaving}
    staying = [package for package in distributions.in_folder(environment.site_packages) if package.folder not in gone]
    site = relative(environment, environment.site_packages)
    shared = with_parents({*recorded(environment, staying), f"{site}/__pycache__", *spared})
    named = set(others)
    found = set()
    for path in sorted(recorded(environment, leaving) | named):
        parts = path.split("/")
        for depth in range(1, len(parts) + 1):
            step = "/".join(parts[:depth])
            if step in found:
                break
            if depth == len(parts):
                # A record may list a folder of scripts or "." by mistake; only site-packages' own go whole.
                is_safe = step.startswith(site + "/") or not os.path.isdir(environment.prefix / step)
                if is_safe and (step not in shared or path in named):
                    found.add(step)
            elif step.startswith(site + "/") and step not in shared:
                found.add(step)
                break
    return sorted(found)


def leaving_units(environment: Environment, leaving: Sequence[Distribution], others: Collection[str] = ()) -> list[str]:
    """The same, around the files that are neither a package's nor code, such as a downloaded model. Those stay."""
    prefix = files.extended(environment.prefix)
    whole = units(environment, leaving, others)
    known = {*recorded(environment, leaving), *others}
    spared = []
    for unit in whole:
        if os.path.islink(prefix / unit):
            continue
        for path, _ in files.walk_files(prefix / unit, f"{unit}/"):
            if path not in known and not _is_code(path):
                spared.append(path)
    return units(environment, leaving, others, spared) if spared else whole


def _is_code(path: str) -> bool:
    return path.endswith(_CODE) or is_metadata(path) or binaries.is_library(path)


def plan_moves(
    environment: Environment, staging: Path, leaving: Sequence[Distribution] = (), also_leaving: Iterable[str] = ()
) -> tuple[Move, ...]:
    """Moves in the environment that take these packages out, and put the staged files in."""
    arriving = [path for path, _ in files.walk_files(staging)]
    paths = leaving_units(environment, leaving, [*arriving, *also_leaving])
    return _as_moves(roots.env_root(environment), staging, paths)


def file_moves(
    environment: Environment, staging: Path, leaving: Iterable[str] = (), root: RootName = "env"
) -> tuple[Move, ...]:
    """Moves of exactly the staged files and the named paths."""
    arriving = [path for path, _ in files.walk_files(staging)]
    return _as_moves(roots.named(environment, root), staging, sorted({*arriving, *leaving}))


def _is_same_init_file(old: Path, new: Path) -> bool:
    """Packages that share a folder each bring its __init__.py."""
    return old.name == "__init__.py" and old.is_file() and new.is_file() and filecmp.cmp(old, new, shallow=False)


def _as_moves(root: roots.Root, staging: Path, paths: Iterable[str]) -> tuple[Move, ...]:
    moves = {}
    for path in paths:
        while os.path.lexists(staging / path) and not os.path.isdir((root.live / path).parent):
            path = posixpath.dirname(path)  # a new folder arrives whole, so that undo leaves none behind
        has_old = os.path.lexists(root.live / path)
        has_new = os.path.lexists(staging / path)
        is_shared = root.name == "env" and _is_same_init_file(root.live / path, staging / path)
        if (has_old or has_new) and not is_shared:
            moves[path] = Move(path, has_old, has_new, root.name)
    return tuple(moves.values())
