"""Package versions from pip list, pip freeze, pip show, conda list and collect_env's own lists."""

import re

from torchkeeper.knowledge.stack import in_stack
from torchkeeper.knowledge.tables import numbers, variant_of
from torchkeeper.observe.logs.search import VERSION

_NAME = r"([A-Za-z][\w.-]{0,60})"
_PIP = (
    rf"^\[(?:pip3?|uv)\] ?{_NAME} ?(?:==| )({VERSION})",
    rf"^{_NAME}(?:==| )({VERSION})(?:\",?| [/A-Z].{{0,200}})?$",
    rf"^Name: {_NAME}\nVersion: ({VERSION})",
)
_CONDA = (rf"^(?:\[conda\] )?{_NAME} ({VERSION}) \w{{0,60}}[_\d]\w{{0,60}}(?: [\w/:.-]{{1,200}})?$",)
_IN_LOGS = (
    rf"^(xformers|comfy.kitchen) version: ({VERSION})",
    rf"cannot be run in\s(NumPy) ({VERSION})",
)
_MOST_PACKAGES = 200


def matters(name: str) -> bool:
    """Whether a rule may look at this package."""
    return in_stack(name) or name.startswith("opencv") or name in ("comfy-kitchen", "cudnn")


def is_same_torch(one: str, other: str) -> bool:
    """Whether two versions name one torch.

    A package list often leaves the variant off, and conda's adds a suffix of its own.
    """
    variants = {variant_of(one), variant_of(other)} - {""}
    return numbers(one)[:2] == numbers(other)[:2] and _patch(one) == _patch(other) and len(variants) < 2


def _patch(version: str) -> int:
    parts = numbers(version)
    return parts[2] if len(parts) > 2 else 0


def _listed(text: str, patterns: tuple[str, ...]) -> dict[str, str]:
    found: dict[str, str] = {}
    for pattern in patterns:
        for spelling, version in re.findall(pattern, text, re.M):
            name = re.sub(r"[_.]", "-", spelling.lower())
            if name == "pytorch":
                name = "torch"
            if matters(name) and len(found) < _MOST_PACKAGES:
                found.setdefault(name, version)
    return found


def read_packages(text: str, running_torch: str | None) -> dict[str, str]:
    """The packages that the text lists.

    collect_env may list another environment's packages, so a list that holds another torch is left out.
    """
    pip = _listed(text, _PIP)
    conda = _listed(text, _CONDA)
    torch = running_torch or pip.get("torch") or conda.get("torch", "")
    packages = {}
    trusts_conda = is_same_torch(conda["torch"], torch) if "torch" in conda else not pip
    if trusts_conda:
        packages.update(conda)
    if is_same_torch(pip.get("torch", torch), torch):
        packages.update(pip)
    return packages | _listed(text, _IN_LOGS)
