"""What a change of packages means for the packages that stay."""

from collections.abc import Collection, Iterator, Mapping, Sequence

from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet
from packaging.version import InvalidVersion

from torchkeeper.environments import layout
from torchkeeper.errors import Unworkable
from torchkeeper.fingerprint.distributions import Distribution, applies, canonical
from torchkeeper.model import Environment


def satisfies(version: str, specifier: SpecifierSet) -> bool:
    try:
        return specifier.contains(version, prereleases=True)
    except InvalidVersion:
        return False


def demands(environment: Environment, staying: Sequence[Distribution]) -> Iterator[tuple[str, str, Requirement]]:
    """Who asks, for which package, and for what."""
    platform = layout.platform_of(environment)
    for package in staying:
        for requirement in package.requirements:
            if applies(requirement, platform, environment.python_version):
                yield package.name, canonical(requirement.name), requirement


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
    found = [f"Remove {name} {present[name].version}" for name in removed]
    staying = [package for package in installed if package.name not in arriving and package.name not in removed]
    for asker, name, requirement in demands(environment, staying):
        was_met = name in present and satisfies(present[name].version, requirement.specifier)
        if was_met and (name in removed or (name in arriving and not satisfies(arriving[name], requirement.specifier))):
            found.append(f"{asker} asks for {name}{requirement.specifier}, and may stop working")
    return tuple(found)
