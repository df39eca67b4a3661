"""The machine's cards, watched for the length of a check."""

import json
import os
import subprocess
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

from torchkeeper import codec
from torchkeeper.model import Gpu, Hardware, Load, digest
from torchkeeper.observe.hardware import other_cards
from torchkeeper.system import children, files, own_files, paths, processes
from torchkeeper.wording import size

NVML_READER = Path(__file__).with_name("nvml_reader.py")
LOAD_READER = Path(__file__).with_name("load_reader.py")
BUSY_PERCENT = 35  # an idle desktop stays below this, even at idle clocks
NEEDED_BYTES = 1200 * 10**6  # the context, and the benchmark's own 512 MB
_ANSWER_TIMEOUT_S = 20
_AVERAGING_S = 1.3  # NVML's figure covers up to the last second, which may be our own previous run
_FIRST_LOAD_TIMEOUT_S = 5
_POWER_CAP = 0x4
_HOT_C = 78
_SOFTWARE_THERMAL = 0x20
_THROTTLES = {"thermal": _SOFTWARE_THERMAL | 0x40, "power-brake": 0x80, "hardware": 0x8}


def _lines(output: Path) -> list[dict[str, Any]]:
    whole_lines = output.read_bytes().split(b"\n")[:-1]
    return [json.loads(line) for line in whole_lines if line.startswith(b'{"') and line.rstrip().endswith(b"}")]


def _wait_for_first_line(reader: subprocess.Popen[bytes], output: Path, timeout_s: float) -> None:
    deadline = time.monotonic() + timeout_s
    while reader.poll() is None and not _lines(output) and time.monotonic() < deadline:
        time.sleep(0.005)


def _states_in(readings: list[dict[str, Any]], card: Gpu, since: float, until: float) -> list[dict[str, Any]]:
    return [
        state
        for reading in readings
        if since <= reading["at"] <= until
        for state in reading["cards"]
        if state["name"] == card.name and state.get("uuid", card.uuid) == card.uuid
    ]


def _throttles(states: list[dict[str, Any]], hottest: int | None) -> tuple[str, ...]:
    """What held the card back in more than a third of the readings."""
    found = []
    for name, bits in _THROTTLES.items():
        if hottest and hottest < _HOT_C:
            bits &= ~_SOFTWARE_THERMAL  # many laptops report that while they are cool
        throttled = [state for state in states if (state["reasons"] or 0) & bits]
        if len(throttled) * 3 > len(states):
            found.append(name)
    return tuple(found)


class Observer:
    """Tells the cards and their load from what two child processes keep writing.

    `process` runs nvml_reader.py and writes to `output`. `load_reader` is the same pair for load_reader.py.
    """

    def __init__(
        self,
        process: subprocess.Popen[bytes],
        output: Path,
        load_reader: tuple[subprocess.Popen[bytes], Path] | None = None,
        ignores_load: bool = False,
    ) -> None:
        self._process = process
        self._output = output
        self._load_reader = load_reader
        self._ignores_load = ignores_load

    def _readings(self) -> list[dict[str, Any]]:
        return _lines(self._output)

    def _system_states(self, card: Gpu, since: float, until: float) -> list[dict[str, Any]]:
        return _states_in(_lines(self._load_reader[1]), card, since, until) if self._load_reader else []

    def _states(self, card: Gpu, since: float, until: float) -> list[dict[str, Any]]:
        if card.vendor != "nvidia":
            return self._system_states(card, since, until)
        return _states_in(self._readings(), card, since, until)

    @cached_property
    def hardware(self) -> Hardware:
        others, amd_driver = other_cards.read_cards()
        _wait_for_first_line(self._process, self._output, _ANSWER_TIMEOUT_S)
        silence: dict[str, Any] = {"cards": [], "error": "NVIDIA's management library gave no answer"}
        first = next(iter(self._readings()), silence)
        nvidia = [codec.from_plain(Gpu, {"vendor": "nvidia", **card}) for card in first["cards"]]
        cards = nvidia + [card for card in others if not (nvidia and card.vendor == "nvidia")]
        driverless = not nvidia and any(card.vendor == "nvidia" for card in cards)
        error = first.get("error") or None
        if error is None and driverless:
            error = "no NVIDIA driver is loaded"
        cpu, has_battery = other_cards.cpu_name(), processes.has_battery()
        return Hardware(
            tuple(cards), first.get("driver"), first.get("cuda"), error, amd_driver, cpu, not error, has_battery
        )

    def _current(self, card: Gpu) -> Gpu:
        if card.vendor == "nvidia":
            _wait_for_first_line(self._process, self._output, _ANSWER_TIMEOUT_S)
        elif self._load_reader:
            _wait_for_first_line(*self._load_reader, _FIRST_LOAD_TIMEOUT_S)
        states = self._states(card, 0, float("inf"))
        if not states:
            return card
        return replace(card, utilization=states[-1]["utilization"], memory_used=states[-1]["memory_used"])

    def _is_busy(self, percent: int | None) -> bool:
        return not self._ignores_load and (percent or 0) >= BUSY_PERCENT

    def is_loaded(self, card: Gpu) -> bool:
        return self._is_busy(self._current(card).utilization)

    def why_busy(self, card: Gpu) -> str | None:
        """The reason to leave the card alone, if there is one."""
        deadline = time.monotonic() + _AVERAGING_S
        while True:
            card = self._current(card)
            free = None if card.memory_total is None or card.integrated else card.memory_total - (card.memory_used or 0)
            if self._is_busy(card.utilization):
                reason = f"the card is busy ({card.utilization}% in use)"
            elif free is not None and free < NEEDED_BYTES:
                reason = f"the card has only {size(free)} of free memory"
            else:
                return None
            if time.monotonic() > deadline:
                return reason
            time.sleep(0.1)

    def _has_other_user(self, card: Gpu, since: float, until: float, pid: int) -> bool:
        """Whether another process took a large share of the card, such as an idle app that woke."""
        states = self._system_states(card, since, until) if paths.WINDOWS else self._states(card, since, until)
        shares = [state.get("users", {}) for state in states]
        # In a container the driver knows processes by other numbers, and the probe would pass for a stranger.
        is_told_apart = paths.WINDOWS or any(str(pid) in users for users in shares)
        others = (percent for users in shares for user, percent in users.items() if user != str(pid))
        return is_told_apart and any(percent >= BUSY_PERCENT for percent in others)

    def was_shared(self, card: Gpu, started: float, opened: float, ended: float, pid: int | None = None) -> bool:
        """Whether another program used the card during a probe, which is process `pid` and opened it at `opened`."""
        before, during = self._states(card, started, opened), self._states(card, opened, ended)
        settled = self._states(card, started + _AVERAGING_S, opened)
        if settled and all(self._is_busy(state["utilization"]) for state in settled[-2:]):
            return True
        if pid is not None and self._has_other_user(card, opened, ended, pid):
            return True
        if paths.WINDOWS:
            return False  # every program with a window counts as a compute process there
        if not (before and during):
            return False
        fewest_before = min(state["compute_processes"] or 0 for state in before)
        most_during = max(state["compute_processes"] or 0 for state in during)
        return most_during > fewest_before + 1  # the one is the probe

    def load(self, card: Gpu, since: float, until: float) -> Load | None:
        states = self._states(card, since, until) if card.vendor == "nvidia" else []
        if not states:
            return None
        hottest = max(state["temperature_c"] or 0 for state in states) or None
        return Load(
            _throttles(states, hottest),
            hottest,
            max(state["link_width"] or 0 for state in states) or None,  # the link narrows when idle
            states[0]["max_link_width"],
            min((state["clock_mhz"] for state in states if state["clock_mhz"]), default=None),
            max(state["power_limit_w"] or 0 for state in states) or None,
            any((state["reasons"] or 0) & _POWER_CAP for state in states),
        )


@contextmanager
def observe(ignore_load: bool = False, identify_only: bool = False) -> Iterator[Observer]:
    """Watches the cards for the length of the block.

    `identify_only` spares the second reader's process, for a caller that will not ask how busy a card is.
    """
    with ExitStack() as stack:
        folder = paths.new_scratch()
        stack.callback(own_files.remove_tree, folder)

        def start(script: Path, *arguments: str) -> tuple[subprocess.Popen[bytes], Path]:
            output = stack.enter_context((folder / script.stem).open("wb"))
            command = [paths.own_python(), str(script), *arguments]
            return stack.enter_context(children.child(command, output=output)), folder / script.stem

        nvml = start(NVML_READER)
        arguments = None if identify_only else other_cards.load_reader_arguments()
        load_reader = None if arguments is None else start(LOAD_READER, *arguments)
        yield Observer(*nvml, load_reader, ignore_load)


def read_hardware() -> Hardware:
    with observe(identify_only=True) as observer:
        return observer.hardware


def driver_signature() -> str:
    """A hash that changes with the driver. Reading it does not wake a laptop's sleeping card, as NVML would."""
    folders = [
        *os.environ.get("LD_LIBRARY_PATH", "").split(os.pathsep),
        "/usr/lib/x86_64-linux-gnu",
        "/usr/lib64",
        "/usr/lib",
    ]
    libraries = [Path(folder, "libnvidia-ml.so.1") for folder in folders if folder]
    libraries += [Path(os.environ.get("SYSTEMROOT", ""), "System32", name) for name in ("nvml.dll", "amdhip64_6.dll")]
    modules = [files.read_utf8(other_cards.SYSFS / "module" / name / "version") for name in ("nvidia", "amdgpu")]
    cards = [entry.name for entry in files.entries(other_cards.SYSFS / "class" / "drm") if "-" not in entry.name]
    return digest(
        [files.signature(path) for path in libraries], modules, sorted(cards), sorted(other_cards.present_adapters())
    )


def identity(hardware: Hardware) -> str:
    """A hash that changes with a new card or driver, and not with load."""
    cards = [(card.name, card.uuid, card.gfx) for card in hardware.gpus]
    return digest(cards, hardware.driver, hardware.amd_driver, hardware.driver_error)
