"""What is installed, how it is started, and what it runs on."""

import hashlib
import os.path
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from torchkeeper.model.flags import Flags, FlagTrial

Backend = Literal["cpu", "cuda", "rocm", "xpu"]
Vendor = Literal["nvidia", "amd", "intel"]
Platform = Literal["linux", "windows"]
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
    app_options: tuple[str, ...] = ()  # as the app gets them, with our hook's flags
    unknown: tuple[str, ...] = ()  # variables that the launcher may set; they are left out of `variables`
    own_options: tuple[str, ...] | None = None  # without those flags, if there are any


@dataclass(frozen=True)
class Hook:
    """What torchkeeper's .pth file does when the environment's Python starts."""

    defaults: dict[str, str] = field(default_factory=dict)
    dropped: tuple[str, ...] = ()
    preload: bool = False
    flags: Flags = field(default_factory=Flags)
    trials: tuple[FlagTrial, ...] = ()  # those that led to `flags`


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
    startup_files: dict[str, str] = field(default_factory=dict)  # name of a .pth or sitecustomize.py -> digest(text)
    startup_owners: dict[str, str] = field(default_factory=dict)  # .pth name -> package
    hook: Hook = Hook()
    other_torch: Path | None = None  # a torch that Python finds before this environment's
    owner: Literal["conda", "system"] | None = None  # who else manages torch's files
    zluda: bool = False
    python_headers: bool | None = None
    stamp: str | None = None  # a hash that changes when the torch stack's files do
    torch_python: str | None = None  # the Python version that torch was installed for
    running_python: str | None = None  # the one that the environment starts, where a file's name tells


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


# app, node: its code. switch: a node went "on" or "off".
ChangeKind = Literal[
    "app", "node", "switch", "package", "library", "driver", "variable", "power-limit", "startup-file", "cudnn", "hook"
]


@dataclass(frozen=True)
class Change:
    kind: ChangeKind
    name: str
    before: str | None
    after: str | None
    by: str | None = None  # as in Origin
    command: str | None = None
    is_older: bool = False  # code went back to an earlier version


@dataclass(frozen=True)
class Origin:
    """Who installed or removed a package."""

    by: str  # the end of a sentence, such as "by you, in a terminal"
    command: str | None = None  # redacted
    is_meant: bool = False  # the user or the app itself asked for another torch
    was_let_through: bool = False  # the guard stepped aside, as the app needed the install


@dataclass(frozen=True)
class Replacement:
    """torch was replaced, and the user was not seen to ask for that."""

    before: str
    was_guarded: bool = False
    was_let_through: bool = False  # as in Origin
    is_apps_wish: bool = False  # the app's own requirements name the new torch


@dataclass(frozen=True)
class Guard:
    is_on: bool
    fault: str | None = None  # why it does not work, as the end of a sentence
    held: dict[str, str] = field(default_factory=dict)
    is_outdated: bool = False  # turning it on now would write other files

    @property
    def works(self) -> bool:
        return self.is_on and not self.fault
