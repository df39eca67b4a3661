"""Compares the torch stack's files with what its installer recorded."""

import ast
import os
import re
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

from torchkeeper.knowledge import cudnn, libraries
from torchkeeper.knowledge.stack import in_stack
from torchkeeper.model import Cudnn, Damage
from torchkeeper.observe.packages import binaries
from torchkeeper.observe.packages.distributions import Distribution
from torchkeeper.system import files

# Headers, .lib files and tests are not needed to run, and portable builds delete some of them.
_CODE = re.compile(r"\.(py|so|dll|pyd|so\.[\d.]+)$")
_MOST_PATHS = 50


def _is_cut_short(path: Path, size: int) -> bool:
    if path.suffix != ".py":
        return binaries.is_cut_short(path)
    try:
        ast.parse(path.read_bytes())  # people patch source files; those still parse
    except (SyntaxError, ValueError):
        return True
    except OSError:
        return False
    return size == 0


def _file_damage(distribution: Distribution, swapped_cudnn: bool) -> Iterator[Damage]:
    missing, truncated = [], []
    site = str(distribution.site)
    for path, recorded in distribution.record.items():
        # NVIDIA's wheels share empty __init__.py files, which go when any one of them is removed.
        if not _CODE.search(path) or recorded == 0 or path.startswith("..") or "/test" in path:
            continue
        try:
            size = os.stat(f"{site}/{path}").st_size
        except (OSError, ValueError):
            if not (swapped_cudnn and libraries.family(os.path.basename(path)) == "cuDNN"):
                missing.append(path)
            continue
        if recorded and size < recorded and _is_cut_short(distribution.site / path, size):
            truncated.append(path)
    if missing:
        yield Damage(distribution.name, "missing", tuple(missing[:_MOST_PATHS]))
    if truncated:
        yield Damage(distribution.name, "truncated", tuple(truncated[:_MOST_PATHS]))


def _lacks_record(site: Path, chosen: dict[str, Distribution]) -> bool:
    """Whether torch's files are there without their metadata.

    pip unpacks torch before its metadata, and sets the old install aside as ~orch meanwhile.
    """
    if "torch" in chosen:
        return False
    set_aside = any(re.fullmatch(r"~[-o]rch-.*\.dist-info", entry.name) for entry in files.entries(site))
    unpacking = os.path.isdir(site / "torch" / "lib") and not os.path.islink(site / "torch")
    return unpacking or (set_aside and os.path.isdir(site / "torch"))


def unfinished(site: Path, chosen: dict[str, Distribution]) -> list[Damage]:
    """What an installer has begun and not ended."""
    if site.is_relative_to("/usr/lib") or not os.access(site, os.W_OK):
        return []  # the system's packages are installed by other rules
    stack = [item for item in chosen.values() if in_stack(item.name)]
    found = [Damage(item.name, "interrupted") for item in stack if not item.is_finished()]
    if _lacks_record(site, chosen):
        found.insert(0, Damage("torch", "unlisted"))
    return found


def find_damage(
    site: Path, everything: list[Distribution], chosen: dict[str, Distribution], present: Cudnn | None
) -> tuple[Damage, ...]:
    found = unfinished(site, chosen)
    swapped = bool(present and present.version and present.listed and cudnn.short(present.listed) != present.version)
    for name, distribution in chosen.items():
        if not in_stack(name):
            continue
        extra = [
            other.folder.name
            for other in everything
            if other.name == name and other is not distribution and other.site == distribution.site
            if other.folder.suffix == distribution.folder.suffix
        ]
        if extra:
            found.append(Damage(name, "duplicate", tuple(extra)))
        if distribution.installer != "conda":  # conda moves files without updating RECORD
            found += _file_damage(distribution, swapped)
    return tuple(found)


def find_overlaps(chosen: dict[str, Distribution]) -> tuple[tuple[str, str], ...]:
    """Pairs of NVIDIA wheels that claim one library: the one that lost, and the one whose file is on disk."""
    claims: dict[Path, list[tuple[str, int | None]]] = defaultdict(list)
    for name, distribution in chosen.items():
        if name.startswith("nvidia-"):
            for path, size in distribution.record.items():
                if binaries.is_library(path):
                    claims[distribution.site / path].append((name, size))
    pairs = set()
    for file, claimants in claims.items():
        on_disk = files.signature(file) if len(claimants) > 1 else None
        if on_disk is None:
            continue
        if winners := [name for name, size in claimants if size == on_disk[0]]:
            pairs |= {(name, winners[0]) for name, _ in claimants if name not in winners}
    return tuple(sorted(pairs))
