"""Which torch the text is about, and which cuDNN it uses."""

import re

from torchkeeper.knowledge import cudnn, releases
from torchkeeper.knowledge.architectures import parse_arch_list
from torchkeeper.knowledge.tables import numbers, variant_of
from torchkeeper.model import Backend, Cudnn, Platform, TorchBuild
from torchkeeper.observe.logs.packages import is_same_torch
from torchkeeper.observe.logs.search import VERSION, every, first, has

RUNNING_TORCH = rf"(?i:\b(?:py)?torch[ _]version)\"?: [\"`]?({VERSION})"
_TORCH_VERSIONS = (
    RUNNING_TORCH,
    rf"(?i:(?<![\w-])(?<!import )(?:py)?torch(?:\.__version__)?) ?: (?![\d.]{{1,9}}s\b)({VERSION})",
    rf"^Torch ({VERSION})$",  # kohya
    rf"torch\.__version__\)?\n'?({VERSION})",
    rf"(?:You are running torch |Your installed torch==)({VERSION})",
    rf"with CUDA \w{{1,5}} \(you have ({VERSION})",
    rf"\bTORCH_VERSION=({VERSION})",
)
_CONDA_BUILD = r"^(?:\[conda\] )?pytorch {} ([\w.]{{1,80}})"
_ARCH = r"(?:(?:sm|compute)_\d{2,3}[af]?|gfx[0-9a-f]{3,4})"


def running_version(text: str) -> str | None:
    """The version that torch itself reported, in its fullest spelling."""
    stated = every(text, *_TORCH_VERSIONS)
    for version in stated:
        if variant_of(version) and is_same_torch(version, stated[0]):
            return version
    return stated[0] if stated else None


def _archs(text: str) -> tuple[str, ...] | None:
    # arch= only names what the code was compiled from; code= is what the build holds.
    flags = first(text, r"NVCC architecture flags: ?((?:[-;=,\w]|\s(?=-gencode|arch=)){1,3000})")
    table = every(text, r"^(\d{1,2}\.\d[af]?) which supports hardware CC")
    listed = first(
        text,
        rf"supports\sCUDA\scapabilities((?:\s{_ARCH}){{1,40}})",
        rf"(?:^|(?i:arch[ _]?list)(?:\(\))?: ?)\[((?:'{_ARCH}',?\s?){{1,60}})\]",
    )
    in_flags = " ".join(re.findall(r"code=(\w+)", flags or ""))
    return parse_arch_list(in_flags or listed or " ".join(table)) or None


def _conda_build(text: str, version: str) -> str:
    return first(text, _CONDA_BUILD.format(re.escape(version))) or ""


def _cuda(text: str, version: str) -> str | None:
    """Not collect_env's "CUDA runtime version" or nvidia-smi's "CUDA Version": those are the system's."""
    stated = first(
        text,
        r"(?:CUDA used to build PyTorch|cuda_compiled_version\"|torch\.version\.cuda): \"?(\d{1,2}\.\d)",
        r"^(?:CUDA Runtime|Torch backend: nVidia CUDA) (\d{1,2}\.\d)",
        r"Build settings:.{0,300}CUDA_VERSION=(\d{1,2}\.\d)",
    )
    if cuda := releases.cuda_of(variant_of(version)) or stated:
        return cuda
    conda = re.search(r"cuda(\d\d)\.?(\d)", _conda_build(text, version))
    return f"{conda[1]}.{conda[2]}" if conda else None


def _cuda_of_default_build(version: str, packages: dict[str, str]) -> str | None:
    """A plain `pip install torch` on Linux lists no variant, but brings its CUDA runtime as a package."""
    release = releases.release_of(version) if not variant_of(version) else None
    cuda = releases.cuda_of(release["default"]) if release else None
    runtimes = (numbers(number)[:2] for name, number in packages.items() if name.startswith("nvidia-cuda-runtime"))
    return cuda if numbers(cuda) in runtimes else None


def _hip(text: str, version: str) -> str | None:
    stated = first(
        text,
        r"(?:ROCM used to build PyTorch:|^HIP Runtime|AMD ROCm HIP|torch\.version\.hip:) (\d{1,2}\.\d{1,2})",
        r"ROCm version: \((\d{1,2}, \d{1,2})\)",
    )
    return stated.replace(", ", ".") if stated else first(variant_of(version), r"rocm(\d{1,2}\.\d{1,2})")


def _backend_from_behaviour(text: str, version: str, archs: tuple[str, ...] | None) -> Backend | None:
    if archs:
        return "rocm" if archs[0].startswith("gfx") else "cuda"
    if has(text, r"gcnArchName=.gfx|AMD arch: gfx|HIP error: "):
        return "rocm"
    if has(text, r"cuda:\d (?:NVIDIA|GeForce|Tesla|Quadro)|which is of c\w{3,6} capability|Found no NVIDIA driver"):
        return "cuda"
    if has(text, r"Device: xpu|XPU available: True"):
        return "xpu"
    no_cuda = r"CUDA used to build PyTorch: (?:None|Could not collect)|\bUSE_CUDA=(?:OFF|0)\b"
    return "cpu" if has(text, no_cuda) or "cpu" in _conda_build(text, version) else None


def read_torch(text: str, running: str | None, packages: dict[str, str]) -> TorchBuild | None:
    """The torch that the text shows. Its version is empty when the text shows the kind of build but no version."""
    listed = packages.get("torch", "")
    version = running or listed
    if variant_of(listed) and not variant_of(version):
        version = listed
    cuda = _cuda(text, version)
    hip = _hip(text, version)
    archs = _archs(text)
    backend = releases.backend_of(variant_of(version))
    if backend is None:
        if hip:
            backend = "rocm"
        elif cuda:
            backend = "cuda"
        else:
            backend = _backend_from_behaviour(text, version, archs)
    if backend in ("cuda", None) and not cuda and (cuda := _cuda_of_default_build(version, packages)):
        backend = "cuda"
    if not (version or backend):
        return None
    return TorchBuild(version, backend, cuda if backend == "cuda" else None, hip if backend == "rocm" else None, archs)


def _from_config(printed: str | None) -> str | None:
    """torch.__config__.show() prints cuDNN 9.10.2 as 91.0.2: it splits the number as if it were cuDNN 8's."""
    major, minor, patch = (*numbers(printed), 0, 0, 0)[:3]
    return cudnn.decode(major * 1000 + minor * 100 + patch) if printed else None


def _bundles_cudnn(torch: TorchBuild, packages: dict[str, str], platform: Platform | None) -> bool:
    """Whether this torch carries its own cuDNN.

    Such a torch never looks at an nvidia-cudnn package, whatever its version.
    """
    if platform == "windows":
        return numbers(torch.version) < (2, 16)
    return numbers(torch.version) < (1, 13) or (numbers(torch.version) < (2, 2) and "+" in packages.get("torch", ""))


def read_cudnn(text: str, torch: TorchBuild, packages: dict[str, str], platform: Platform | None) -> Cudnn | None:
    """The cuDNN that the text shows.

    collect_env's "cuDNN version" is the system's copy, not torch's. Only torch gives a bare number, like 8700.
    """
    if torch.backend not in ("cuda", None):
        return None
    number = first(
        text, r"(?i:cudnn[ ._]version)(?:\(\)\)?)?[:=\n] ?(\d{4,6})$", r"^Torch backend: .{1,30} cuDNN (\d{4,6})$"
    )
    in_config = _from_config(first(text, r"^CuDNN (\d{1,2}\.\d(?:\.\d{1,2})?)"))
    compiled = first(text, r"\bCUDNN_VERSION=(\d{1,2}\.\d{1,2}\.\d{1,2}),")
    compiled = _from_config(first(text, r"^Built with CuDNN (\d{1,2}\.\d(?:\.\d{1,2})?)")) or compiled
    conda_build = _conda_build(text, torch.version)
    listed = None
    is_bundled = bool(torch.version) and _bundles_cudnn(torch, packages, platform)
    if conda_build and not conda_build.startswith("pypi"):
        listed = first(conda_build, r"cudnn(\d{1,2}\.\d{1,2}(?:\.\d{1,2})?)") or packages.get("cudnn")
        is_bundled = "cudnn" in conda_build
    elif torch.cuda and not is_bundled:
        listed = packages.get(f"nvidia-cudnn-cu{numbers(torch.cuda)[0]}")
    version = cudnn.decode(int(number)) if number else in_config
    if listed and not version:
        version = cudnn.short(listed)
    if not (version or compiled):
        return None
    return Cudnn(version, "bundled" if is_bundled else None, listed=listed, compiled=compiled)
