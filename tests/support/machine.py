"""Simulated hardware, at its boundary: the NVML library, sysfs, and Windows' list of adapters."""

import json
import os
from pathlib import Path
from types import SimpleNamespace

from tests.support.libraries import compile_library

RTX_4090 = {
    "vendor": "nvidia",
    "name": "NVIDIA GeForce RTX 4090",
    "uuid": "GPU-00000000-0000-0000-0000-000000004090",
    "capability": [8, 9],
    "driver": "580.65.06",
    "driver_cuda": 13000,
    "power_limit_w": 450,
    "free_mb": 23000,
    "link_width": 16,
}
# With these torch tells the card's rated figures, and with the knobs of PACE_OF_4090 it is as fast as that.
RATED = {"clock_rate": 2_520_000, "memory_clock_rate": 10_501_000, "memory_bus_width": 384}
PACE_OF_4090 = {"pace": 4.2, "slow": {"conv": 0.5, "copy": 0.7, "attention": 0.7}}


class Machine:
    """What the simulated NVML and the stand-in torch see. Set it up before starting a service."""

    def __init__(self, folder, monkeypatch):
        self.folder = Path(folder)
        self._monkeypatch = monkeypatch
        self._state = {}
        self.folder.mkdir()
        monkeypatch.setenv("SIMULATED_MACHINE", str(self.folder / "machine.json"))

    def set(self, **values):
        """Any key of RTX_4090 or RATED, or utilization, reasons, temperature_c, clock_mhz, units, nvml_error,
        nvml_crash, unusable, knobs."""
        self._state |= values
        (self.folder / "next.json").write_text(json.dumps(self._state), encoding="utf-8")
        os.replace(self.folder / "next.json", self.folder / "machine.json")
        return self

    def nvidia(self, **values):
        """Skips the test on Windows."""
        source = Path(__file__).with_name("nvml.c").read_text(encoding="utf-8")
        (self.folder / "libnvidia-ml.so.1").write_bytes(compile_library(source, "libnvidia-ml.so.1"))
        self._monkeypatch.setenv("LD_LIBRARY_PATH", str(self.folder))
        return self.set(**{**RTX_4090, **values})

    def amd(self, *targets, **values):
        """Cards by KFD's gfx_target_version, such as 110000. Only code that runs in the test's process sees them."""
        for index, target in enumerate((0, *targets)):
            node = self.folder / f"sys/class/kfd/kfd/topology/nodes/{index}"
            node.mkdir(parents=True)
            (node / "properties").write_text(f"gfx_target_version {target}\ndrm_render_minor {127 + index}\n")
            device = self.folder / f"sys/class/drm/renderD{127 + index}/device"
            device.mkdir(parents=True)
            for name, value in {
                "mem_info_vram_total": 2**34,
                "mem_info_vram_used": 2**28,
                "gpu_busy_percent": 1,
            }.items():
                (device / name).write_text(f"{value}\n")
        self._monkeypatch.setattr("torchkeeper.observe.hardware.other_cards.SYSFS", self.folder / "sys")
        return self.set(**{"vendor": "amd", "name": "AMD Radeon RX 7900 GRE", "gfx": "gfx1100", **values})

    def radeons_on_windows(self, *cards):
        """Each is a dict of name, gfx and perhaps integrated, in ROCm's order. Only the test's process sees them."""
        names = [card["name"] for card in cards]
        adapters = SimpleNamespace(
            subkeys=lambda hive, path: names, values=lambda hive, path: {"DriverDesc": path.rpartition("\\")[2]}
        )
        self._monkeypatch.setattr("torchkeeper.observe.hardware.other_cards.registry", adapters)
        self._monkeypatch.setattr("torchkeeper.observe.hardware.other_cards.present_adapters", lambda: set(names))
        return self.set(vendor="amd", cards=cards)
