"""Loads the data files beside this module, and reads version strings."""

import re
import sys
from functools import cache
from pathlib import Path
from typing import Any

if sys.version_info >= (3, 11):
    import tomllib
else:
    import tomli as tomllib

# Others take tomllib from here, so that the choice above is made once. mypy wants that declared.
__all__ = ["dotted", "numbers", "table", "tomllib", "variant_of"]


@cache
def table(name: str) -> dict[str, Any]:
    data: dict[str, Any] = tomllib.loads(Path(__file__).with_name(f"{name}.toml").read_text(encoding="utf-8"))
    return data


def numbers(version: str | None) -> tuple[int, ...]:
    """The leading numbers: (2, 0, 0) for "2.0.0.dev20230113+cu118", and () for no version."""
    found = re.match(r"[0-9]{1,9}(?:\.[0-9]{1,9})*", version or "")
    return tuple(map(int, found[0].split("."))) if found else ()


def dotted(parts: tuple[int, ...]) -> str:
    return ".".join(map(str, parts))


def variant_of(version: str) -> str:
    """The part after the plus sign: "cu118", "rocm6.4", "cpu" or nothing."""
    return version.partition("+")[2]
