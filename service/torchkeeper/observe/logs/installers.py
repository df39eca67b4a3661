"""What pip and uv say that they installed, and which requirements they found unmet."""

import re

from torchkeeper.knowledge.module_names import package_name
from torchkeeper.model import Conflict
from torchkeeper.observe.logs.search import VERSION, every

_NAME = r"([A-Za-z0-9][\w.-]{0,60})"
_WANTED = rf"{_NAME}(?:\[[\w,-]{{1,60}}\])?((?:,? ?[<>=!~]{{1,2}}[\w.*+]{{1,40}}){{0,9}})(?:; ?[^\n]{{1,200}}?)?"
_BY_PIP = re.compile(
    rf"^{_NAME} ({VERSION}) (?:requires|has requirement) {_WANTED},\s"
    rf"(?:but\syou\shave\s[\w.-]{{1,60}}\s({VERSION})|which\sis\snot\sinstalled)",
    re.M,
)
_BY_UV = re.compile(rf"The package `{_NAME}`() requires `{_WANTED}`,\sbut\s(?:`({VERSION})`\sis|it's\snot)\sinstalled")
_MOST = 200


def read_conflicts(text: str, arrived: dict[str, str]) -> tuple[Conflict, ...]:
    """Those that no later install has overtaken."""
    found = [*_BY_PIP.findall(text), *_BY_UV.findall(text)]
    conflicts = (
        Conflict(asker, asker_version, name, specifier.replace(" ", ""), installed or None)
        for by, asker_version, wanted, specifier, installed in list(dict.fromkeys(found))[-_MOST:]
        if (asker := package_name(by)) and (name := package_name(wanted))
    )
    return tuple(
        each
        for each in conflicts
        if arrived.get(each.name, each.installed) == each.installed
        and (not each.asker_version or arrived.get(each.asker, each.asker_version) == each.asker_version)
    )


def read_installed(text: str) -> dict[str, str]:
    by_pip = [
        word.rpartition("-")[::2]
        for line in every(text, r"^Successfully installed (.{1,9999})")
        for word in line.split()
    ]
    pairs = [*by_pip, *re.findall(rf"^\+ {_NAME}==({VERSION})", text, re.M)][-_MOST:]
    return {
        name: version
        for spelling, version in pairs
        if (name := package_name(spelling)) and re.fullmatch(VERSION, version)
    }
