"""The values every layer shares. Most are stored as JSON, so a new field needs a default and none may be renamed."""

import hashlib
import os.path
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

Backend = Literal["cpu", "cuda", "rocm", "xpu"]
Vendor = Literal["nvidia", "amd", "intel"]
Platform = Literal["linux", "windows"]
Severity = Literal["error", "warning", "info"]
Safety = Literal["safe", "ask", "manual"]
Depth = Literal["quick", "full", "deep"]
Capability = tuple[int, int]


def digest(*parts: object) -> str:
    """A short, stable hash of values whose repr is stable."""
    return hashlib.sha256(ascii(parts).encode()).hexdigest()[:12]


@dataclass(frozen=True)
class Environment:
    prefix: Path
    python: Path
    site_packages: Path
    name: str
    kind: Literal["venv", "conda", "embedded", "system", "user"] = "venv"
    python_version: str | None = None
    app: str | None = None
    app_dir: Path | None = None

    @property
    def id(self) -> str:
        # One user prefix serves every Python version, so there the packages folder is the identity.
        return digest(os.path.normcase(self.site_packages if self.kind == "user" else self.prefix))


@dataclass(frozen=True)
class Launch:
    """How the app starts Python. `variables` holds allow-listed names only; `sources` says where each is set."""

    variables: dict[str, str] = field(default_factory=dict)
    sources: dict[str, str] = field(default_factory=dict)
    flags: tuple[str, ...] = ()
    app_options: tuple[str, ...] = ()


@dataclass(frozen=True)
class Hook:
    """What torchkeeper's .pth file does when the environment's Python starts."""

    defaults: dict[str, str] = field(default_factory=dict)
    dropped: tuple[str, ...] = ()
    preload: bool = False


@dataclass(frozen=True)
class TorchBuild:
    version: str
    backend: Backend | None
    cuda: str | None = None
    hip: str | None = None
    archs: tuple[str, ...] | None = None  # "sm_86", "compute_90", "gfx1100"
    nhwc_default: bool | None = None


@dataclass(frozen=True)
class Cudnn:
    version: str | None
    layout: Literal["wheel", "bundled", "conda", "static"] | None = None
    folder: Path | None = None
    listed: str | None = None  # what package metadata claims
    compiled: str | None = None  # what torch was built against
    files: tuple[str, ...] = ()


@dataclass(frozen=True)
class Damage:
    package: str
    kind: Literal["interrupted", "duplicate", "unlisted", "missing", "truncated"]
    paths: tuple[str, ...] = ()


@dataclass(frozen=True)
class Fingerprint:
    torch: TorchBuild | None = None
    cudnn: Cudnn | None = None
    packages: dict[str, str] = field(default_factory=dict)  # canonical name -> version
    requires: dict[str, tuple[str, ...]] = field(default_factory=dict)  # of the torch stack, markers resolved
    built_for: dict[str, str] = field(default_factory=dict)  # extension -> the torch it was compiled against
    extension_archs: dict[str, tuple[str, ...]] = field(default_factory=dict)
    damage: tuple[Damage, ...] = ()
    overlaps: tuple[tuple[str, str], ...] = ()  # (package, the package whose files replaced its own)
    libraries: tuple[Path, ...] = ()  # the environment's own cuDNN, cuBLAS and nvJitLink, links resolved
    startup_files: dict[str, str] = field(default_factory=dict)  # .pth name -> content hash
    startup_owners: dict[str, str] = field(default_factory=dict)  # .pth name -> package
    hook: Hook = Hook()
    other_torch: Path | None = None  # a torch that Python finds before this environment's
    owner: Literal["conda", "system"] | None = None  # who else manages torch's files
    zluda: bool = False
    python_headers: bool | None = None
    stamp: str | None = None  # None when the facts come from pasted text


@dataclass(frozen=True)
class Gpu:
    vendor: Vendor
    name: str
    capability: Capability | None = None
    gfx: str | None = None
    integrated: bool = False
    uuid: str | None = None
    memory_total: int | None = None
    memory_used: int | None = None
    utilization: int | None = None
    compute_processes: int | None = None
    power_limit_w: int | None = None
    default_power_limit_w: int | None = None


@dataclass(frozen=True)
class Hardware:
    gpus: tuple[Gpu, ...] = ()
    driver: str | None = None
    driver_cuda: str | None = None
    driver_error: str | None = None
    amd_driver: str | None = None
    cpu: str | None = None
    complete: bool = True  # False when there may be cards that are not listed
    has_battery: bool = False


@dataclass(frozen=True)
class Failure:
    step: str
    kind: Literal["error", "crash", "hang", "no-start"]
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
    accelerators: dict[str, float] = field(default_factory=dict)  # "eager" or a compile back end -> seconds
    cudnn_enabled: bool | None = None
    attention_enabled: bool | None = None  # whether any fused back end is switched on

    def failure(self, step: str) -> Failure | None:
        return next((failure for failure in self.failures if failure.step == step), None)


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
class Change:
    kind: Literal["package", "library", "driver", "variable", "power-limit", "startup-file", "cudnn", "hook"]
    name: str
    before: str | None
    after: str | None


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


@dataclass(frozen=True)
class RestorePoint:
    saved_at: str
    torch: str
    packages: dict[str, str]
    content: str  # equal for equal stacks
    linked: bool = True  # False on a volume without hard links: going back reinstalls `packages`
    size_bytes: int = 0
    by_user: bool = False  # saved with `keep`; automatic ones do not crowd it out


@dataclass(frozen=True)
class FailedFix:
    """A fix that was refused or rolled back for a reason that still holds."""

    rule: str
    basis: str
    summary: str
    reason: str


@dataclass(frozen=True)
class Facts:
    """All a rule may look at. None means not known."""

    fingerprint: Fingerprint = Fingerprint()
    platform: Platform | None = None
    python_version: str | None = None
    app: str | None = None
    environment: Environment | None = None
    launch: Launch = Launch()
    hardware: Hardware | None = None
    probe: Probe | None = None
    measurement: Measurement | None = None
    baseline: Comparison | None = None
    peer: Comparison | None = None
    trials: tuple[Trial, ...] = ()
    had_torch: bool = False
    restore_point: RestorePoint | None = None  # only one that differs from what is installed
    reverted: dict[str, int] = field(default_factory=dict)  # rule -> how often something undid its fix
    log: str = ""  # pasted text
    failed_fixes: tuple[FailedFix, ...] = ()


@dataclass(frozen=True)
class Fix:
    """An offer. `kind` picks the planner, which reads the fields below `steps`."""

    kind: Literal["cudnn", "hook", "miopen", "restore", "build", "packages", "tidy", "manual"]
    summary: str
    safety: Safety
    steps: tuple[str, ...] = ()
    download_bytes: int | None = None  # an estimate
    minimum_cudnn: str | None = None
    exact_cudnn: str | None = None
    hook: Hook | None = None  # merged into the present hook
    unset: tuple[str, ...] = ()  # names taken out of the present hook
    builds: tuple[str, ...] = ()  # torch versions with their variant, best first
    install: tuple[str, ...] = ()  # requirements
    remove: tuple[str, ...] = ()  # packages, or for "tidy" metadata folders
    has_failed: bool = False  # it is then applied only when asked for by name


@dataclass(frozen=True)
class Finding:
    severity: Severity
    title: str  # what is wrong
    effect: str  # what the user will notice
    evidence: tuple[str, ...] = ()
    fixes: tuple[Fix, ...] = ()
    basis: str = ""  # the facts behind it: a dismissal holds while these stay the same
    rule: str = ""
    covers: tuple[str, ...] = ()  # rules whose findings are symptoms of this one
    dismissed: bool = False

    @property
    def is_alarm(self) -> bool:
        return self.severity != "info" and not self.dismissed


@dataclass(frozen=True)
class Result:
    """The outcome of one check: small enough to list hundreds of."""

    environment: Environment | None
    checked_at: str
    depth: Depth
    torch: TorchBuild | None = None
    cudnn: str | None = None
    measurement: Measurement | None = None  # without samples
    findings: tuple[Finding, ...] = ()
    unknown: tuple[str, ...] = ()  # rules that lacked the facts to decide
    notes: tuple[str, ...] = ()
    launch: Launch = Launch()
    changes: tuple[Change, ...] = ()  # since the check before
    trigger: str = ""  # the service checks again when this differs

    @property
    def alarms(self) -> tuple[Finding, ...]:
        return tuple(finding for finding in self.findings if finding.is_alarm)

    @property
    def problems(self) -> tuple[Finding, ...]:
        """The alarms as a person counts them: a fix that was undone and the problem that came back are one."""
        folded = {rule for finding in self.alarms if finding.rule == "fix-reverted" for rule in finding.covers}
        return tuple(finding for finding in self.alarms if finding.rule not in folded)

    @property
    def listed(self) -> tuple[Finding, ...]:
        """The problems, then the notes and what was dismissed."""
        return (*self.problems, *(finding for finding in self.findings if not finding.is_alarm))


@dataclass(frozen=True)
class Check:
    result: Result
    facts: Facts


@dataclass(frozen=True)
class Move:
    """One file or folder, relative to the prefix, that leaves, arrives or both."""

    path: str
    has_old: bool
    has_new: bool


@dataclass(frozen=True)
class Plan:
    summary: str
    details: tuple[str, ...]
    moves: tuple[Move, ...]
    cautions: tuple[str, ...] = ()  # what no offer could foresee, and so must be confirmed
    rule: str | None = None
    basis: str = ""  # of the finding it fixes
    depends_on: tuple[str, ...] = ()  # untouched files that must be the same for an undo to make sense


@dataclass(frozen=True)
class Event:
    """A change torchkeeper made or took back, for the timeline."""

    at: str
    kind: Literal["fixed", "rolled-back", "undone"]
    summary: str
    lines: tuple[str, ...] = ()  # before and after, or the reason
    rule: str | None = None
    change_id: str | None = None


@dataclass(frozen=True)
class Details:
    """All that a report shows about one environment."""

    environment: Environment
    latest: Check | None
    history: tuple[Result, ...] = ()  # oldest first
    events: tuple[Event, ...] = ()  # oldest first
    since_last_good: tuple[Change, ...] = ()  # empty while the latest check raises no alarm
    restore_points: tuple[RestorePoint, ...] = ()  # newest first
    undo: str | None = None  # the change that undo would take back
