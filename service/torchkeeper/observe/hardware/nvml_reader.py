"""Run as a child, because NVML can crash its process. Prints a JSON line of readings ten times a second."""

import json
import os
import time
from typing import Any

import pynvml


def _ask(function: str, *arguments: Any) -> Any:
    """An NVML call's answer, or None: GeForce cards and WSL each lack some calls."""
    try:
        answer = getattr(pynvml, function)(*arguments)
    except Exception:  # a call that an old driver lacks raises an error that is no NVMLError
        return None
    return answer.decode() if isinstance(answer, bytes) else answer


def _watts(function: str, card: Any) -> int | None:
    milliwatts = _ask(function, card)
    return round(milliwatts / 1000) if milliwatts else None


def _users(card: Any, pids: set[int]) -> dict[int, int]:
    """Each process's share of the card in the last half second. Those that have ended linger in NVML's samples."""
    shares = dict.fromkeys(pids, 0)
    if len(pids) > 1:
        samples = _ask("nvmlDeviceGetProcessUtilization", card, int((time.time() - 0.5) * 1e6)) or ()
        shares |= {sample.pid: sample.smUtil for sample in samples if sample.pid in pids}
    return shares


def _identity(card: Any) -> dict[str, Any]:
    return {
        "name": _ask("nvmlDeviceGetName", card) or "NVIDIA card",
        "uuid": _ask("nvmlDeviceGetUUID", card),
        "capability": _ask("nvmlDeviceGetCudaComputeCapability", card),
        "default_power_limit_w": _watts("nvmlDeviceGetPowerManagementDefaultLimit", card),
        "max_link_width": _ask("nvmlDeviceGetMaxPcieLinkWidth", card),
    }


def _state(card: Any) -> dict[str, Any]:
    memory, use = _ask("nvmlDeviceGetMemoryInfo", card), _ask("nvmlDeviceGetUtilizationRates", card)
    processes = _ask("nvmlDeviceGetComputeRunningProcesses", card)
    reasons = _ask("nvmlDeviceGetCurrentClocksEventReasons", card)
    return {
        "memory_total": memory.total if memory else None,
        "memory_used": memory.total - memory.free if memory else None,
        "utilization": use.gpu if use else None,
        "compute_processes": None if processes is None else len(processes),
        "users": _users(card, {process.pid for process in processes or ()}),
        "power_limit_w": _watts("nvmlDeviceGetEnforcedPowerLimit", card),  # a laptop's moves with the load
        "clock_mhz": _ask("nvmlDeviceGetClockInfo", card, pynvml.NVML_CLOCK_SM),
        "reasons": _ask("nvmlDeviceGetCurrentClocksThrottleReasons", card) if reasons is None else reasons,
        "temperature_c": _ask("nvmlDeviceGetTemperatureV", card, 0) or _ask("nvmlDeviceGetTemperature", card, 0),
        "link_width": _ask("nvmlDeviceGetCurrPcieLinkWidth", card),
    }


def main() -> None:
    try:
        pynvml.nvmlInit()
    except pynvml.NVMLError as error:
        absent = error.value == pynvml.NVML_ERROR_LIBRARY_NOT_FOUND
        print(json.dumps({"error": None if absent else str(error), "cards": [], "at": time.time()}), flush=True)
        return
    handles = (_ask("nvmlDeviceGetHandleByIndex", index) for index in range(_ask("nvmlDeviceGetCount") or 0))
    cards = [(card, _identity(card)) for card in handles if card is not None]
    cuda = _ask("nvmlSystemGetCudaDriverVersion")
    driver = {"driver": _ask("nvmlSystemGetDriverVersion"), "cuda": cuda and f"{cuda // 1000}.{cuda % 1000 // 10}"}
    parent = os.getppid()
    while os.getppid() == parent:
        readings = [identity | _state(card) for card, identity in cards]
        print(json.dumps({**driver, "cards": readings, "at": time.time()}), flush=True)
        time.sleep(0.1)


if __name__ == "__main__":
    main()
