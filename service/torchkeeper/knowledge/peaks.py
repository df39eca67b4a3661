"""The speed that a card is rated for, and how much of it healthy ones reach."""

import re
from dataclasses import dataclass
from typing import Any

from torchkeeper.knowledge.tables import table
from torchkeeper.model import Device, Vendor

_MOBILE = re.compile(r"Laptop|Mobile|Max-Q|\bMX ?\d|\b(A\d{3}|W?\d{4})[MS]\b")
_NOT_LISTED = "it is not in torchkeeper's table of cards"


@dataclass(frozen=True)
class Peak:
    flops: float
    clock_mhz: int
    healthy: float  # the least share of `flops` that a healthy card reaches
    bytes_per_s: float | None
    healthy_copy: float | None
    healthy_attention: float | None  # over the matmul's rate
    has_fused_attention: bool
    is_power_limited: bool


def slow_at_fp16_pattern() -> str:
    return str(table("peaks")["slow_at_fp16"])


def is_slow_at_fp16(name: str) -> bool:
    return re.search(slow_at_fp16_pattern(), name) is not None


def is_mobile(name: str) -> bool:
    return _MOBILE.search(name) is not None


def _peak(vendor: Vendor, row: dict[str, Any], units: int, clock_mhz: int, bytes_per_s: float | None) -> Peak:
    return Peak(
        units * clock_mhz * 1e6 * row["rate"],
        clock_mhz,
        row["healthy"],
        bytes_per_s,
        table("peaks")["healthy_copy"].get(vendor),
        row.get("attention"),
        row.get("fused", True),
        row.get("limited", False),
    )


def _nvidia(device: Device) -> Peak | str:
    for row in table("peaks")["nvidia"]:
        names = table("peaks").get(row["names"], row["names"])
        if list(device.capability or ()) in row["capabilities"] and re.search(names, device.name):
            if not (device.units and device.clock_mhz):
                return "the driver did not tell its clock"
            if not (0 < device.units < 1000 and 300 <= device.clock_mhz <= 5000):
                return f"the driver told of {device.units} units at {device.clock_mhz} MHz, which cannot be"
            return _peak("nvidia", row, device.units, device.clock_mhz, device.memory_bytes_per_s)
    return _NOT_LISTED


def peak_of(vendor: Vendor, device: Device) -> Peak | str:
    """The card's rated speed, or the reason that it is not known."""
    if vendor == "nvidia":
        return _nvidia(device)
    keys = [device.gfx] if vendor == "amd" else re.findall(r"\b[AB]\d{3}\b", device.name)
    for row in table("peaks")[vendor]:
        cards = [card for key in keys for card in row["cards"].get(key, ())]
        for units, clock_mhz, gigabytes in cards:
            # RDNA counts its units in pairs. No card has only half of its chip, so either count tells which it is.
            if vendor == "intel" or device.units in (units, units / 2):
                return _peak(vendor, row, units, clock_mhz, gigabytes * 1e9)
    return _NOT_LISTED
