"""What torch's own files say about the build and its cuDNN."""

import ast
import re
from pathlib import Path

from torchkeeper.knowledge import cudnn, libraries, releases
from torchkeeper.knowledge.tables import numbers, variant_of
from torchkeeper.model import Backend, Cudnn, Platform, TorchBuild
from torchkeeper.observe.packages import binaries
from torchkeeper.observe.packages.distributions import Distribution
from torchkeeper.system import files


def constants(source: str) -> dict[str, str]:
    """The strings that a module assigns at its top level."""
    try:
        statements = ast.parse(source).body
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return {}
    found = {}
    for statement in statements:
        if isinstance(statement, ast.Assign | ast.AnnAssign):
            target = statement.targets[0] if isinstance(statement, ast.Assign) else statement.target
            value = statement.value.value if isinstance(statement.value, ast.Constant) else None
            if isinstance(target, ast.Name) and isinstance(value, str):
                found[target.id] = value
    return found


def stated_version(site: Path) -> str | None:
    return constants(files.read_text(site / "torch" / "version.py")).get("__version__")


def _archs(site: Path, backend: Backend, packages: dict[str, Distribution]) -> tuple[str, ...] | None:
    if backend not in ("cuda", "rocm"):
        return None
    # AMD's per-chip wheels hold the code; the list in torch itself names every chip there is a wheel for.
    if chips := re.findall(r"amd-torch-device-(gfx[0-9a-f]{3,4})\b", " ".join(packages)):
        return tuple(chips)
    folder = site / "torch" / "lib"
    return binaries.arch_list(folder / "libtorch_python.so") or binaries.arch_list(folder / "torch_python.dll")


def _nhwc_default(site: Path) -> bool | None:
    header = files.read_utf8(site / "torch/include/ATen/native/ConvUtils.h")
    found = re.search(r'check_env\("PYTORCH_MIOPEN_SUGGEST_NHWC"\)\s*(?:\.value_or\((\w+))?', header)
    return None if found is None else found[1] not in (None, "false")


def _backend(stated: dict[str, str]) -> Backend:
    if stated.get("hip"):
        return "rocm"
    if stated.get("cuda"):
        return "cuda"
    if "xpu" in stated or variant_of(stated["__version__"]).startswith("xpu"):
        return "xpu"
    return "cpu"


def read_build(site: Path, packages: dict[str, Distribution]) -> TorchBuild | None:
    stated = constants(files.read_text(site / "torch" / "version.py"))
    if "__version__" not in stated:
        return TorchBuild(packages["torch"].version, None) if "torch" in packages else None
    backend = _backend(stated)
    archs = _archs(site, backend, packages)
    nhwc_default = _nhwc_default(site) if backend == "rocm" else None
    return TorchBuild(stated["__version__"], backend, stated.get("cuda"), stated.get("hip"), archs, nhwc_default)


def library_folders(site: Path) -> list[Path]:
    vendor = [Path(entry.path) for entry in files.entries(site / "nvidia") if entry.is_dir()]
    below = ("lib", "bin", "bin/x86_64")
    return [site / "torch" / "lib", *(folder / name for folder in sorted(vendor) for name in below)]


def cudnn_names(folder: Path) -> tuple[str, ...]:
    return tuple(sorted(entry.name for entry in files.entries(folder) if libraries.family(entry.name) == "cuDNN"))


def _compiled_against(torch: TorchBuild, distribution: Distribution | None, platform: Platform) -> str | None:
    """The cuDNN that torch was built against.

    Windows builds may bundle another cuDNN than the pin, which is for Linux.
    """
    if platform == "windows":
        return None
    requirements = distribution.requirements if distribution else ()
    for requirement in requirements:
        pins = [item.version for item in requirement.specifier if item.operator == "=="]
        if requirement.name.replace("_", "-").startswith("nvidia-cudnn") and pins:
            return cudnn.short(pins[0])
    is_release = "dev" not in torch.version and numbers(torch.version) < (2,)
    return releases.shipped_cudnn(torch.version, variant_of(torch.version)) if is_release else None


def _version_in_header(folder: Path) -> str | None:
    header = files.read_utf8(folder.parent / "include" / "cudnn_version.h")
    return ".".join(re.findall(r"#define CUDNN_(?:MAJOR|MINOR|PATCHLEVEL) +(\d+)", header)) or None


def read_cudnn(
    site: Path, prefix: Path, torch: TorchBuild, packages: dict[str, Distribution], platform: Platform
) -> Cudnn | None:
    if torch.backend != "cuda":
        return None
    compiled = _compiled_against(torch, packages.get("torch"), platform)
    wheel = site / "nvidia/cudnn" / ("bin" if platform == "windows" else "lib")
    bundled = site / "torch" / "lib"
    conda = prefix / ("Library/bin" if platform == "windows" else "lib")
    # The order in which torch itself looks. On Linux a build that pins no wheel never looks in the wheel's folder.
    requirements = packages["torch"].requirements if "torch" in packages else ()
    pins_wheel = any("cudnn" in requirement.name for requirement in requirements)
    wheel_first = numbers(torch.version) >= (2, 16) if platform == "windows" else pins_wheel
    if not wheel_first and not cudnn_names(bundled) and numbers(torch.version) < (1, 13) and not cudnn_names(conda):
        return Cudnn(compiled, "static", compiled=compiled)
    order = [wheel, bundled, conda] if wheel_first else [bundled, wheel, conda]
    folder = next((place for place in order if cudnn_names(place)), None)
    if folder is None and wheel_first:
        return Cudnn(None, "wheel", wheel, compiled=compiled)
    if folder is None:
        return Cudnn(None, None, None, compiled=compiled)
    names = cudnn_names(folder)
    cuda_major = (torch.cuda or "").partition(".")[0]
    package = packages.get(f"nvidia-cudnn-cu{cuda_major}")
    listed = package.version if package and folder == wheel else None
    version = binaries.cudnn_version(folder, names)
    if version is None and package and listed:
        sizes = {name: package.record.get(f"nvidia/cudnn/{folder.name}/{name}") for name in names}
        as_installed = all(size == (files.signature(folder / name) or (None,))[0] for name, size in sizes.items())
        version = cudnn.short(listed) if as_installed else None
    elif version is None:
        version = _version_in_header(folder)
    if folder == conda:
        return Cudnn(version, "conda", folder, listed, compiled, names)
    return Cudnn(version, "wheel" if folder == wheel else "bundled", folder, listed, compiled, names)
