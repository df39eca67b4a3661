"""Files that no installer put there: added or edited by hand. They are set aside, and only the user deletes them."""

import os
import posixpath
from collections.abc import Collection, Iterable, Iterator
from dataclasses import replace
from pathlib import Path

from torchkeeper.knowledge.own_startup_files import GUARD_NAME, HOOK_NAME
from torchkeeper.model import Environment, SetAside
from torchkeeper.observe.environments import guard_files
from torchkeeper.observe.packages import distributions
from torchkeeper.observe.packages.distributions import Distribution, Listed, is_bytecode, is_metadata
from torchkeeper.repair.prepared import Prepared
from torchkeeper.repair.transaction import moves, roots
from torchkeeper.system import files, writing
from torchkeeper.wording import listing


def files_in(root: Path, paths: Iterable[str]) -> Iterator[str]:
    for path in paths:
        if os.path.isdir(root / path) and not os.path.islink(root / path):
            yield from (name for name, _ in files.walk_files(root / path, f"{path}/"))
        elif os.path.lexists(root / path):
            yield path


def as_installed(prefix: Path, root: Path, paths: Iterable[str]) -> dict[str, Listed]:
    """What the records among these files say of each file that their packages brought."""
    listed: dict[str, Listed] = {}
    for path in paths:
        if path.endswith((".dist-info/RECORD", ".egg-info/installed-files.txt")):
            site = posixpath.dirname(posixpath.dirname(path))
            entries = Distribution("", "", (root / path).parent).listed()
            listed |= {moves.from_prefix(prefix, site, name): entry for name, entry in entries.items()}
    return listed


def _is_untracked(file: str, entry: Listed | None, is_thorough: bool) -> bool:
    status = os.lstat(file)
    if file.endswith(HOOK_NAME):  # ours, unless lines were added to its three
        return len(files.read_text(Path(file)).strip().splitlines()) > 3
    if GUARD_NAME in file or os.path.dirname(file).endswith(guard_files.PACKAGE):
        return not guard_files.has_valid_checksum(Path(file))
    if entry is None:  # NVIDIA's wheels share empty __init__.py files
        return bool(status.st_size) or not file.endswith("__init__.py")
    if not entry.checksum and entry.size is None:  # an egg's list was written last, and tells no more
        return status.st_mtime_ns > entry.listed_ns
    return os.path.islink(file) or entry.differs_from(file, is_thorough)


def of_packages(environment: Environment, root: Path, paths: Collection[str]) -> set[str]:
    """Those of these files below `root` that are just what an installed package brought, as two OpenCVs share one."""
    found: set[str] = set()
    if not paths:
        return found
    site = moves.relative(environment, environment.site_packages)
    for package in distributions.in_folder(environment.site_packages):
        listed = package.listed()
        for path in paths:
            entry = listed.get(path.removeprefix(f"{site}/"))
            if entry and entry.checksum and os.path.isfile(root / path) and not entry.differs_from(root / path, True):
                found.add(path)
    return found


def find(environment: Environment, root: Path, paths: Iterable[str], is_thorough: bool = False) -> list[str]:
    """The untracked files among these files and folders below `root`, which is the prefix or a mirror of it.

    Unless `is_thorough`, a file of the right size is read only if it is newer than its record.
    """
    found = list(files_in(root, paths))
    listed = as_installed(environment.prefix, root, found)
    untracked = set()
    for path in found:
        # Tools write bytecode and metadata as they please, but people edit METADATA to loosen a requirement.
        is_editable_metadata = path.endswith("/METADATA") and path in listed
        if (is_metadata(path) or is_bytecode(path)) and not is_editable_metadata:
            continue
        if _is_untracked(os.path.join(root, os.path.normpath(path)), listed.get(path), is_thorough):
            untracked.add(path)
    return sorted(untracked - of_packages(environment, root, untracked & listed.keys()))


def names(paths: Iterable[str]) -> str:
    return listing([posixpath.basename(path) for path in paths])


def with_untracked(prepared: Prepared, environment: Environment, leaving: Iterable[str], arriving: Path) -> Prepared:
    """Names the user's own files among those leaving, unless the mirror `arriving` brings them back."""
    prefix = files.extended(environment.prefix)
    found = tuple(path for path in find(environment, prefix, leaving) if not files.is_same_file(prefix, arriving, path))
    if not found:
        return prepared
    line = f"Move to the backup, as added or edited by hand: {names(found)}"
    plan = replace(prepared.plan, details=(*prepared.plan.details, line))
    return replace(prepared, plan=plan, untracked=found)


def set_aside(source: Path, paths: Iterable[str], folder: Path) -> None:
    """Moves these files below `source` into `folder`, and overwrites nothing there."""
    for path in paths:
        target = folder / path
        while os.path.lexists(target):
            target = target.with_name(f"{target.name}.other")
        target.parent.mkdir(parents=True, exist_ok=True)
        writing.rename(source / path, target)


def set_aside_folders(environment: Environment) -> list[Path]:
    """Those of all roots, oldest first. Each has the name of the change that filled it."""
    found = []
    for root in roots.of_environment(environment).values():
        found += [Path(entry.path) for entry in files.entries(root.set_aside)]
    return sorted(found, key=lambda folder: folder.name)


def all_set_aside(environment: Environment) -> tuple[SetAside, ...]:
    """What is set aside, oldest first. It is read from the disk, so no crash or full history can hide it."""
    found = []
    for folder in set_aside_folders(environment):
        if paths := sorted(name for name, _ in files.walk_files(folder)):
            found.append(SetAside(Path(files.ordinary(folder)), tuple(paths)))
    return tuple(found)


def set_aside_lines(environment: Environment, change_id: str, lead: str = "Changed meanwhile") -> tuple[str, ...]:
    """A sentence for each root in which a change has set files aside."""
    own = [item for item in all_set_aside(environment) if item.folder.name == change_id]
    return tuple(f"{lead}, and set aside in {item.folder}: {names(item.files)}." for item in own)
