"""What a change of packages means for the requirements of the app and its nodes."""

from collections.abc import Collection, Iterator, Mapping

from torchkeeper.model import Environment, Launch
from torchkeeper.observe.apps import app_parts
from torchkeeper.observe.launch import launchers
from torchkeeper.observe.packages import requirement_files
from torchkeeper.observe.packages.distributions import canonical, satisfies
from torchkeeper.wording import part_names


def crossed(
    environment: Environment,
    present: Mapping[str, str],
    arriving: Mapping[str, str | None],
    besides: Collection[str] = (),
) -> Iterator[tuple[str, str]]:
    """Each part's id with a requirement of its own that is met by a package that is about to change, and would not be.

    In `arriving`, None stands for a package that is removed. `besides` are the ids of parts that change too.
    """
    for source in app_parts.sources(environment, launchers.through_launcher(environment, Launch())):
        if source.id in besides:
            continue
        for wanted in requirement_files.read(source.requirements, environment).requirements:
            name = canonical(wanted.name)
            if name in arriving and name in present and satisfies(present[name], wanted.specifier):
                version = arriving[name]
                if version is None or not satisfies(version, wanted.specifier):
                    yield source.id, f"{name}{wanted.specifier}"


def who_asks(
    environment: Environment,
    present: Mapping[str, str],
    arriving: Mapping[str, str | None],
    besides: Collection[str] = (),
) -> Iterator[str]:
    for part, requirement in crossed(environment, present, arriving, besides):
        yield f"{part_names([part])} asks for {requirement}, and may stop working"
