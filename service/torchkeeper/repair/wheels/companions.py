"""What becomes of the packages that are compiled for torch, when torch changes."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path

from torchkeeper.knowledge import fact_queries, releases
from torchkeeper.knowledge.stack import BUILT_ON_TORCH
from torchkeeper.knowledge.tables import numbers, variant_of
from torchkeeper.model import Facts
from torchkeeper.observe.packages import binaries
from torchkeeper.observe.packages.distributions import Distribution, canonical, satisfies
from torchkeeper.repair.wheels import unpacking
from torchkeeper.repair.wheels.sources import name_and_version

ESSENTIAL = ("torchvision", "torchaudio")  # apps do not start without them


def successors(facts: Facts, installed: Mapping[str, Distribution], build: str) -> dict[str, str | None]:
    """For each that cannot simply stay, the releases made for that build. None if no wheel can be trusted."""
    present, backend = facts.fingerprint.torch, releases.backend_of(variant_of(build))
    same_version = present is not None and numbers(present.version)[:3] == numbers(build)[:3]
    has_use = backend in ("cuda", None, fact_queries.backend(facts))
    found: dict[str, str | None] = {}
    for name in (*BUILT_ON_TORCH, "triton-windows"):
        if name not in installed or (name == "triton-windows" and same_version):
            continue
        specifier = releases.companion_specifier(name, build)
        is_compiled = any(map(binaries.is_library, installed[name].record))
        if name in ESSENTIAL or (specifier is not None and has_use):
            found[name] = specifier
        elif not has_use or (is_compiled and "andhigher" not in installed[name].version):
            found[name] = None
    return found


def _names(build: str, wheel: Path) -> bool:
    """By an exact requirement, or as flash-attn's wheels do, in a tag such as +cu128torch2.9."""
    tag, variant = name_and_version(wheel)[1].local or "", variant_of(build)
    if variant and releases.is_published(tag) and tag != variant:
        return False
    if named := re.search(r"torch(\d\.\d+)", tag):
        return numbers(named[1]) == numbers(build)[:2] and (variant[:4] in tag or "cu1" not in tag)
    asked = [item.specifier for item in unpacking.requirements(wheel) if canonical(item.name) == "torch"]
    return any("==" in str(specifier) and satisfies(build, specifier) for specifier in asked) and variant in ("", tag)


def made_for(build: str, companion: Distribution, offered: Sequence[Path]) -> Path | None:
    """The user's own wheel of it that names that torch."""
    own = (wheel for wheel in offered if name_and_version(wheel)[0] == companion.name)
    return max((wheel for wheel in own if _names(build, wheel)), key=name_and_version, default=None)
