"""Reads requirements files. Only names, extras and versions are taken: no option or address ever reaches pip."""

import os
import re
from collections.abc import Iterator, Mapping
from pathlib import Path, PureWindowsPath
from typing import NamedTuple

from packaging.requirements import InvalidRequirement, Requirement

from torchkeeper.knowledge.module_names import stand_ins
from torchkeeper.model import Environment, Unmet
from torchkeeper.observe.environments import layout
from torchkeeper.observe.packages.distributions import applies, canonical, satisfies
from torchkeeper.system import files
from torchkeeper.wording import one_line

_MOST_BYTES = 200_000
_MOST_FILES = 10
_LONGEST_LINE = 500
_MOST_UNUSED = 5
_INCLUDE = re.compile(r"(?:-r|--requirement)[ =]*(\S.*)")
_OF_A_SOURCE = re.compile(r"-(i|f|e|-(extra-)?index-url|-find-links|-editable|-trusted-host)|.*://")


class Needs(NamedTuple):
    requirements: tuple[Requirement, ...] = ()
    unused_lines: tuple[str, ...] = ()  # those that name another place to download from


def _lines(file: Path, seen: set[str]) -> Iterator[str]:
    seen.add(os.path.realpath(file))
    for line in files.read_text(file, _MOST_BYTES).replace("\\\n", "").splitlines():
        line = re.sub(r"(^|\s)#.*", "", line[:_LONGEST_LINE]).strip()
        include = _INCLUDE.fullmatch(line)
        if not include or "://" in line:
            yield line
        elif len(seen) < _MOST_FILES and "\0" not in line:
            named = PureWindowsPath(include[1].strip("\"'"))
            other = file.parent / named.as_posix()
            # A network path would be a connection to another machine.
            if not named.drive.startswith("\\\\") and os.path.realpath(other) not in seen:
                yield from _lines(other, seen)


def read(file: Path | None, environment: Environment) -> Needs:
    """The lines that apply to this environment. One that makes no sense is passed over."""
    if file is None:
        return Needs()
    found, unused = [], []
    platform = layout.platform_of(environment)
    for line in _lines(file, set()):
        if _OF_A_SOURCE.match(line):
            unused.append(one_line(line, 200))
        try:
            requirement = Requirement(line.partition(" --")[0])
        except (InvalidRequirement, RecursionError):
            continue
        is_file = requirement.name.endswith((".whl", ".zip", ".gz", ".txt"))
        if not is_file and applies(requirement, platform, environment.python_version):
            found.append(requirement)
    return Needs(tuple(found), tuple(unused[:_MOST_UNUSED]))


def as_text(requirement: Requirement) -> str:
    extras = f"[{','.join(sorted(requirement.extras))}]" if requirement.extras else ""
    return f"{canonical(requirement.name)}{extras}{requirement.specifier}"


def unmet(requirements: tuple[Requirement, ...], versions: Mapping[str, str]) -> tuple[Unmet, ...]:
    found = {}
    for requirement in requirements:
        name = canonical(requirement.name)
        present = [versions[each] for each in stand_ins(name) if each in versions]
        if not any(not requirement.specifier or satisfies(version, requirement.specifier) for version in present):
            found[name] = Unmet(name, as_text(requirement), next(iter(present), None), bool(requirement.url))
    return tuple(found.values())


def is_met_by(item: Unmet, version: str) -> bool:
    return not unmet((Requirement(item.requirement),), {item.name: version})
