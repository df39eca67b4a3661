"""cuDNN versions: which exist, which fit a torch and a card, and which are known to be bad."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from torchkeeper.knowledge.tables import dotted, numbers, table
from torchkeeper.model import Capability, Platform, Severity


@dataclass(frozen=True)
class Problem:
    severity: Severity
    title: str
    effect: str
    source: str
    fixed_in: str
    upgrade_torch: str | None
    has_workaround: bool = False  # in an app with the trait for it


@dataclass(frozen=True)
class Needs:
    """What a cuDNN must fit."""

    cuda_major: int
    compiled: str
    capabilities: tuple[Capability, ...] = ()
    platform: Platform | None = None

    @property
    def package(self) -> str:
        return f"nvidia-cudnn-cu{self.cuda_major}"


def decode(number: int) -> str:
    """8700 is 8.7.0, and from cuDNN 9 on 90100 is 9.1.0."""
    major, rest = divmod(number, 10000 if number >= 90000 else 1000)
    return dotted((major, *divmod(rest, 100)))


def short(version: str) -> str:
    return dotted(numbers(version)[:3])


def torch_accepts(version: str, compiled: str) -> bool:
    """torch's own test: the same major, and no older minor than it was built against."""
    return numbers(version)[:1] == numbers(compiled)[:1] and numbers(version)[:2] >= numbers(compiled)[:2]


def _card_range(capability: Capability) -> dict[str, Any]:
    rows: list[dict[str, Any]] = table("nvidia")["cudnn"]["cards"]
    return next(row for row in rows if capability >= tuple(row["capability"]))


def has_dropped(version: str, capability: Capability) -> bool:
    before = _card_range(capability).get("before")
    return before is not None and numbers(version) >= numbers(before)


def objection(version: str, needs: Needs) -> str | None:
    """Why this cuDNN cannot be used, if there is a reason."""
    name = f"cuDNN {short(version)}"
    compiled = short(needs.compiled)
    if numbers(version)[:1] != numbers(compiled)[:1]:
        return f"{name} is another major version than the {compiled} this torch was built against"
    if not torch_accepts(version, compiled):
        return f"{name} is older than the {compiled} this torch was built against, and torch rejects that"
    for capability in needs.capabilities:
        if has_dropped(version, capability):
            return f"{name} no longer supports your card (compute capability {dotted(capability)})"
        if numbers(version) < numbers(_card_range(capability).get("first")):
            return f"{name} is too old for your card (compute capability {dotted(capability)})"
    return None


def candidates(needs: Needs) -> list[str]:
    """Published versions that fit, oldest first."""
    known = table("nvidia")["cudnn"]
    family = known["cuda"].get(str(needs.cuda_major))
    if family is None:
        return []
    if needs.platform == "windows":
        v8 = family.get("windows_v8", [])
    else:
        v8 = [version for version in known["v8"] if version not in known["windows_only"]]
    return [
        version
        for version in v8 + known["v9"]
        if numbers(family["first"]) <= numbers(version) <= numbers(family.get("last", version))
        and version not in family.get("missing", ())
        and objection(version, needs) is None
    ]


def download_bytes(cuda_major: int) -> int | None:
    family = table("nvidia")["cudnn"]["cuda"].get(str(cuda_major))
    return int(family["download_mb"]) * 10**6 if family else None


def is_too_old_for(version: str, capability: Capability) -> bool:
    """Whether it came before the card, and so has no fast convolutions for it."""
    rows = (row for row in table("nvidia")["cudnn"]["problems"] if "capability" in row)
    return any(capability >= tuple(row["capability"]) and numbers(version) < numbers(row["before"]) for row in rows)


def known_problems(version: str, torch_version: str, capability: Capability) -> Iterator[Problem]:
    for row in table("nvidia")["cudnn"]["problems"]:
        prefix = numbers(row.get("torch"))
        if (
            numbers(row["first"]) <= numbers(version) < numbers(row["before"])
            and numbers(torch_version)[: len(prefix)] == prefix
            and capability >= tuple(row.get("capability", ()))
            and capability == tuple(row.get("only_on", capability))
        ):
            severity: Severity = "warning" if list(capability) in row.get("warning_on", ()) else row["severity"]
            upgrade = row.get("upgrade_torch")
            avoidable = numbers(version) >= numbers(row.get("worked_around_from", row["before"]))
            yield Problem(severity, row["title"], row["effect"], row["source"], row["before"], upgrade, avoidable)
