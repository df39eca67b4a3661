"""The environment variables that matter to torch."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache

from torchkeeper.knowledge.tables import numbers, table
from torchkeeper.model import Capability, Severity, TorchBuild

CACHE_VARIABLES = ("TRITON_CACHE_DIR", "TORCHINDUCTOR_CACHE_DIR")  # they name the folders of compiled code


@dataclass(frozen=True)
class Harm:
    name: str
    value: str
    severity: Severity
    effect: str


@cache
def watched_names() -> frozenset[str]:
    return frozenset(table("variables")["watched"]) | frozenset(table("variables")["harmful"])


def watched_only(variables: Mapping[str, str]) -> dict[str, str]:
    return {name: variables[name] for name in sorted(watched_names()) if name in variables}


def harms(variables: Mapping[str, str], torch: TorchBuild | None, capability: Capability | None) -> list[Harm]:
    found = []
    release = numbers(torch.version)[:2] if torch else ()
    for name, entry in table("variables")["harmful"].items():
        if name not in variables or (torch and torch.backend and torch.backend not in entry["backends"]):
            continue
        if capability and capability < tuple(entry.get("first_capability", ())):
            continue
        any_value = bool(release) and release <= numbers(entry.get("any_value_until"))
        if any_value or re.fullmatch(entry["value"], variables[name].strip()):
            found.append(Harm(name, variables[name], entry.get("severity", "warning"), entry["effect"]))
    return found
