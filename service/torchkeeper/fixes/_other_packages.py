"""The half of a restore point that holds every package outside torch's stack: what their records list, scripts too."""

import errno
import os
import posixpath
import stat
from collections.abc import Iterator

from torchkeeper.fingerprint import distributions
from torchkeeper.fingerprint.distributions import Distribution
from torchkeeper.fixes import moves
from torchkeeper.fixes._saved_point import Saved
from torchkeeper.knowledge.stack import in_stack
from torchkeeper.model import Environment
from torchkeeper.system import files


def ours_to_change(packages: list[Distribution]) -> dict[str, Distribution]:
    """Not conda's, and not those whose files no record lists."""
    usable = (item for item in packages if item.folder.suffix == ".dist-info" and item.installer != "conda")
    return distributions.by_name(list(usable))


def installed(environment: Environment) -> dict[str, Distribution]:
    return ours_to_change(distributions.in_folder(environment.site_packages, lambda name: not in_stack(name)))


def record_path(environment: Environment, package: Distribution) -> str:
    return f"{moves.relative(environment, environment.site_packages)}/{package.folder.name}/RECORD"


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
            files.link(source + below, target + below)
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
        os.path.samefile(record, package.folder / "RECORD")
        for record, package in pairs
        if record.exists() and (package.folder / "RECORD").exists()
    )
