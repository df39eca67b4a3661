"""Cards that NVML does not report: AMD and Intel ones, and NVIDIA ones without a driver."""

import re
import sys
from pathlib import Path

from torchkeeper.knowledge import amd
from torchkeeper.model import Gpu
from torchkeeper.system import files, registry

SYSFS = Path("/sys")
_DISPLAY_CONTROLLER = 0x03  # a PCI class
_NVIDIA, _INTEL = 0x10DE, 0x8086  # PCI vendors
DISPLAY_CLASS: tuple[registry.Hive, str] = (
    "HKEY_LOCAL_MACHINE",
    r"SYSTEM\CurrentControlSet\Control\Class\{4d36e968-e325-11ce-bfc1-08002be10318}",
)


def _number(path: Path, base: int = 10) -> int | None:
    try:
        return int(files.read_utf8(path, 100), base)
    except ValueError:
        return None


def _kfd_cards() -> list[tuple[Gpu, Path]]:
    """AMD's cards with their sysfs folders, in ROCm's order. The chip is the real one, whatever an override says."""
    nodes = files.entries(SYSFS / "class/kfd/kfd/topology/nodes")
    cards = []
    for node in sorted(nodes, key=lambda entry: entry.name.zfill(4)):
        properties = dict(re.findall(r"(\w+) (\d{1,20})", files.read_utf8(Path(node.path, "properties"))))
        target = int(properties.get("gfx_target_version", 0))
        if not target:
            continue  # a CPU
        gfx = amd.gfx_from_numbers(target // 10000, target // 100 % 100, target % 100)
        device = SYSFS / "class/drm" / f"renderD{properties.get('drm_render_minor')}" / "device"
        card = Gpu(
            "amd",
            files.read_utf8(device / "product_name").strip() or f"AMD Radeon ({gfx})",
            gfx=gfx,
            integrated=amd.is_integrated(gfx),
            memory_total=_number(device / "mem_info_vram_total"),
            memory_used=_number(device / "mem_info_vram_used"),
            utilization=_number(device / "gpu_busy_percent"),
        )
        cards.append((card, device))
    return cards


def _pci_cards() -> list[tuple[Gpu, str]]:
    """The graphics cards on the PCI bus, each with its address."""
    cards = []
    for entry in files.entries(SYSFS / "bus/pci/devices"):
        if (_number(Path(entry.path, "class"), 16) or 0) >> 16 != _DISPLAY_CONTROLLER:
            continue
        vendor = _number(Path(entry.path, "vendor"), 16)
        if vendor == _NVIDIA:
            cards.append((Gpu("nvidia", "NVIDIA card"), entry.name))
        elif vendor == _INTEL:
            built_in = entry.name[5:7] == "00"  # the CPU's own graphics sit on bus 0
            cards.append((Gpu("intel", "Intel graphics" if built_in else "Intel Arc", integrated=built_in), entry.name))
    return cards


def present_adapters() -> set[str]:
    """The adapters that are plugged in now. The registry also remembers cards that were taken out."""
    names: set[str] = set()
    if sys.platform == "win32":
        import ctypes

        for index in range(64):
            record = (ctypes.c_wchar * 420)()  # DISPLAY_DEVICEW: its size, a name, then the description
            ctypes.c_uint32.from_buffer(record).value = ctypes.sizeof(record)
            if not ctypes.windll.user32.EnumDisplayDevicesW(None, index, record, 0):
                break
            names.add(ctypes.wstring_at(ctypes.addressof(record) + 68))
    return names


def _registry_cards() -> tuple[list[Gpu], str | None]:
    cards = {}
    driver = None
    present = present_adapters()
    hive, path = DISPLAY_CLASS
    for key in registry.subkeys(hive, path):
        values = registry.values(hive, f"{path}\\{key}")
        name, memory = str(values.get("DriverDesc", "")), values.get("HardwareInformation.qwMemorySize")
        if name not in present:
            continue
        if re.search("AMD|Radeon", name):
            gfx = amd.gfx_from_name(name)
            driver = values.get("DriverVersion", driver)
            integrated = amd.is_integrated(gfx) or (gfx is None and name.endswith("Graphics"))
            total = memory if isinstance(memory, int) else None
            cards[name] = Gpu("amd", name, gfx=gfx, integrated=integrated, memory_total=total)
        elif "Intel" in name:
            cards[name] = Gpu("intel", name, integrated=not re.search(r"\b[AB]\d{2,3}M?\b", name))
        elif "NVIDIA" in name:
            cards[name] = Gpu("nvidia", name)
    return sorted(cards.values(), key=lambda card: not card.integrated), driver  # ROCm lists the iGPU first there


def read_cards() -> tuple[list[Gpu], str | None]:
    """The cards, and AMD's driver version if there is one."""
    if sys.platform == "win32":
        return _registry_cards()
    cards = [card for card, _ in (*_kfd_cards(), *_pci_cards())]
    return cards, files.read_utf8(SYSFS / "module/amdgpu/version").strip() or None


def load_reader_arguments() -> list[str] | None:
    """The arguments for load_reader.py, or None if it would have no card to read."""
    if sys.platform == "win32":
        return [] if _registry_cards()[0] else None
    arcs = ((card, address) for card, address in _pci_cards() if card.vendor == "intel" and not card.integrated)
    cards = [word for card, place in (*_kfd_cards(), *arcs) for word in (card.name, str(place))]
    return [str(SYSFS / "class/kfd/kfd/proc"), *cards] if cards else None


def cpu_name() -> str | None:
    values = registry.values("HKEY_LOCAL_MACHINE", r"HARDWARE\DESCRIPTION\System\CentralProcessor\0")
    if name := values.get("ProcessorNameString"):
        return str(name).strip() or None
    found = re.search(r"^model name\s*: *(\S.*)", files.read_utf8(Path("/proc/cpuinfo"), 4000), re.MULTILINE)
    return found[1].strip() if found else None
