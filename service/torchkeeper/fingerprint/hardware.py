"""The machine's cards, watched for the length of a check."""

import json
import os
import subprocess
import time
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any

from torchkeeper import codec
from torchkeeper.fingerprint import other_cards
from torchkeeper.model import Gpu, Hardware, Load, digest
from torchkeeper.system import children, files, paths
from torchkeeper.wording import size

NVML_READER = Path(__file__).with_name("nvml_reader.py")
BUSY_PERCENT = 35  # an idle desktop stays below this, even at idle clocks
NEEDED_BYTES = 1200 * 10**6  # the context, and the benchmark's own 512 MB
_ANSWER_TIMEOUT_S = 20
_AVERAGING_S = 1.3  # NVML's figure covers up to the last second, which may be our own previous run
_HOT_C = 78
_SOFTWARE_THERMAL = 0x20
_THROTTLES = {"thermal": _SOFTWARE_THERMAL | 0x40, "power-brake": 0x80, "hardware": 0x8}


class Observer:
    def __init__(self, process: subprocess.Popen[bytes], output: Path) -> None:
        self._process, self._output = process, output

    def _readings(self) -> list[dict[str, Any]]:
        whole_lines = self._output.read_bytes().split(b"\n")[:-1]
        return [json.loads(line) for line in whole_lines if line.startswith(b'{"') and line.rstrip().endswith(b"}")]

    def _states(self, card: Gpu, since: float, until: float) -> list[dict[str, Any]]:
        readings = (reading for reading in self._readings() if since <= reading["at"] <= until)
        return [
            state
            for item in readings
            for state in item["cards"]
            if (state["uuid"], state["name"]) == (card.uuid, card.name)
        ]

    @cached_property
    def hardware(self) -> Hardware:
        others, amd_driver = other_cards.read_cards()
        deadline = time.monotonic() + _ANSWER_TIMEOUT_S
        while self._process.poll() is None and not self._readings() and time.monotonic() < deadline:
            time.sleep(0.005)
        silence: dict[str, Any] = {"cards": [], "error": "NVIDIA's management library gave no answer"}
        first = next(iter(self._readings()), silence)
        nvidia = [codec.from_plain(Gpu, {"vendor": "nvidia", **card}) for card in first["cards"]]
        cards = nvidia + [card for card in others if not (nvidia and card.vendor == "nvidia")]
        driverless = not nvidia and any(card.vendor == "nvidia" for card in cards)
        error = first.get("error") or ("no NVIDIA driver is loaded" if driverless else None)
        cpu = other_cards.cpu_name()
        return Hardware(
            tuple(cards), first.get("driver"), first.get("cuda"), error, amd_driver, cpu, complete=not error
        )

    def _current(self, card: Gpu) -> Gpu:
        if card.vendor != "nvidia":
            return next((other for other in other_cards.read_cards()[0] if other.name == card.name), card)
        states = self._states(card, 0, float("inf"))
        return codec.from_plain(Gpu, {"vendor": "nvidia", **states[-1]}) if states else card

    def why_busy(self, card: Gpu) -> str | None:
        """The reason to leave the card alone, if there is one."""
        deadline = time.monotonic() + _AVERAGING_S
        while True:
            card = self._current(card)
            free = None if card.memory_total is None or card.integrated else card.memory_total - (card.memory_used or 0)
            if (card.utilization or 0) >= BUSY_PERCENT:
                reason = f"the card is busy ({card.utilization}% in use)"
            elif free is not None and free < NEEDED_BYTES:
                reason = f"the card has only {size(free)} of free memory"
            else:
                return None
            if time.monotonic() > deadline:
                return reason
            time.sleep(0.1)

    def was_shared(self, card: Gpu, started: float, opened: float, ended: float) -> bool:
        """Whether another program used the card during a probe, which opened it at `opened`."""
        before, during = self._states(card, started, opened), self._states(card, opened, ended)
        settled = self._states(card, started + _AVERAGING_S, opened)
        if settled and all((state["utilization"] or 0) >= BUSY_PERCENT for state in settled[-2:]):
            return True
        counts = [[state["compute_processes"] or 0 for state in states] for states in (before, during)]
        return all(counts) and max(counts[1]) > min(counts[0]) + 1

    def load(self, card: Gpu, since: float, until: float) -> Load | None:
        states = self._states(card, since, until)
        if not states:
            return None
        hottest = max(state["temperature_c"] or 0 for state in states) or None
        # Many laptops report software thermal slowdown while they are cool.
        believed = ~_SOFTWARE_THERMAL if hottest and hottest < _HOT_C else ~0
        return Load(
            tuple(
                name
                for name, bits in _THROTTLES.items()
                if sum(bool((state["reasons"] or 0) & bits & believed) for state in states) * 3 > len(states)
            ),
            hottest,
            max(state["link_width"] or 0 for state in states) or None,  # the link narrows when idle
            states[0]["max_link_width"],
        )


@contextmanager
def observe() -> Iterator[Observer]:
    folder = paths.new_scratch()
    command = [paths.own_python(), str(NVML_READER)]
    try:
        with (folder / "nvml").open("wb") as output, children.child(command, output=output) as process:
            yield Observer(process, folder / "nvml")
    finally:
        files.remove_tree(folder)


def read_hardware() -> Hardware:
    with observe() as observer:
        return observer.hardware


def driver_signature() -> str:
    """Changes with the driver, and is read without waking a laptop's sleeping card as NVML would."""
    folders = [
        *os.environ.get("LD_LIBRARY_PATH", "").split(os.pathsep),
        "/usr/lib/x86_64-linux-gnu",
        "/usr/lib64",
        "/usr/lib",
    ]
    libraries = [Path(folder, "libnvidia-ml.so.1") for folder in folders if folder]
    libraries += [Path(os.environ.get("SYSTEMROOT", ""), "System32", name) for name in ("nvml.dll", "amdhip64_6.dll")]
    modules = [files.read_text(other_cards.SYSFS / "module" / name / "version") for name in ("nvidia", "amdgpu")]
    cards = [entry.name for entry in files.entries(other_cards.SYSFS / "class" / "drm") if "-" not in entry.name]
    return digest(
        [files.signature(path) for path in libraries], modules, sorted(cards), sorted(other_cards.present_adapters())
    )


def identity(hardware: Hardware) -> str:
    """Changes with a new card or driver, and not with load."""
    cards = [(card.name, card.uuid, card.gfx) for card in hardware.gpus]
    return digest(cards, hardware.driver, hardware.amd_driver, hardware.driver_error)
