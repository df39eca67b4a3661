"""Chooses the torch to upgrade to: the newest that is on offer and fits the card, driver, Python and app."""

from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet
from packaging.version import InvalidVersion, Version

from torchkeeper.errors import BadInput, Refused
from torchkeeper.knowledge import amd_builds, fact_queries, releases
from torchkeeper.knowledge.apps import profile_of
from torchkeeper.knowledge.architectures import coverage, driver_floor, driver_runs
from torchkeeper.knowledge.tables import dotted, numbers, table, variant_of
from torchkeeper.model import Facts, Gpu, Hardware, TorchBuild
from torchkeeper.observe.apps import app_parts
from torchkeeper.observe.packages import requirement_files
from torchkeeper.observe.packages.distributions import canonical, satisfies
from torchkeeper.repair.wheels.finding_wheels import indexes_of
from torchkeeper.repair.wheels.sources import Folder, Index, NotAvailable, Unreachable, name_and_version
from torchkeeper.wording import one_line

_FALLBACKS = 3  # for when a companion has no wheel yet


class Choice(NamedTuple):
    builds: list[str]  # best first; none if the installed one is the newest that fits
    notes: list[str]  # why not a newer one


def parsed(version: str) -> Version:
    try:
        return Version(version)
    except InvalidVersion:
        raise BadInput(f"{one_line(version, 40)} is not a torch version. Write it like 2.9 or 2.9.1+cu128.") from None


def misfit(build: TorchBuild, card: Gpu | None, facts: Facts) -> str | None:
    """Why that build cannot run on the card, as the end of a sentence."""
    if card is None or build.backend is None:
        return None
    if fact_queries.VENDOR_OF.get(build.backend) != card.vendor:
        return None if build.backend == fact_queries.backend(facts) else f"it is not a build for your {card.name}"
    lacks_chip = card.vendor == "amd" and build.archs and card.gfx not in build.archs
    if lacks_chip or (
        card.capability and build.archs and coverage(build.archs, card.capability) not in ("native", None)
    ):
        return f"it does not support your {card.name}"
    if build.cuda and driver_runs(build.cuda, facts.hardware or Hardware(), facts.platform) is False:
        return f"it needs NVIDIA's driver {driver_floor(build.cuda, facts.platform) or 'of a later series'} or later"
    return None


def _asked_by_app(facts: Facts) -> list[tuple[str, SpecifierSet]]:
    assert facts.environment
    files = [item.requirements for item in app_parts.sources(facts.environment, facts.launch) if item.kind == "app"]
    if found := app_parts.code_of(facts.environment):
        code, folder = found
        for platform, backend, name in code.torch_requirements:
            if platform == facts.platform and backend in ("", fact_queries.backend(facts)):
                files.append(folder / name)
                break
    wanted = (item for file in files for item in requirement_files.read(file, facts.environment).requirements)
    return [(canonical(item.name), item.specifier) for item in wanted]


class _Chooser:
    def __init__(self, facts: Facts, card: Gpu | None, wanted: Version | None) -> None:
        assert facts.fingerprint.torch
        self._facts = facts
        self._card = card
        self._wanted = wanted
        self._asked = _asked_by_app(facts)
        self._variant = fact_queries.torch_variant(facts)
        self._present = parsed(facts.fingerprint.torch.version)
        self._listed: dict[str, list[Version]] = {}
        self.reasons: list[tuple[str, str]] = []  # a release that was passed over and why, the newest first
        self.is_unreachable = False

    def _is_wanted(self, version: Version) -> bool:
        wanted = self._wanted
        if wanted is None:
            return Version(version.public) > Version(self._present.public)
        is_exact = len(wanted.release) > 2
        fits = version.public == wanted.public if is_exact else version.release[: len(wanted.release)] == wanted.release
        return fits and wanted.local in (None, version.local)

    def _against_app(self, build: str) -> str | None:
        tag = build[len(build.partition("+")[0]) :]
        for name, specifier in self._asked:
            fitting = f"=={build.removesuffix(tag)}" if name == "torch" else releases.companion_specifier(name, build)
            is_exact = fitting and fitting.startswith("==") and "*" not in fitting
            if fitting and is_exact and not satisfies(fitting[2:] + tag, specifier):
                return f"{profile_of(self._facts.app).name} asks for {name}{specifier}"
        return None

    def _against_machine(self, build: str) -> str | None:
        variant = variant_of(build)
        archs = releases.shipped_archs(build, variant, self._facts.platform)
        known = TorchBuild(build, releases.backend_of(variant), releases.cuda_of(variant), archs=archs)
        return misfit(known, self._card, self._facts)

    def fits(self, build: str) -> bool:
        if reason := self._against_machine(build) or self._against_app(build):
            self.reasons.append((build.partition("+")[0], reason))
        return reason is None

    def from_folder(self, folder: Folder) -> Iterator[str]:
        versions = [version for name, version in map(name_and_version, folder.wheels) if name == "torch"]
        if not versions:
            folder.fetch(Requirement("torch"))  # its refusal names a wheel for another Python
        versions.sort(key=lambda each: (Version(each.public), each.local == self._variant), reverse=True)
        return (str(version) for version in versions if self._is_wanted(version) and self.fits(str(version)))

    def _variants(self, name: str) -> list[str]:
        """Those of a release that can be used here, the installed one first."""
        facts, card = self._facts, self._card
        release = releases.release_of(name)
        if self._wanted and self._wanted.local:
            return [self._wanted.local]
        if release is None:
            return [self._variant]
        oldest, newest = release["python"]
        if facts.python_version and not numbers(oldest) <= numbers(facts.python_version)[:2] <= numbers(newest):
            self.reasons.append((name, f"it needs Python {oldest} to {newest}, and this is {facts.python_version}"))
            return []
        if amd_builds.is_amds(self._variant) or (card and card.vendor == "amd" and facts.platform == "windows"):
            known = releases.amds_builds(name, card, "windows", None) if card else []
            later = [variant_of(build) for build in known if numbers(build)[:2] == numbers(name)[:2]]
            if releases.is_published(self._variant):
                later.insert(0, self._variant)
            return list(dict.fromkeys(later))
        of_cuda = sorted(release["cuda"], key=lambda variant: variant != release["default"])
        if card is None:
            found = of_cuda if fact_queries.backend(facts) == "cuda" else [self._variant]
        else:
            found = releases.fitting_variants(name, card, facts.hardware or Hardware(), facts.platform or "linux")
            if not found and self._variant == "cpu":
                found = ["cpu"]
        if card and not found:
            whys = [self._against_machine(f"{name}+{variant}") for variant in of_cuda if card.vendor == "nvidia"]
            of_driver = (why for why in whys if why and "driver" in why)
            self.reasons.append((name, next(of_driver, f"PyTorch has no build of it for your {card.name}")))
        return sorted(found, key=lambda variant: variant != self._variant)

    def _on_offer(self, index: Index, mirror: str, variant: str) -> Iterator[Version]:
        if variant not in self._listed:
            if amd_builds.is_amds(variant):
                own = indexes_of(variant, self._facts.fingerprint.packages, mirror, index)
                answers = [each.versions("torch") for each in own]
            else:
                address = releases.index_for(variant, mirror) if releases.is_on_index(variant) else None
                answers = [index.versions("torch", address)]
            self._listed[variant] = [version for versions, _ in answers for version in versions]
            self.is_unreachable |= not all(is_whole for _, is_whole in answers)
        is_linux_cuda = variant.startswith("cu") and self._facts.platform == "linux"
        for version in self._listed[variant]:
            build = f"{version.public}+{variant}"
            if version.local == variant or (
                not version.local and releases.is_default_build(build, self._facts.platform)
            ):
                yield Version(build)
            elif not version.local and is_linux_cuda and releases.release_of(build) is None:
                yield version  # its files will tell which CUDA

    def from_index(self, index: Index, mirror: str) -> Iterator[str]:
        minors = [numbers(name)[:2] for name in reversed(table("releases")["releases"])]
        if self._wanted and len(self._wanted.release) > 1:
            minors = [self._wanted.release[:2]]
        elif not self._wanted:
            minors = [minor for minor in minors if minor >= self._present.release[:2]]
        for minor in minors:
            offered = [
                each for variant in self._variants(dotted(minor)) for each in self._on_offer(index, mirror, variant)
            ]
            chosen = [each for each in dict.fromkeys(offered) if each.release[:2] == minor and self._is_wanted(each)]
            chosen.sort(key=lambda each: (Version(each.public), bool(each.local)), reverse=True)
            yield from filter(self.fits, map(str, chosen))

    def unknown_newer(self) -> str | None:
        listed = (version for versions in self._listed.values() for version in versions if self._is_wanted(version))
        newest = max(listed, default=None)
        return newest.public if newest and not self._wanted and releases.release_of(newest.public) is None else None


def choose(facts: Facts, card: Gpu | None, wanted: Version | None, source: Folder | Index, mirror: str) -> Choice:
    """`card` is the one that torch is to run on, if any."""
    assert facts.fingerprint.torch
    chooser, present = _Chooser(facts, card, wanted), facts.fingerprint.torch.version
    found = chooser.from_folder(source) if isinstance(source, Folder) else chooser.from_index(source, mirror)
    first = next(found, None)
    reasons = [each for each in chooser.reasons if not first or numbers(each[0])[:2] > numbers(first)[:2]]
    if first is None and chooser.is_unreachable:
        raise Unreachable("Could not reach the package index to look for torch. Check your connection.")
    if first is None and reasons and (wanted or isinstance(source, Folder)):
        raise Refused(f"torch {wanted or reasons[0][0]} cannot be used here: {reasons[0][1]}. Nothing was changed.")
    if first is None and wanted:
        place = source.path if isinstance(source, Folder) else "The package index"
        raise NotAvailable(f"{place} has no torch {wanted} that fits this Python and card. Nothing was changed.")
    notes = [f"torch {name} is passed over, as {reason}." for name, reason in reasons[:1] + reasons[-1:]]
    if newer := chooser.unknown_newer():
        notes.insert(0, f"torch {newer} is newer than torchkeeper knows. To try it, name that version.")
    if chooser.is_unreachable and not (wanted and len(wanted.release) > 2):
        notes.append("An index did not answer, so there may be a newer one.")
    builds = [first, *islice(found, _FALLBACKS)] if first and first != present else []
    return Choice(builds, list(dict.fromkeys(notes)))
