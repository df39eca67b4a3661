"""Published torch builds, their companions, and which of them fit a machine."""

import re
from typing import Any

from torchkeeper.knowledge import amd, amd_builds
from torchkeeper.knowledge.architectures import coverage, driver_runs
from torchkeeper.knowledge.tables import dotted, numbers, table, variant_of
from torchkeeper.model import Backend, Gpu, Hardware, Platform


def release_of(version: str) -> dict[str, Any] | None:
    """The table's row for this torch's minor version."""
    minor = numbers(version)[:2]
    return next((row for name, row in table("releases")["releases"].items() if numbers(name)[:2] == minor), None)


def backend_of(variant: str) -> Backend | None:
    prefixes: dict[str, Backend] = {"cu": "cuda", "rocm": "rocm", "devrocm": "rocm", "xpu": "xpu", "cpu": "cpu"}
    return next((backend for prefix, backend in prefixes.items() if variant.startswith(prefix)), None)


def cuda_of(variant: str) -> str | None:
    """ "12.8" for "cu128"."""
    digits = variant[2:5]
    return f"{digits[:2]}.{digits[2]}" if variant.startswith("cu") and len(digits) == 3 and digits.isdigit() else None


def cuda_variant(cuda: str) -> str:
    return "cu" + "".join(map(str, numbers(cuda)[:2]))


def is_default_build(build: str, platform: Platform | None) -> bool:
    """Whether a plain `pip install torch==VERSION` gives this variant."""
    if platform == "windows":
        return variant_of(build) == "cpu"
    release = release_of(build)
    return release is not None and variant_of(build) == release["default"]


def is_on_index(variant: str) -> bool:
    """Whether it is one of PyTorch's. AMD's own builds, and home-made ones, have a longer variant."""
    return re.fullmatch(r"cpu|xpu|cu\d{3}|rocm(\d{1,2}\.\d{1,2}|[56]\.\d\.\d)", variant) is not None


def is_published(variant: str) -> bool:
    return is_on_index(variant) or amd_builds.is_amds(variant)


def is_other_kind(name: str, version: str, backend: Backend | None, cuda: str | None) -> bool:
    """Whether the variant of this companion keeps it from working with a torch of that back end and CUDA."""
    own_backend = backend_of(variant_of(version))
    own_cuda = cuda_of(variant_of(version))
    if own_backend is None or backend is None or (own_backend == "cpu" and name != "torchvision"):
        return False
    if own_backend != backend:
        return True
    if not (own_cuda and cuda):
        return False
    # Before 2.11.1, torchaudio refuses even another minor version of CUDA.
    compared = 2 if name == "torchaudio" and numbers(version) < (2, 11, 1) else 1
    return numbers(own_cuda)[:compared] != numbers(cuda)[:compared]


def index_for(variant: str, base: str = "") -> str:
    return f"{base.rstrip('/') or table('releases')['index']}/{variant}"


def download_bytes(build: str) -> int:
    kind = "amd" if amd_builds.is_amds(variant_of(build)) else backend_of(variant_of(build)) or "cuda"
    return int(table("releases")["download_mb"][kind]) * 10**6


def shipped_cudnn(version: str, variant: str) -> str | None:
    release = release_of(version)
    return release["cuda"].get(variant) if release else None


def shipped_archs(version: str, variant: str, platform: Platform | None) -> tuple[str, ...] | None:
    """The GPU targets of a release.

    None for a build that the table does not know. With no platform, what either platform has.
    """
    if shipped_cudnn(version, variant) is None:
        return None
    minor = numbers(version)[:2]
    for row in table("releases")["kernels"]:
        if variant in row["variants"] and minor <= numbers(row.get("until", dotted(minor))):
            archs = [f"sm_{sm}" for sm in row["sm"]]
            if platform != "linux":
                archs += row.get("windows", ())
            return tuple(archs)
    return None


# Its wheels ask for no torch. This is the table in their description.
_TORCHCODEC = {
    (2, 4): "==0.0.3", (2, 5): "==0.1.*", (2, 6): "==0.2.*", (2, 7): ">=0.3,<0.6", (2, 8): ">=0.6,<0.8",
    (2, 9): ">=0.8,<0.10", (2, 10): "==0.10.*", (2, 11): ">=0.11",
}  # fmt: skip


def companion_specifier(name: str, torch_version: str) -> str | None:
    """The releases of a companion made for this torch: "" for "the newest", None if that is not known."""
    major, minor, patch = (*numbers(torch_version), 0, 0, 0)[:3]
    release = release_of(torch_version)
    # The patch numbers run together, except that torch 2.0.x goes with 0.15.(x+1) and 2.0.(x+1).
    own_patch = patch + 1 if minor == 0 else patch
    if name == "torchvision":
        if (major, minor, patch) > (2, 14, 0):
            return ">=0.29.1"
        return f"==0.{minor + 1}.{patch}" if major == 1 else f"==0.{minor + 15}.{own_patch}"
    if name == "torchaudio":
        if (major, minor) >= (2, 11):
            # 2.11.1 says that it takes torch 2.11, but needs a function that torch has only from 2.13 on.
            return ">=2.11" if (major, minor) >= (2, 13) else "==2.11.0"
        return f"==0.{minor}.{patch}" if major == 1 else f"==2.{minor}.{own_patch}"
    if name == "torchcodec":
        return ">=0.12" if (major, minor) > (2, 11) else _TORCHCODEC.get((major, minor))
    if name == "torch-tensorrt":
        return f"=={major}.{minor}.*" if major >= 2 else None
    if name in ("triton", "triton-windows"):
        return f"=={release['triton']}.*" if release and "triton" in release else None
    if name == "xformers":
        if (major, minor) >= (2, 11):
            # 0.0.36 takes its attention from mslk, of which the default index has only an empty wheel.
            return ">=0.0.35,<0.0.36"
        exact = table("releases")["releases"].get(f"{major}.{minor}.{patch}", {}).get("xformers")
        return f"=={exact}" if exact else None
    return "" if name == "bitsandbytes" else None


def fitting_variants(version: str, gpu: Gpu, hardware: Hardware, platform: Platform) -> list[str]:
    release = release_of(version) or {}
    if gpu.vendor == "intel":
        return ["xpu"] if numbers(version) >= ((2, 6) if platform == "windows" else (2, 5)) else []
    if gpu.vendor == "amd":
        first = amd.first_rocm(gpu.gfx) if gpu.gfx and platform == "linux" else None
        of_rocm = [f"rocm{rocm}" for rocm in reversed(release["rocm"]) if first and numbers(rocm) >= first]
        return sorted(of_rocm, key=amd_builds.needs_source_package)
    fitting = [
        variant
        for variant in reversed(release["cuda"])
        if gpu.capability
        and coverage(shipped_archs(version, variant, platform) or (), gpu.capability) == "native"
        and driver_runs(cuda_of(variant) or "", hardware, platform) is not False
        and (gpu.capability < (8, 9) or numbers(release["cuda"][variant]) >= (8, 7))
    ]
    # The default variant has the widest choice of companion wheels.
    return sorted(fitting, key=lambda variant: variant != release["default"])


def amds_builds(current: str, gpu: Gpu, platform: Platform, python: str | None) -> list[str]:
    """AMD's own builds for a Radeon on Windows, for which PyTorch has none. The nearest version comes first."""
    if gpu.vendor != "amd" or platform != "windows" or not amd.first_rocm(gpu.gfx or ""):
        return []
    builds: list[str] = [build for build in table("amd")["builds"] if python is None or _runs_on(build, python)]
    current_minor = (*numbers(current), 0, 0)[1]
    return sorted(builds, key=lambda build: abs(numbers(build)[1] - current_minor))


def _runs_on(version: str, python: str) -> bool:
    oldest, newest = map(numbers, (release_of(version) or {})["python"])
    return oldest <= numbers(python)[:2] <= newest


def fitting_builds(current: str, gpu: Gpu, hardware: Hardware, platform: Platform, python: str | None) -> list[str]:
    """Builds for this card, driver, Python and OS, the smallest change of version first."""
    if release_of(current) is None:
        return amds_builds(current, gpu, platform, python)
    names = list(table("releases")["releases"])
    here = next(index for index, name in enumerate(names) if numbers(name)[:2] == numbers(current)[:2])
    nearest = sorted(range(len(names)), key=lambda index: (abs(index - here), index < here))
    own = [] if "dev" in current.partition("+")[0] else [dotted(numbers(current)[:3])]
    builds = []
    for version in dict.fromkeys([*own, *(names[index] for index in nearest)]):
        if python is None or version in own or _runs_on(version, python):
            builds += [f"{version}+{variant}" for variant in fitting_variants(version, gpu, hardware, platform)]
    return builds or amds_builds(current, gpu, platform, python)
