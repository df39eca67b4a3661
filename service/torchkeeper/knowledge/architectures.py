"""Which compiled code runs on which NVIDIA card (CUDA Programming Guide 5.1.2)."""

import re
from collections.abc import Iterable
from typing import Literal

from torchkeeper.knowledge.tables import numbers, table
from torchkeeper.model import Capability, Hardware, Platform

Coverage = Literal["native", "ptx", "none"]
_ENTRY = re.compile(r"(sm|compute)_(\d{1,2})(\d)([af]?)")
_JETSON = {(5, 3), (6, 2), (7, 2), (8, 7)}


def parse_arch_list(text: str) -> tuple[str, ...]:
    """Reads both "sm_80 compute_90" and TORCH_CUDA_ARCH_LIST's "8.0;8.6+PTX 9.0a", where +PTX may stand anywhere."""
    found = []
    pattern = r"\b((?:sm|compute)_\d{2,3}[af]?|gfx[0-9a-f]{3,4})\b|(?<![\w.])(\d{1,2})\.(\d[af]?)(\+PTX)?(?![\w.])"
    for named, major, minor, ptx in re.findall(pattern, text):
        found.append(named or f"sm_{major}{minor}")
        if ptx:
            found.append(f"compute_{major}{minor}")
    return tuple(dict.fromkeys(found))


def _runs(entry: re.Match[str], card: Capability) -> bool:
    built = (int(entry[2]), int(entry[3]))
    suffix = entry[4]
    if suffix == "a" or (entry[1] == "sm" and built in _JETSON):
        return card == built
    if entry[1] == "sm" or suffix == "f":
        return card[0] == built[0] and card >= built
    return card >= built


def coverage(archs: Iterable[str], card: Capability) -> Coverage | None:
    """Whether the list has ready-made code, PTX or nothing for a card.

    None when the list holds no NVIDIA code at all.
    """
    entries = [entry for entry in map(_ENTRY.fullmatch, archs) if entry]
    if not entries:
        return None
    kinds = {entry[1] for entry in entries if _runs(entry, card)}
    if "sm" in kinds:
        return "native"
    return "ptx" if kinds else "none"


def driver_floor(cuda: str, platform: Platform | None) -> str | None:
    floors = table("nvidia")["driver_floor"].get(cuda.partition(".")[0])
    if floors is None:
        return None
    return str(floors[platform] if platform else min(floors.values(), key=numbers))


def driver_runs(cuda: str, hardware: Hardware, platform: Platform | None) -> bool | None:
    """Whether the driver can run this CUDA version.

    Only the CUDA major version counts: a driver also runs the later minors of its own.
    """
    if numbers(hardware.driver_cuda) and numbers(cuda):
        return numbers(hardware.driver_cuda)[0] >= numbers(cuda)[0]
    floor = driver_floor(cuda, platform)
    driver = numbers(hardware.driver)
    return driver >= numbers(floor)[: len(driver)] if floor and driver else None
