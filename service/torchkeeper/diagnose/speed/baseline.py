"""The speed an environment is held to."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from torchkeeper.diagnose.speed.attribution import State
from torchkeeper.diagnose.speed.statistics import as_runs
from torchkeeper.model import Kernel, Measurement, Shift
from torchkeeper.wording import is_block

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
    runs = baseline.runs if baseline else {}
    renewed = {shift.kernel for shift in faster}
    # Earlier releases did not note the CPU's part, without which a block is held to a wide margin.
    renewed |= {name for name in runs if is_block(name) and any(run.host_s is None for run in runs[name])}
    kept = {name: runs[name] for name in runs if name not in renewed}
    for name, new in as_runs(measurement).items():
        kept[name] = (*kept.get(name, ()), *new)[:RUNS]
    return kept
