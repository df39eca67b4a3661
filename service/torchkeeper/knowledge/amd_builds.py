"""AMD's own builds of torch: where they are published, and the packages that they come with."""

import re
from collections.abc import Iterable

from torchkeeper.knowledge.tables import numbers, table

SOURCE_PACKAGE = "rocm"  # AMD publishes it only as source, so that it can look at the machine as it is built


def _addresses(variant: str) -> list[str]:
    rows = (row for row in table("amd")["indexes"] if re.fullmatch(row["variant"], variant))
    return [address for row in rows for address in row["addresses"]]


def is_amds(variant: str) -> bool:
    return bool(_addresses(variant))


def indexes(variant: str, installed: Iterable[str] = (), mirror: str = "") -> list[str]:
    """The likeliest first. `installed` are the packages' names."""
    found = re.search(r"\brocm-sdk-libraries-(gfx[\w-]+)", " ".join(installed))
    family = found[1].replace("x-", "X-") if found else None  # as in gfx120X-all
    known = [address.format(family=family) for address in _addresses(variant) if family or "{" not in address]
    return [mirror] if known and mirror else known


def needs_source_package(variant: str) -> bool:
    """From ROCm 7.14 on, PyTorch's builds too take their libraries from AMD's packages."""
    return is_amds(variant) or (variant.startswith("rocm") and numbers(variant[4:]) >= (7, 14))


def is_amds_package(name: str) -> bool:
    return name == SOURCE_PACKAGE or name.startswith(("rocm-", "amd-torch"))


def chips_among(installed: Iterable[str]) -> list[str]:
    """The chips that these packages hold code for. A family's package, such as gfx11, comes with its chips'."""
    return list(dict.fromkeys(re.findall(r"\b(?:amd-torch|rocm-sdk)-device-(gfx[0-9a-f]{3,4})\b", " ".join(installed))))
