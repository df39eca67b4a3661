"""Which installed packages a restore point can hold, and how they differ from those that it does."""

import os
import re
from collections.abc import Sequence
from dataclasses import replace

from torchkeeper.knowledge.stack import BUILT_ON_TORCH, COMPANIONS, in_stack
from torchkeeper.model import Environment, RestorePoint
from torchkeeper.observe.packages import binaries, conflicts, distributions, torch_files
from torchkeeper.observe.packages.distributions import Distribution, canonical, is_metadata
from torchkeeper.repair.restore_points.saved_point import SavedPoint
from torchkeeper.repair.transaction import moves
from torchkeeper.system import files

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


def installed(environment: Environment) -> dict[str, Distribution]:
    return ours_to_change(distributions.in_folder(environment.site_packages))


def outside_stack(environment: Environment) -> dict[str, Distribution]:
    return ours_to_change(distributions.in_folder(environment.site_packages, lambda name: not in_stack(name)))


def record_path(environment: Environment, package: Distribution) -> str:
    return f"{moves.relative(environment, environment.site_packages)}/{package.folder.name}/{package.record_file.name}"


def other_builds(
    environment: Environment, saved: SavedPoint, present: dict[str, Distribution], is_thorough: bool = False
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

    found = []
    for name, package in sorted(present.items()):
        if saved.versions.get(name) != package.version:
            continue
        held = replace(package, folder=saved.component_of(name).root / moves.relative(environment, package.folder))
        if files.signature(held.record_file) in (None, files.signature(package.record_file)):
            continue
        build = _build_of(held)
        if build != _build_of(package) or any(is_patched(held, path) for path in build if path.endswith(".py")):
            found.append(name)
    return found


def differences(environment: Environment, saved: SavedPoint, present: dict[str, Distribution]) -> tuple[str, ...]:
    """What going back would change, in a few words each: torch first, and last the packages that it would remove."""
    versions = saved.versions
    changed = (name for name in versions if name not in present or present[name].version != versions[name])
    return (
        *(f"{name} {versions[name]}" for name in sorted(changed, key=lambda name: (name != "torch", name))),
        *(f"another build of {name} {versions[name]}" for name in other_builds(environment, saved, present)),
        *(f"no {name}" for name in added_since(saved.point, present)),
    )


def _reached_from(askers: Sequence[Distribution], libraries: Sequence[Distribution]) -> set[str]:
    """The libraries that these packages ask for, under any extra, directly or through each other."""
    waiting, pending = {item.name: item for item in libraries}, list(askers)
    while pending:
        names = {canonical(item.name) for item in pending.pop().requirements}
        pending += [waiting.pop(name) for name in names & waiting.keys()]
    return {item.name for item in libraries} - waiting.keys()


def in_the_way(
    environment: Environment, installed: Sequence[Distribution], point: RestorePoint, saved: Sequence[Distribution]
) -> tuple[str, ...]:
    """The later packages that must go: made for another torch, on the point's own files, or brought by what leaves."""
    later = [item for item in installed if item.name not in point.packages and item.installer != "conda"]
    # Under the same torch, the later companions are all that there is to go back from.
    is_other_torch = torch_files.stated_version(environment.site_packages) != point.torch
    if not is_other_torch:  # an older point holds torchcodec among its other packages
        later = [item for item in later if item.name not in (point.others or ())]
    modules = {COMPANIONS[name] for name in point.packages if name in COMPANIONS}
    taken = {path for item in saved for path in item.record if binaries.is_library(path)}
    rivals = {
        item.name
        for item in later
        if (item.name in BUILT_ON_TORCH and not (is_other_torch and conflicts.is_made_for(item, point.torch)))
        or COMPANIONS.get(item.name) in modules
        or (in_stack(item.name) and not taken.isdisjoint(item.record))
    }
    libraries = [i for i in later if i.name == "triton" or i.name.startswith(("nvidia-cu", "nvidia-n", "cuda-toolkit"))]
    leaving = [item for item in installed if item.name in point.packages or item.name in rivals]
    brought = _reached_from(leaving, libraries)
    staying = [item for item in installed if item not in leaving and item.name not in brought]
    return tuple(sorted(rivals | (brought - _reached_from([*staying, *saved], libraries))))
