"""The speed an environment is held to."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from torchkeeper.model import Kernel, Measurement, Shift
from torchkeeper.timing.attribution import State
from torchkeeper.timing.statistics import as_runs

RUNS = 5


@dataclass(frozen=True)
class Baseline:
    name: str  # of the environment
    at: str  # the last check that met it
    state: State  # at that check
    runs: dict[str, tuple[Kernel, ...]]
    prefix: Path | None = None


def advanced(
    baseline: Baseline | None, measurement: Measurement, faster: Sequence[Shift]
) -> dict[str, tuple[Kernel, ...]]:
    """The baseline's runs with a new measurement added. Only the first few count, so small losses cannot add up."""
    quicker = {shift.kernel for shift in faster}
    kept = {name: runs for name, runs in (baseline.runs if baseline else {}).items() if name not in quicker}
    return kept | {name: (*kept.get(name, ()), *runs)[:RUNS] for name, runs in as_runs(measurement).items()}
