"""What running torch showed: failures, timings, and comparisons between timings."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from torchkeeper.model.setup import Capability, Change


@dataclass(frozen=True)
class Failure:
    step: str
    kind: Literal["error", "crash", "hang", "no-start", "flood"]  # flood: stopped for printing too much
    message: str


@dataclass(frozen=True)
class Device:
    """The card as torch sees it."""

    name: str
    capability: Capability | None = None
    gfx: str | None = None
    uuid: str | None = None
    units: int | None = None  # SMs; on RDNA, pairs of compute units
    clock_mhz: int | None = None  # the rated boost
    memory_bytes_per_s: int | None = None


@dataclass(frozen=True)
class Probe:
    """What happened when torch was really run."""

    passed: tuple[str, ...] = ()  # steps: "import", "numpy", "device", "kernel:NAME", "companion:NAME"...
    failures: tuple[Failure, ...] = ()
    warnings: tuple[str, ...] = ()
    torch_file: Path | None = None
    archs: tuple[str, ...] | None = None
    gpu_available: bool | None = None
    device: Device | None = None
    cudnn_compiled: str | None = None
    cudnn_runtime: str | None = None
    libraries: tuple[Path, ...] = ()
    variables: dict[str, str] = field(default_factory=dict)  # as torch saw them, after .pth files ran
    attention_backends: dict[str, bool] = field(default_factory=dict)
    cudnn_enabled: bool | None = None
    attention_enabled: bool | None = None  # whether any fused back end is switched on
    python_version: str | None = None
    short_of_memory: tuple[str, ...] = ()  # steps that neither passed nor failed

    def failure(self, step: str) -> Failure | None:
        """Being stopped for printing too much says nothing about the step."""
        return next((item for item in self.failures if item.step == step and item.kind != "flood"), None)


@dataclass(frozen=True)
class AcceleratorRun:
    """What an accelerator did with work whose answer is known."""

    failure: Failure | None = None
    is_wrong: bool = False
    error: float | None = None  # relative to torch's own answer; None if its own is not finite
    seconds: float | None = None
    plain_seconds: float | None = None  # for the same work without it
    is_cache_to_blame: bool = False  # with an empty cache of compiled code, it works

    @property
    def works(self) -> bool:
        return self.failure is None and not self.is_wrong


@dataclass(frozen=True)
class Kernel:
    median_s: float
    samples: tuple[float, ...] = ()
    bound: Literal["device", "host"] = "device"
    first_call_s: float | None = None
    peak_bytes: int | None = None
    flops: float | None = None
    error: float | None = None  # relative to a higher-precision reference
    wrong: bool = False
    moved_bytes: int | None = None  # its inputs and its output
    working_bytes: int | None = None  # the most memory that it took beyond its inputs
    host_s: float | None = None  # the part of `median_s` in which the CPU was handing the work out to the card


@dataclass(frozen=True)
class Load:
    """The card's state while it was being timed."""

    throttles: tuple[str, ...] = ()
    temperature_c: int | None = None
    link_width: int | None = None
    max_link_width: int | None = None
    clock_mhz: int | None = None  # the lowest
    power_limit_w: int | None = None
    power_capped: bool = False


@dataclass(frozen=True)
class Rating:
    """The card's speed against what such a card reaches. It needs no history."""

    verdict: Literal["normal", "slow", "unknown"]
    reason: str  # a sentence for the user
    share_of_peak: float | None = None  # of the rated speed at matrix maths


@dataclass(frozen=True)
class Measurement:
    device: str
    on_gpu: bool
    key: str  # device, work size and benchmark version: only equal keys are compared
    kernels: dict[str, Kernel] = field(default_factory=dict)
    inconclusive: str | None = None
    load: Load | None = None
    reserved_bytes: int | None = None
    skipped: dict[str, str] = field(default_factory=dict)  # kernel or block -> why it has no timing
    rating: Rating | None = None
    stalled_share: float = 0.0  # of the time between kernels, in which other programs had the processor


@dataclass(frozen=True)
class Shift:
    """One kernel's time in two situations."""

    kernel: str
    before_s: float
    after_s: float

    @property
    def ratio(self) -> float:
        return self.after_s / self.before_s


@dataclass(frozen=True)
class Comparison:
    """Confirmed differences from the baseline, or from another environment."""

    against: str  # the baseline's date, or the other environment's name
    slower: tuple[Shift, ...] = ()
    faster: tuple[Shift, ...] = ()
    changes: tuple[Change, ...] = ()  # likeliest cause first
    blocks: tuple[Shift, ...] = ()  # on a card, every model block, whether it moved or not


@dataclass(frozen=True)
class Arm:
    """A setting to try in a fresh process, with the environment left as it is."""

    label: str
    variables: dict[str, str] = field(default_factory=dict)
    dropped: tuple[str, ...] = ()
    preload: tuple[Path, ...] = ()  # folders whose NVIDIA libraries load before torch
    cudnn: bool | None = None
    fused_attention: bool = False  # switches it on


@dataclass(frozen=True)
class Trial:
    """An arm against the present setting."""

    arm: Arm
    timings: tuple[Shift, ...] = ()
    first_calls: tuple[Shift, ...] = ()
    slower: tuple[Shift, ...] = ()
    faster: tuple[Shift, ...] = ()
    failure: str | None = None
    inconclusive: str | None = None
    blocks: tuple[Shift, ...] = ()  # as in Comparison
