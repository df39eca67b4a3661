"""The half of a restore point that holds every package outside torch's stack: what their records list, scripts too."""

import errno
import os
import posixpath
import re
import stat
from collections.abc import Iterator
from dataclasses import replace

from torchkeeper.knowledge.stack import in_stack
from torchkeeper.model import Environment, RestorePoint
from torchkeeper.observe.packages import distributions
from torchkeeper.observe.packages.distributions import Distribution, canonical, is_metadata
from torchkeeper.repair.restore_points.saved_point import Saved
from torchkeeper.repair.transaction import moves
from torchkeeper.system import files, writing

_EGGS = (".egg", ".egg-link")
_OF_ONE_INSTALL = re.compile(r"^\.\./|\.pyc$")  # scripts and bytecode


def _is_ours_to_change(package: Distribution) -> bool:
    return package.installer != "conda" and (not package.is_egg or package.record_file.is_file())


def ours_to_change(packages: list[Distribution]) -> dict[str, Distribution]:
    """Not conda's, and not those whose files no record lists."""
    return distributions.by_name(list(filter(_is_ours_to_change, packages)))


def unheld(environment: Environment) -> tuple[str, ...]:
    """The installed packages that no point can hold."""
    site = environment.site_packages
    names = {package.name for package in distributions.in_folder(site) if not _is_ours_to_change(package)}
    eggs = (os.path.splitext(entry.name) for entry in files.entries(site))
    names |= {
        canonical(stem if ending == ".egg-link" else stem.partition("-")[0]) for stem, ending in eggs if ending in _EGGS
    }
    return tuple(sorted(names))


def added_since(point: RestorePoint, present: dict[str, Distribution]) -> list[str]:
    """The packages that going back to the point removes. One that was there then, but is not held, stays."""

    def was_absent(name: str) -> bool:
        if point.others is None:
            return in_stack(name)
        return not present[name].is_egg if point.unheld is None else name not in point.unheld

    return sorted(filter(was_absent, present.keys() - point.packages.keys() - set(point.others or ())))


def _build_of(package: Distribution) -> dict[str, str]:
    """Without what differs between two installs of one wheel."""
    listed = ((path, entry.checksum) for path, entry in package.listed().items())
    return {path: checksum for path, checksum in listed if not (is_metadata(path) or _OF_ONE_INSTALL.search(path))}


def other_builds(
    environment: Environment, saved: Saved, present: dict[str, Distribution], is_thorough: bool = False
) -> list[str]:
    """The packages that were installed again in the point's version, and now have other files.

    Such as a CPU wheel over one built for CUDA, another commit, or a patch by hand that was overwritten. Unless
    `is_thorough`, a patch shows only by its size.
    """

    def is_patched(held: Distribution, path: str) -> bool:
        if is_thorough:
            return not files.is_same_file(held.site, environment.site_packages, path)
        sizes = ((files.signature(site / path) or (0, 0))[0] for site in (held.site, environment.site_packages))
        return len(set(sizes)) > 1

    found, versions = [], saved.point.packages | (saved.point.others or {})
    for name in sorted(name for name in present if versions.get(name) == present[name].version):
        half = saved if name in saved.point.packages else saved.others
        held = replace(present[name], folder=half.root / moves.relative(environment, present[name].folder))
        if files.signature(held.record_file) in (None, files.signature(present[name].record_file)):
            continue
        build = _build_of(held)
        if build != _build_of(present[name]) or any(is_patched(held, path) for path in build if path.endswith(".py")):
            found.append(name)
    return found


def installed(environment: Environment) -> dict[str, Distribution]:
    return ours_to_change(distributions.in_folder(environment.site_packages, lambda name: not in_stack(name)))


def record_path(environment: Environment, package: Distribution) -> str:
    return f"{moves.relative(environment, environment.site_packages)}/{package.folder.name}/{package.record_file.name}"


def _link(source: str, target: str, paths: set[str]) -> Iterator[tuple[str, list[int]]]:
    for folder in sorted(set(map(posixpath.dirname, paths))):
        os.makedirs(os.path.join(target, os.path.normpath(folder)), exist_ok=True)
    for path in paths:
        below = os.sep + path.replace("/", os.sep)
        try:
            status = os.lstat(source + below)
        except (FileNotFoundError, NotADirectoryError, ValueError):
            continue
        if not stat.S_ISDIR(status.st_mode):
            writing.link(source + below, target + below)
            yield path, [status.st_size, status.st_mtime_ns]


def save(environment: Environment, saved: Saved, packages: dict[str, Distribution]) -> None:
    """A package that cannot be linked is left out of the manifest, and going back downloads it."""
    source, target = str(files.extended(environment.prefix)), str(saved.others.root)
    manifest: dict[str, list[int] | None] = {}
    tried: set[str] = set()
    for package in packages.values():
        paths = moves.recorded(environment, [package]) - tried
        tried |= paths
        try:
            manifest.update(dict(_link(source, target, paths)))
        except OSError as error:
            if error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EIO):
                raise
    saved.others.write_manifest(manifest)


def are_in(environment: Environment, saved: Saved, packages: dict[str, Distribution]) -> bool:
    """Whether the point holds these very installs."""
    if saved.point.others != {name: package.version for name, package in packages.items()}:
        return False
    records = (saved.others.root / record_path(environment, package) for package in packages.values())
    pairs = zip(records, packages.values(), strict=True)
    return not saved.point.linked or all(
        os.path.samefile(record, package.record_file)
        for record, package in pairs
        if record.exists() and package.record_file.exists()
    )
