"""What the card is, and how large its work should be."""

from __future__ import annotations

import ctypes
import sys
from typing import Any

# torch's name for each, and its CUdevice_attribute for a torch that is too old to tell.
_ATTRIBUTES = {"clock_rate": 13, "memory_clock_rate": 36, "memory_bus_width": 37}


def load_driver() -> Any:
    return ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")


def _from_driver(attribute: int) -> int:
    value = ctypes.c_int()
    try:
        return 0 if load_driver().cuDeviceGetAttribute(ctypes.byref(value), attribute, 0) else value.value
    except (OSError, AttributeError):
        return 0


def _rated_figures(properties: Any) -> dict[str, int | None]:
    clock_khz, memory_khz, bits = (
        getattr(properties, name) if hasattr(properties, name) else _from_driver(attribute)
        for name, attribute in _ATTRIBUTES.items()
    )
    return {"clock_mhz": clock_khz // 1000 or None, "memory_bytes_per_s": memory_khz * 1000 * 2 * bits // 8 or None}


def describe(torch: Any, properties: Any, is_nvidia: bool) -> dict[str, Any]:
    return {
        "name": properties.name,
        "capability": [properties.major, properties.minor] if is_nvidia else None,
        "gfx": getattr(properties, "gcnArchName", "").partition(":")[0] if torch.version.hip else None,
        "uuid": str(getattr(properties, "uuid", "")) or None,
        "units": getattr(properties, "multi_processor_count", None),
        **(_rated_figures(properties) if is_nvidia else {}),
    }


def shrink_for(device: dict[str, Any], units_in_one: int = 1) -> int:
    units = (device["units"] or 32) * units_in_one
    capability = device["capability"]
    if units < 20 or (capability and capability < [7, 0]):
        return 4
    return 2 if units < 60 else 1


def true_shrink(device: dict[str, Any]) -> int:
    """The divisor for the blocks' sizes. It counts RDNA's units singly; the kernels keep their baselines' sizes."""
    return shrink_for(device, 2 if (device["gfx"] or "").startswith(("gfx10", "gfx11", "gfx12")) else 1)
