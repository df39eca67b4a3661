"""What a graphics card's name says about it."""

import re

from torchkeeper.knowledge import amd
from torchkeeper.knowledge.tables import numbers, table
from torchkeeper.model import Capability, Gpu, Vendor

_VENDOR_WORDS: dict[Vendor, str] = {
    "nvidia": r"NVIDIA|GEFORCE|QUADRO|TESLA|TITAN|[GR]TX",
    "amd": r"AMD|RADEON|INSTINCT|RX|GFX|XTX|GRE",
    "intel": r"INTEL|ARC|IRIS",
}


def _words(name: str) -> str:
    """RTX 3070 TI for "rtx3070ti"."""
    return " ".join(re.findall(r"[A-Z]+|[0-9]+", name[:200].upper()))


def _has(words: str, pattern: str) -> bool:
    return re.search(rf"\b(?:{pattern})\b", words) is not None


def _named_vendor(words: str) -> Vendor | None:
    return next((vendor for vendor, pattern in _VENDOR_WORDS.items() if _has(words, pattern)), None)


def capability_of(name: str) -> Capability | None:
    """A card's compute capability. None for a name that is not in the table, or not NVIDIA's."""
    words = _words(name)
    if _named_vendor(words) not in ("nvidia", None):
        return None
    for pattern, capability in table("cards")["capability"].items():
        if _has(words, pattern):
            major, minor = numbers(capability)
            return major, minor
    return None


def from_name(name: str) -> Gpu | None:
    """What a card's name tells. None when not even the maker can be told."""
    words = _words(name)
    capability = capability_of(name)
    gfx = amd.gfx_from_name(name[:200])
    vendor = _named_vendor(words)
    if vendor is None and gfx:
        vendor = "amd"
    elif vendor is None and capability:
        vendor = "nvidia"
    if vendor == "nvidia":
        return Gpu(vendor, name, capability)
    if vendor == "amd":
        return Gpu(vendor, name, gfx=gfx, integrated=amd.is_integrated(gfx))
    if vendor == "intel":
        return Gpu(vendor, name, integrated=not _has(words, r"[AB] \d{2,3}|DATA CENTER"))
    return None
