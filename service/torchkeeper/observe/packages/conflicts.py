"""What a change of packages means for the packages that stay."""

from collections.abc import Collection, Iterator, Mapping, Sequence

from packaging.requirements import Requirement

from torchkeeper.errors import Unworkable
from torchkeeper.knowledge.tables import variant_of
from torchkeeper.model import Environment
from torchkeeper.observe.environments import layout
from torchkeeper.observe.packages import binaries
from torchkeeper.observe.packages.distributions import Distribution, applies, canonical, satisfies
from torchkeeper.wording import listing


def is_made_for(package: Distribution, torch: str) -> bool:
    """Compiled code fits only the torch that it names exactly."""
    asked = [item.specifier for item in package.requirements if canonical(item.name) == "torch" and not item.marker]
    if not asked or not all(satisfies(torch, specifier) for specifier in asked):
        return False
    is_pinned = any(part.operator == "==" for specifier in asked for part in specifier)
    is_other_build = len({variant_of(package.version), variant_of(torch)} - {""}) > 1
    return not is_other_build and (is_pinned or not any(map(binaries.is_library, package.record)))


def demands(environment: Environment, staying: Sequence[Distribution]) -> Iterator[tuple[str, str, Requirement]]:
    """Who asks, for which package, and for what."""
    platform = layout.platform_of(environment)
    for package in staying:
        for requirement in package.requirements:
            if applies(requirement, platform, environment.python_version):
                yield package.name, canonical(requirement.name), requirement


def removal(package: Distribution) -> str:
    return f"Remove {package.name} {package.version}"


def cautions(
    environment: Environment, installed: Sequence[Distribution], arriving: Mapping[str, str], removed: Collection[str]
) -> tuple[str, ...]:
    """What the user must have seen before the change is made. Refuses to touch a package of conda's."""
    present = {package.name: package for package in installed}
    for name in (*arriving, *removed):
        if name in present and present[name].installer == "conda":
            wanted = f"{name}={arriving[name]}" if name in arriving else name
            verb = "install" if name in arriving else "remove"
            raise Unworkable(f'conda manages {name} here. Run: conda {verb} --prefix "{environment.prefix}" {wanted}')
    staying = [package for package in installed if package.name not in arriving and package.name not in removed]
    removals = (removal(present[name]) for name in removed)
    return (*removals, *broken(environment, installed, staying, arriving, removed))


def broken(
    environment: Environment,
    installed: Sequence[Distribution],
    askers: Sequence[Distribution],
    arriving: Mapping[str, str],
    removed: Collection[str],
) -> tuple[str, ...]:
    """The requirements of `askers` that are met now, and would not be."""
    present = {package.name: package.version for package in installed}
    found = []
    needed = set()
    for asker, name, requirement in demands(environment, askers):
        needed.add((asker, name))
        was_met = name in present and satisfies(present[name], requirement.specifier)
        if was_met and (name in removed or (name in arriving and not satisfies(arriving[name], requirement.specifier))):
            found.append(f"{asker} asks for {name}{requirement.specifier}, and may stop working")
    for name in sorted(removed):  # nothing records which extras were installed
        users = [p.name for p in askers if name in (canonical(item.name) for item in p.requirements)]
        if optional := [user for user in users if (user, name) not in needed]:
            found.append(f"{listing(optional, len(optional))} can use {name}, and will be without it")
    return tuple(found)


def unmet(
    environment: Environment,
    installed: Sequence[Distribution],
    arriving: Sequence[Distribution],
    removed: Collection[str],
    among: Collection[str] | None = None,
) -> tuple[str, ...]:
    """What the arriving packages ask of those that stay, or of those `among` them, and will not get.

    A package that keeps its version asks nothing new.
    """
    present = {package.name: package.version for package in installed if package.name not in removed}
    versions = {package.name: package.version for package in arriving}
    changing = [package for package in arriving if present.get(package.name) != package.version]
    found = []
    for asker, name, requirement in demands(environment, changing):
        is_met = name in versions or (name in present and satisfies(present[name], requirement.specifier))
        if not is_met and (among is None or name in among):
            has = f"{present[name]} stays installed" if name in present else "it is not installed"
            found.append(f"{asker} {versions[asker]} asks for {name}{requirement.specifier}, but {has}")
    return tuple(found)
