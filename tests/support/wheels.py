"""Builds small wheels. Each function takes the folder to write to, and returns the wheel's path."""

import base64
import ctypes
import hashlib
import json
import sys
import zipfile
from pathlib import Path

from tests.support.libraries import cudnn_files

WINDOWS = sys.platform == "win32"
WINE = WINDOWS and hasattr(ctypes.windll.ntdll, "wine_get_version")
ARCHS = {"cu117": "sm_37 sm_50 sm_60 sm_70 sm_75 sm_80 sm_86", "rocm": "gfx1030 gfx1100 gfx1101"}


def wheel(folder, name, version, files=None, requires=(), scripts=None, tag="py3-none-any"):
    stem = f"{name.replace('-', '_')}-{version}"
    metadata = f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n"
    content = dict(files if files is not None else {f"{name.replace('-', '_')}/__init__.py": f"# {version}\n"})
    content[f"{stem}.dist-info/METADATA"] = metadata + "".join(f"Requires-Dist: {item}\n" for item in requires)
    content[f"{stem}.dist-info/WHEEL"] = f"Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: {tag}\n"
    if scripts:
        content[f"{stem}.dist-info/entry_points.txt"] = f"[console_scripts]\n{scripts}\n"
    path, record = Path(folder, f"{stem}-{tag}.whl"), ""
    path.parent.mkdir(parents=True, exist_ok=True)
    with zipfile.ZipFile(path, "w") as archive:
        for member, data in content.items():
            raw = data.encode() if isinstance(data, str) else data
            checksum = base64.urlsafe_b64encode(hashlib.sha256(raw).digest()).decode().rstrip("=")
            record += f"{member},sha256={checksum},{len(raw)}\n"
            archive.writestr(member, raw)
        archive.writestr(f"{stem}.dist-info/RECORD", f"{record}{stem}.dist-info/RECORD,,\n")
    return path


def cudnn(folder, version, cuda=11):
    place = "nvidia/cudnn/bin" if WINDOWS else "nvidia/cudnn/lib"
    files = {f"{place}/{name}": data for name, data in cudnn_files(version).items()}
    return wheel(folder, f"nvidia-cudnn-cu{cuda}", version, {"nvidia/__init__.py": "", **files})


def torch(
    folder, version="2.13.0+cpu", cudnn_version=None, bundled=WINDOWS, requires=(), script=True, files=None, **knobs
):
    """A stand-in torch (see standin_torch.py for the knobs). A CUDA build needs `cudnn_version`: it carries that
    cuDNN if `bundled`, as on Windows, and otherwise requires its wheel."""
    variant = version.partition("+")[2]
    cuda = f"{variant[2:4]}.{variant[4:]}" if variant.startswith("cu") else None
    hip = variant[4:] if variant.startswith("rocm") else None
    files = {
        "torch/__init__.py": Path(__file__).with_name("standin_torch.py").read_bytes(),
        "torch/version.py": f"__version__ = {version!r}\ncuda = {cuda!r}\nhip = {hip!r}\n",
        "torch/nested/module.py": "VALUE = 1\n",
        "torch/lib/__init__.py": "",
        **(files or {}),
    }
    if cuda or hip:
        knobs.setdefault("archs", ARCHS["rocm"] if hip else ARCHS.get(variant, "sm_75 sm_80 sm_86 sm_90 sm_100 sm_120"))
    if cuda:
        knobs.setdefault("compiled", [int(part) for part in cudnn_version.split(".")[:3]])
        if bundled:
            files |= {f"torch/lib/{name}": data for name, data in cudnn_files(cudnn_version).items()}
        else:
            requires = (*requires, f"nvidia-cudnn-cu{variant[2:4]}=={cudnn_version}")
    files["torch/knobs.json"] = json.dumps(knobs)
    return wheel(folder, "torch", version, files, requires, scripts="torchrun = torch:_nothing" if script else None)


def old_cuda_torch(folder):
    """The wheels of the RTX 4090 case: torch 1.13.1 with cuDNN 8.5."""
    built = [torch(folder, "1.13.1+cu117", "8.5.0.96")]
    return built if WINDOWS else [*built, cudnn(folder, "8.5.0.96")]


def torchvision(folder, version, torch_version, works=True):
    body = "def nms(*arguments): pass" if works else "raise RuntimeError('operator torchvision::nms does not exist')"
    files = {"torchvision/__init__.py": "", "torchvision/ops.py": body}
    return wheel(folder, "torchvision", version, files, [f"torch=={torch_version}"])
