"""The real torch of the test environment as its own next release, with a fault planted in it or none."""

import base64
import hashlib
import importlib.metadata
import zipfile
from pathlib import Path

_SLOW = """
def _thrice(function):
    return lambda *given, **named: [function(*given, **named) for _ in (1, 2, 3)][-1]
nn.functional.conv2d = _thrice(nn.functional.conv2d)
"""
FAULTS = {None: "", "slow": _SLOW, "app-breaking": "\ndel nn.RMSNorm\n"}


def torch(folder, fault=None):
    """Returns the wheel and its version."""
    real = importlib.metadata.distribution("torch")
    major, minor, patch = real.version.partition("+")[0].split(".")
    old, new = f"{major}.{minor}.{patch}", f"{major}.{minor}.{int(patch) + 1}"
    version = real.version.replace(old, new)
    info, record = f"torch-{version}.dist-info", ""
    tag = next(line[5:] for line in real.read_text("WHEEL").splitlines() if line.startswith("Tag: "))
    Path(folder).mkdir(exist_ok=True)
    with zipfile.ZipFile(path := Path(folder, f"torch-{version}-{tag}.whl"), "w") as archive:
        for file in real.files:
            if not file.hash or {"..", "include"} & set(file.parts) or file.name in ("INSTALLER", "REQUESTED"):
                continue
            name, data = str(file).replace(f"torch-{real.version}.dist-info", info), file.locate().read_bytes()
            if name in ("torch/version.py", f"{info}/METADATA"):
                data = data.replace(old.encode(), new.encode(), 1)
            if name == "torch/__init__.py":
                data += FAULTS[fault].encode()
            archive.writestr(name, data)
            digest = base64.urlsafe_b64encode(hashlib.sha256(data).digest()).decode().rstrip("=")
            record += f"{name},sha256={digest},{len(data)}\n"
        archive.writestr(f"{info}/RECORD", f"{record}{info}/RECORD,,\n")
    return path, version


def app_beside(venv):
    """The least that counts as ComfyUI. It needs what the app-breaking release lacks."""
    for name, code in (("main.py", "import comfy.ops"), ("comfy/ops.py", "from torch.nn import RMSNorm")):
        (venv.prefix.parent / name).parent.mkdir(exist_ok=True)
        (venv.prefix.parent / name).write_text(code)
    return venv
