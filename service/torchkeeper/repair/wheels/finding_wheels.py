"""Finds the wheel for a requirement that goes with a variant of torch: on which index, and which of its builds."""

import re
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from pathlib import Path
from typing import NamedTuple

from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet

from torchkeeper.errors import Refused
from torchkeeper.knowledge import amd_builds, releases
from torchkeeper.knowledge.tables import dotted, numbers, variant_of
from torchkeeper.observe.packages.distributions import canonical
from torchkeeper.repair.wheels import unpacking
from torchkeeper.repair.wheels.sources import (
    Folder,
    Index,
    NotAvailable,
    Source,
    Unreachable,
    matching,
    name_and_version,
)

_PER_VARIANT = ("torch", "torchvision", "torchaudio", "xformers", "torch-tensorrt")
_Attempt = Callable[[], Path]


class Target(NamedTuple):
    """The torch that a wheel is for."""

    variant: str
    is_default: bool  # the default index has it, with no variant in its name


def variant_in(wheel: Path) -> str:
    name, version = name_and_version(wheel)
    return version.local or variant_of(unpacking.stated_version(wheel, name.replace("-", "_")) or "")


def indexes_of(variant: str, installed: Iterable[str], mirror: str, index: Index) -> list[Index]:
    """Each on its own."""
    of_pytorch = [releases.index_for(variant, mirror)] if releases.is_on_index(variant) else []
    return [index.alone(each) for each in of_pytorch or amd_builds.indexes(variant, installed, index.amd_mirror)]


def _refuse_other_variant(wheel: Path, variant: str) -> None:
    name, version = name_and_version(wheel)
    own = variant_in(wheel) if name in _PER_VARIANT and variant else ""
    backend = releases.backend_of(variant)
    if name == "torch" or releases.backend_of(own) == backend == "rocm":
        is_other = own not in ("", variant)
    else:
        is_other = releases.is_other_kind(name, f"{version.public}+{own}", backend, releases.cuda_of(variant))
    if is_other:
        raise NotAvailable(f"The {name} that was found, {version.public}, is a {own} build, and {variant} is needed.")


def _newest_on(index: Index, name: str, specifier: SpecifierSet, variant: str) -> Path:
    """AMD's index holds several variants side by side, and PyTorch's leaves the variant out of some names."""
    listed, is_whole = index.versions(name, early=amd_builds.is_amds(variant))
    fitting = [each for each in listed if each.local in (variant, None) and specifier.contains(each, prereleases=True)]
    if fitting:
        return index.fetch(Requirement(f"{name}==={max(fitting, key=lambda each: (bool(each.local), each))}"))
    if not is_whole:
        raise Unreachable(f"Could not reach the package index for {name}. Check your connection.")
    raise NotAvailable(f"The package index has no {name}{specifier} for {variant} and this Python.")


class Finder:
    def __init__(self, source: Source, installed: Iterable[str], mirror: str, may_run_code: bool) -> None:
        self._source = source
        self._installed = list(installed)
        self._mirror = mirror
        self._may_run_code = may_run_code

    def _indexes(self, variant: str) -> list[Index]:
        source = self._source
        return indexes_of(variant, self._installed, self._mirror, source) if isinstance(source, Index) else []

    def _of_amd(self, wanted: Requirement, variant: str) -> Iterator[_Attempt]:
        """Never from the default index, where anyone may publish under these names."""
        indexes = self._indexes(variant)
        if releases.is_on_index(variant):  # PyTorch's rocm7.14 goes with the packages of AMD's rocm7.14.0
            indexes += self._indexes(f"{variant}.0")
        for index in indexes:
            may_build = wanted.name == amd_builds.SOURCE_PACKAGE and self._may_run_code
            yield partial(index.build if may_build else index.fetch, wanted)

    def _per_variant(self, name: str, specifier: SpecifierSet, target: Target) -> Iterator[_Attempt]:
        """The user's own index goes first wherever it cannot answer with another variant."""
        variant, exact = target.variant, re.fullmatch(r"==([^*,+=]+)(?:\+.+)?", str(specifier))
        local = Requirement(f"{name}=={exact[1]}+{variant}") if exact else None
        plain = Requirement(f"{name}==={exact[1]}" if exact else f"{name}{specifier}")  # ===: with no variant after it
        if local:
            yield partial(self._source.fetch, local)
        if isinstance(self._source, Folder):
            yield from (partial(Path, wheel) for wheel in matching(self._source.wheels, plain))
        if target.is_default or not isinstance(self._source, Index):
            yield partial(self._source.fetch, plain)
        if exact:  # AMD numbers its companions' patches in its own way
            is_loose = amd_builds.is_amds(variant)
            specifier = SpecifierSet(f"=={dotted(numbers(exact[1])[:2])}.*" if is_loose else f"=={exact[1]}")
        for index in self._indexes(variant):
            if local:
                yield partial(index.fetch, local)
            if name != "torch":
                yield partial(_newest_on, index, name, specifier, variant)
        if name != "torch" and not target.is_default and isinstance(self._source, Index):
            yield partial(self._source.fetch, plain)

    def _attempts(self, wanted: Requirement, target: Target) -> Iterator[_Attempt]:
        name = canonical(wanted.name)
        bare = Requirement(f"{name}{wanted.specifier}")
        if name in _PER_VARIANT and target.variant:
            yield from self._per_variant(name, wanted.specifier, target)
        elif amd_builds.is_amds_package(name) and self._indexes(target.variant) and target.variant.startswith("rocm"):
            yield from self._of_amd(bare, target.variant)
        else:
            yield from (partial(source.fetch, bare) for source in (self._source, *self._indexes(target.variant)))

    def find(self, wanted: Requirement, target: Target) -> Path:
        failures: list[Refused] = []
        for attempt in self._attempts(wanted, target):
            try:
                wheel = attempt()
            except (NotAvailable, Unreachable) as error:
                failures.append(error)
                continue
            try:
                _refuse_other_variant(wheel, target.variant)
                return wheel
            except NotAvailable as error:
                failures.insert(0, error)
        if wanted.name == "torch" and target.variant and not releases.is_published(target.variant):
            where = "Take it from where this torch came from, or run the app's installer."
            raise NotAvailable(f"{failures[0]} torchkeeper knows no index for {target.variant} builds. {where}")
        raise next((error for error in failures if isinstance(error, Unreachable)), failures[0])
