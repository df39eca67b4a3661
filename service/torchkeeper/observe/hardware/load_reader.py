"""Run as a child. Prints JSON lines on how busy the cards are, as the operating system tells it for any maker's.

On Linux its arguments are the folder that lists ROCm's processes, and then each card's name with its sysfs folder
(AMD) or its PCI address (Intel). On Windows it reads the counters behind Task Manager, whose providers are other
people's code.
"""

import contextlib
import ctypes
import json
import os
import re
import sys
import time
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import partial
from pathlib import Path
from typing import Any

_ENGINE = re.compile(r"pid_(\d+)_(luid_0x[0-9a-f]+_0x[0-9a-f]+)_(phys_\d+_eng_\d+)_engtype_(.*)")
_DRM_ENGINES = ("engine-render", "engine-compute", "cycles-rcs", "cycles-ccs")
_AS_DOUBLE = 0x200  # PDH_FMT_DOUBLE
_VALID = (0, 1)  # a counter's status


def _number(path: Path) -> int | None:
    try:
        return int(path.read_text(encoding="ascii"))
    except (OSError, ValueError):
        return None


def from_sysfs(name: str, device: Path, contexts: Path) -> dict[str, Any]:
    return {
        "name": name,
        "utilization": _number(device / "gpu_busy_percent"),
        "memory_used": _number(device / "mem_info_vram_used"),
        "compute_processes": len(list(contexts.glob("*"))) if contexts.is_dir() else None,
    }


def _load(shares: Iterable[tuple[str, str, int]]) -> dict[str, Any]:
    """From each process's percentage of each engine. A card is as busy as its busiest engine."""
    by_engine: Counter[str] = Counter()
    users: dict[str, int] = {}
    for pid, engine, percent in shares:
        by_engine[engine] += percent
        users[pid] = max(users.get(pid, 0), percent)
    return {"utilization": min(max(by_engine.values(), default=0), 100), "users": users}


class DrmClients:
    """The load of an Intel card, from the running totals that Linux keeps for each program that has it open.

    The format is Documentation/gpu/drm-usage-stats.rst: the i915 driver counts nanoseconds, and xe counts cycles.
    """

    def __init__(self, name: str, address: str, processes: Path = Path("/proc")) -> None:
        self._name = name
        self._address = address
        self._processes = processes
        self._before = self._totals()

    def _clients(self) -> Iterator[tuple[str, dict[str, str]]]:
        for folder in self._processes.glob("[0-9]*"):
            with contextlib.suppress(OSError):  # it has ended, or is another user's
                for link in (folder / "fd").iterdir():
                    if not os.readlink(link).startswith("/dev/dri"):
                        continue
                    text = (folder / "fdinfo" / link.name).read_text(encoding="ascii", errors="replace")
                    yield folder.name, dict(re.findall(r"^drm-([\w-]+):\s*(\S+)", text, re.MULTILINE))

    def _totals(self) -> dict[tuple[str, str, str], tuple[int, int]]:
        """By process, client and engine: the time that it was busy, and the time now."""
        totals = {}
        for pid, client in self._clients():
            if client.get("pdev") != self._address:
                continue
            for engine, busy in client.items():
                if engine in _DRM_ENGINES:
                    now = client.get(f"total-{engine}", time.monotonic_ns())
                    totals[pid, client.get("client-id", ""), engine] = int(busy), int(now)
        return totals

    def read(self) -> dict[str, Any]:
        before, self._before = self._before, self._totals()
        shares = []
        for key, (busy, now) in self._before.items():
            pid, _, engine = key
            busy_then, then = before.get(key, (busy, now))
            shares.append((pid, engine, round(100 * (busy - busy_then) / max(now - then, 1))))
        return {"name": self._name, "memory_used": None, "compute_processes": None, **_load(shares)}


def from_counters(name: str, luid: str, engines: Mapping[str, float], memory: Mapping[str, float]) -> dict[str, Any]:
    """Each card's load, from Windows' counters.

    Playing a video keeps an engine of its own busy, and costs us nothing.
    """
    shares = []
    for instance, percent in engines.items():
        found = _ENGINE.fullmatch(instance.lower())
        if found and found[2] == luid and not found[4].startswith("video") and percent >= 1:
            shares.append((found[1], found[3], round(percent)))
    used = [count for instance, count in memory.items() if instance.lower().startswith(luid)]
    load = _load(shares) if engines else {"utilization": None, "users": {}}
    return {"name": name, "memory_used": int(sum(used)) if used else None, **load}


def busiest_by_name(states: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """With a virtual display or a remote desktop, Windows lists a card again under another id, where it looks idle."""
    in_order = sorted(states, key=lambda state: (state["utilization"] or 0, state["memory_used"] or 0))
    return list({state["name"]: state for state in in_order}.values())


class _Item(ctypes.Structure):  # PDH_FMT_COUNTERVALUE_ITEM_W
    _fields_ = (("name", ctypes.c_wchar_p), ("status", ctypes.c_uint32), ("value", ctypes.c_double))


class Counters:
    """Reads Windows' GPU counters.

    `pdh` is Windows' pdh.dll. A rate needs two collections, so the first is made here.
    """

    def __init__(self, pdh: Any) -> None:
        self._pdh = pdh
        self._query = ctypes.c_void_p()
        self._counters = (ctypes.c_void_p(), ctypes.c_void_p())
        paths = (r"\GPU Engine(*)\Utilization Percentage", r"\GPU Adapter Memory(*)\Dedicated Usage")
        pdh.PdhOpenQueryW(None, None, ctypes.pointer(self._query))
        errors = [
            pdh.PdhAddEnglishCounterW(self._query, path, None, ctypes.pointer(counter))
            for path, counter in zip(paths, self._counters, strict=True)
        ]
        if any(errors):
            raise OSError("This Windows has no GPU counters.")
        pdh.PdhCollectQueryData(self._query)

    def _instances(self, counter: ctypes.c_void_p) -> dict[str, float]:
        size, count = ctypes.c_uint32(), ctypes.c_uint32()
        asking = (counter, _AS_DOUBLE, ctypes.pointer(size), ctypes.pointer(count))
        self._pdh.PdhGetFormattedCounterArrayW(*asking, None)
        buffer = ctypes.create_string_buffer(size.value)
        if not size.value or self._pdh.PdhGetFormattedCounterArrayW(*asking, buffer):
            return {}
        return {item.name: item.value for item in (_Item * count.value).from_buffer(buffer) if item.status in _VALID}

    def read(self) -> list[dict[str, float]]:
        self._pdh.PdhCollectQueryData(self._query)
        return [self._instances(counter) for counter in self._counters]


if sys.platform == "win32":
    import uuid

    class _Adapter(ctypes.Structure):  # DXGI_ADAPTER_DESC
        _fields_ = (
            ("name", ctypes.c_wchar * 128),
            ("ids", ctypes.c_uint32 * 4),
            ("memory", ctypes.c_size_t * 3),
            ("luid_low", ctypes.c_uint32),
            ("luid_high", ctypes.c_uint32),
        )

    def _call(interface: ctypes.c_void_p, slot: int, *arguments: Any) -> int:
        """A COM method, by its place in the interface's table."""
        method = ctypes.cast(interface, ctypes.POINTER(ctypes.POINTER(ctypes.c_void_p)))[0][slot]
        signature = ctypes.WINFUNCTYPE(ctypes.c_long, *map(type, (interface, *arguments)))
        return int(signature(method)(interface, *arguments))

    def adapters() -> dict[str, str]:
        """Each card's name, by the id that the counters know it by."""
        factory, adapter = ctypes.c_void_p(), ctypes.c_void_p()
        found: dict[str, str] = {}
        idxgifactory = uuid.UUID("7b7166ec-21c7-44ae-b21a-c9ae321ae369").bytes_le
        enum_adapters, get_desc = 7, 8
        if ctypes.WinDLL("dxgi").CreateDXGIFactory(idxgifactory, ctypes.pointer(factory)):
            return found
        for index in range(64):
            if _call(factory, enum_adapters, ctypes.c_uint32(index), ctypes.pointer(adapter)):
                break
            about = _Adapter()
            _call(adapter, get_desc, ctypes.pointer(about))
            found[f"luid_0x{about.luid_high:08x}_0x{about.luid_low:08x}"] = about.name
        return found

    def _reader() -> tuple[Callable[[], list[dict[str, Any]]], float]:
        counters, names = Counters(ctypes.WinDLL("pdh")), adapters()

        def read() -> list[dict[str, Any]]:
            engines, memory = counters.read()
            return busiest_by_name([from_counters(name, luid, engines, memory) for luid, name in names.items()])

        return read, 0.4  # over less, one frame of the desktop would look like load

else:

    def _reader() -> tuple[Callable[[], list[dict[str, Any]]], float]:
        contexts, *cards = sys.argv[1:]
        readers = [
            partial(from_sysfs, name, Path(place), Path(contexts)) if "/" in place else DrmClients(name, place).read
            for name, place in zip(cards[::2], cards[1::2], strict=True)
        ]
        return lambda: [read() for read in readers], 0.2


def main() -> None:
    read, pause_s = _reader()
    parent = os.getppid()
    while os.getppid() == parent:
        time.sleep(pause_s)
        print(json.dumps({"cards": read(), "at": time.time()}), flush=True)


if __name__ == "__main__":
    main()
