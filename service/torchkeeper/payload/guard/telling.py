"""Finds out from an installer's own words whether the guard stopped it, and says so. Neither pip nor uv would."""

from __future__ import annotations

import re
import shlex
import subprocess
import sys

from .commands import Command, canonical

_WANTED = r"([A-Za-z][\w.-]*)(?:\[[\w,-]*\])?(?:\{[^}]*\})?((?:,? ?(?:and )?[<>=!~]=?=?\d[\w.+*]*)*)"
_ASKS = (
    re.compile(rf"([A-Za-z][\w.-]*)(?:\[[\w,-]*\])?(?: \d[\w.+!]*|[<>=][\w.+!<>=,]*)? depends? on {_WANTED}"),
    re.compile(rf"()(?:The user requested|you require) {_WANTED}"),
)
_MOST = 3


def _flat(said: str) -> str:
    """uv colours its words, wraps them, and draws lines beside them."""
    return " ".join(re.sub(r"\x1b\[[\d;]*m|[^\x00-\x7f]", "", said).split())


def is_conflict(said: str) -> bool:
    return bool(re.search(r"ResolutionImpossible|Resolution.?Too.?Deep|No solution found", said, re.IGNORECASE))


def blocked_by(said: str, versions: dict[str, str], command: Command) -> set[str]:
    """The pins of ours that are part of the conflict."""
    text = _flat(said)
    lead = r"\(constraint\) " if command.tool == "pip" else r"(?<![\w-])"
    pins = {name: rf"(?i){lead}{name.replace('-', '[-_]')}\S*=={re.escape(pin)}" for name, pin in versions.items()}
    if command.tool == "uv" and not is_conflict(text):
        return set()
    return {name for name, pattern in pins.items() if re.search(pattern, text)}


def asks_for_torch(said: str, version: str) -> bool:
    """Whether the command or its files name another torch themselves, and not through a package."""
    asked = (each.groups() for each in _ASKS[1].finditer(_flat(said)))
    return any(name == "torch" and limits.strip("=.") not in ("", version) for _, name, limits in asked)


def who_wanted_what(said: str, versions: dict[str, str], command: Command) -> list[str]:
    """Nothing, unless a pin of ours is part of the conflict."""
    text, blocked = _flat(said), blocked_by(said, versions, command)
    if not blocked:
        return []
    if command.reinstalls:
        return [f"It would install {min(blocked)} anew, and this build is not on offer or does not fit."]
    found: dict[str, str] = {}
    asks = [each.groups() for pattern in _ASKS for each in pattern.finditer(text)]
    for asker, name, limits in asks:
        limits = re.sub(r",? ?(and )?(?<![<>=!~])(?=[<>=!~])", ",", limits).strip(",.").split(",")
        wanted = [limit for limit in limits if limit.lstrip("=") not in ("", versions.get(canonical(name)))]
        if canonical(name) in blocked and wanted:
            who = asker or ("The requirements file" if command.files else "The command")
            found.setdefault(who, f"{who} wants {name}{','.join(wanted)}.")
    return list(found.values())[:_MOST] or [f"Something in it wants another {min(blocked)}."]


def stopped(name: str, version: str, wanted: list[str], command: Command, environment: str) -> str:
    """`name` is torch, or a companion that was all that stood in the way."""
    place = subprocess.list2cmdline([environment]) if sys.platform == "win32" else shlex.quote(environment)
    ways = []
    if command.reinstalls:
        ways.append("Add --no-deps, to reinstall only what you name.")
    elif name == "torch":
        ways.append(f"Update torch first, tested and with a way back: torchkeeper upgrade {place}")
    ways.append(f'Name the {name} that you want in the same command, as in "{name}==VERSION" or -U {name}.')
    ways.append(f"Turn the guard off: torchkeeper guard {place} off")
    head = f"torchkeeper's guard stopped this install, to keep {name} {version}. Nothing was changed."
    return "\n".join(("", head, *(f"  {line}" for line in wanted), "To let it through:", *(f"  - {i}" for i in ways)))
