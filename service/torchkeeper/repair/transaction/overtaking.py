"""What someone else did to the files of a change before it was committed, and how to end the change around that.

Rolling such files back would mix their work with the old state, so they stay. In the environment an installer is told
by packages' records. The app's files have no records, so there each moved path is compared with the journal.
"""

import os
import posixpath
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from torchkeeper.model import Environment
from torchkeeper.observe.packages import distributions
from torchkeeper.observe.packages.distributions import Distribution
from torchkeeper.repair.transaction import moves, signatures, swapping
from torchkeeper.repair.transaction.journal import Journal
from torchkeeper.repair.transaction.roots import Side
from torchkeeper.repair.transaction.signatures import Signature
from torchkeeper.repair.transaction.swapping import Swap

_SITE = re.compile(r".*?(site|dist)-packages(?=/)")


@dataclass(frozen=True)
class Overtaking:
    packages: set[str]  # an installer has worked on these
    app_paths: set[str]  # these hold neither what the change found nor what it put there
    is_rebuilt: bool  # the environment was made anew for another Python, so its old files have no place

    def __bool__(self) -> bool:
        return bool(self.packages or self.app_paths or self.is_rebuilt)


def _in_env(swaps: Sequence[Swap]) -> list[Swap]:
    return [swap for swap in swaps if swap.move.root == "env"]


def _in_app(swaps: Sequence[Swap]) -> list[Swap]:
    return [swap for swap in swaps if swap.move.root != "env"]


def _expected(swap: Swap) -> Signature:
    """What is at the move's path, if nobody else has been there."""
    if swap.has_arrived():
        return swap.entry.new
    return signatures.ABSENT if swap.has_left() else swap.entry.old


def _overtaken_packages(environment: Environment, side: Side, record: Journal, swaps: Sequence[Swap]) -> set[str]:
    """A package may write into its own folder when it is imported; only an installer rewrites its record.

    Times count here, so that a reinstall of the same version does too.
    """
    found = set()
    for swap in swaps:
        if swap.package and signatures.times(swap.live) != _expected(swap).times:
            found.add(swap.package)
    moved = {swap.package for swap in swaps}
    known_folders = {swap.record_folder for swap in swaps} | set(record.packages_before)
    for package in distributions.in_folder(environment.site_packages):
        if package.name in moved and package.folder.name not in known_folders:
            found.add(package.name)
    for path, signature in record.dependencies.items():  # only torch's files are ever depended on
        if signatures.times(side.root.live / path) != signature.times:
            found.add("torch")
    return found


def _overtaken_app_paths(swaps: Sequence[Swap]) -> set[str]:
    found = set()
    for swap in _in_app(swaps):
        is_as_expected = swap.move.is_database or signatures.matches(_expected(swap), swap.live, swap.move.root)
        # If our folder was deleted, nothing tells how far the move came.
        if not (is_as_expected and swap.side.folder.is_dir()):
            found.add(swap.move.path)
    return found


def _is_rebuilt(environment: Environment, swaps: Sequence[Swap]) -> bool:
    sites = {found[0] for swap in _in_env(swaps) if (found := _SITE.match(swap.move.path))}
    return not all(os.path.isdir(environment.prefix / site) for site in sites)


def find(environment: Environment, env_side: Side, record: Journal, swaps: Sequence[Swap]) -> Overtaking:
    packages = _overtaken_packages(environment, env_side, record, swaps)
    return Overtaking(packages, _overtaken_app_paths(swaps), _is_rebuilt(environment, swaps))


def _put_back_missing(
    environment: Environment, side: Side, packages: Iterable[Distribution], mirrors: Sequence[Path]
) -> None:
    """Fetches the files that these packages lack from the mirrors of the prefix."""
    if not mirrors:
        return
    prefix = side.root.live
    for path in sorted(moves.recorded(environment, packages)):
        for mirror in mirrors:
            if os.path.isfile(mirror / path) and not os.path.lexists(prefix / path):
                swapping.rename(mirror / path, prefix / path)


def put_back_other_packages(environment: Environment, env_side: Side, swaps: Sequence[Swap]) -> None:
    """Returns the files of packages that were installed into a folder of this change, as NVIDIA's share one."""
    mirrors = env_side.displaced()
    if any(swap.is_new_touched() for swap in _in_env(swaps)):
        mirrors.append(env_side.new)
    ours = {swap.record_folder for swap in swaps}
    others = [item for item in distributions.in_folder(environment.site_packages) if item.folder.name not in ours]
    _put_back_missing(environment, env_side, others, mirrors)


def _owners(environment: Environment, side: Side, swaps: Sequence[Swap], also: set[str]) -> dict[str, set[str]]:
    """For each move's path, the packages that have files there in the old, the new or the present state."""
    site = moves.relative(environment, environment.site_packages)
    owners = {swap.move.path: {swap.package} if swap.package else set[str]() for swap in swaps}
    names = also.union(*owners.values())
    for folder in (environment.site_packages, side.old / site, side.new / site):
        for package in distributions.in_folder(folder, lambda name: name in names):
            for path in moves.recorded(environment, [package]):
                while path and path not in owners:
                    path = posixpath.dirname(path)
                if path:
                    owners[path].add(package.name)
    return owners


def settle_around(environment: Environment, env_side: Side, swaps: Sequence[Swap], theirs: Overtaking) -> None:
    """Makes the rest of a half-done change whole, and moves nothing that someone else has changed."""
    if all(swap.is_done() for swap in swaps):
        return
    free = [swap for swap in _in_app(swaps) if swap.move.path not in theirs.app_paths]
    if theirs.is_rebuilt:
        swapping.back(free)
        return
    shared = []  # folders that hold both a package of theirs and one of ours
    owners = _owners(environment, env_side, _in_env(swaps), theirs.packages)
    for swap in _in_env(swaps):
        packages = owners[swap.move.path]
        if not packages & theirs.packages:
            free.append(swap)
        elif packages - theirs.packages:
            shared.append(swap)
    if any(swap.is_done() for swap in shared):  # a shared folder stays as it is, so the rest must follow it
        swapping.forward(free)
    else:
        swapping.back(free)
    put_back_other_packages(environment, env_side, swaps)
    others = distributions.in_folder(environment.site_packages, lambda name: name not in theirs.packages)
    _put_back_missing(environment, env_side, others, [env_side.old])
