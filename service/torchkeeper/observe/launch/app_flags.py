"""The launch flags that an app has, and those that it gets once our hook has run."""

from collections.abc import Sequence
from dataclasses import replace

from torchkeeper.knowledge import signatures
from torchkeeper.knowledge.app_options import read_options
from torchkeeper.model import Environment, Flags, Launch, Words
from torchkeeper.observe.apps import app_parts
from torchkeeper.observe.environments import layout
from torchkeeper.payload import launch_flags
from torchkeeper.payload.launch_flags import Option


def declared(environment: Environment) -> dict[str, Option]:
    located = app_parts.code_of(environment)
    if located is None:
        return {}
    code, root = located
    return launch_flags.declared([str(root / name) for name in code.option_files])


def users_own(launch: Launch) -> tuple[str, ...]:
    return launch.app_options if launch.own_options is None else launch.own_options


def _unmasked(words: Sequence[str], flags: Flags, options: dict[str, Option]) -> list[str]:
    return [word for word in words if launch_flags.name_of(word, options) not in flags.masked]


def lack(environment: Environment, name: str, launch: Launch) -> str | None:
    """If the flag needs a module that is not there. People also copy such a module in, with no record of it."""
    module = signatures.flags()[name].module if name in signatures.flags() else ""
    if not module:
        return None
    earlier, later = layout.search_path(environment, launch)
    is_there = any((folder / module).is_dir() for folder in (*earlier, environment.site_packages, *later))
    return None if is_there else f"{module} is not installed"


def objections(environment: Environment, own: Sequence[str], flags: Flags) -> dict[Words, str | None]:
    """For each added flag, why the hook leaves it out. `own` are the user's options."""
    options = declared(environment)
    others = _unmasked(own, flags, options)
    found = {}
    for flag in flags.added:
        found[flag] = launch_flags.objection(flag, others, options) or lack(environment, flag[0], Launch())
        if found[flag] is None:
            others.append(flag[0])
    return found


def added_words(environment: Environment, own: Sequence[str], flags: Flags) -> list[str]:
    found = objections(environment, own, flags) if flags.added else {}
    return [word for flag, why in found.items() if why is None for word in flag]


def with_flags(environment: Environment, launch: Launch, flags: Flags) -> Launch:
    own = users_own(launch)
    if flags == Flags():
        return replace(launch, app_options=own, own_options=None)
    options = (*_unmasked(own, flags, declared(environment)), *read_options(added_words(environment, own, flags)))
    return replace(launch, app_options=options, own_options=own)
