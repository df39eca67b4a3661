"""Small but real shared libraries: a C compiler makes Linux's, and Windows' are put together here."""

import shutil
import struct
import subprocess
import sys
import tempfile
from functools import cache
from pathlib import Path

import pytest

_STUB = """
#include <dlfcn.h>
int cudnnGetVersion(void) { return *(int *)dlsym(dlopen("%s", RTLD_NOW), "decimal_version"); }
"""


@cache
def compile_library(source, soname):
    if sys.platform == "win32" or shutil.which("gcc") is None:
        pytest.skip("needs gcc on Linux")
    with tempfile.TemporaryDirectory() as folder:
        output = Path(folder, soname)
        linking = f"-Wl,-soname,{soname},--enable-new-dtags,-rpath,$ORIGIN"
        command = ["gcc", "-shared", "-fPIC", "-x", "c", "-", "-o", output, linking, "-ldl"]
        subprocess.run(command, input=source, text=True, check=True)
        return output.read_bytes()


def _image(section, exports=b""):
    """A DLL with no code, and one section at address 4096."""
    optional = struct.pack(
        "<H22xQII6H4xII4xHH4Q4xI", 0x20B, 0x180000000, 4096, 512, 6, 0, 0, 0, 6, 0, 8192, 512, 3, 0x160, *[4096] * 4, 16
    )
    headers = (
        b"MZ".ljust(60, b"\0") + struct.pack("<I", 64) + b"PE\0\0" + struct.pack("<HH12xHH", 0x8664, 1, 240, 0x2022)
    )
    headers += (optional + exports).ljust(240, b"\0") + struct.pack(
        "<8s4I12xI", b".rdata", 512, 4096, 512, 512, 0x40000040
    )
    return headers.ljust(512, b"\0") + section.ljust(512, b"\0")


def dll(version=(1, 0, 0)):
    major, minor, patch = version
    return _image(b"\xbd\x04\xef\xfe" + struct.pack("<I4H", 0x10000, minor, major, 0, patch))


def bcryptprimitives():
    """uv.exe needs its one function, which Wine 8 has only under an older name. This forwards to that."""
    names = b"bcryptprimitives.dll\0ProcessPrng\0advapi32.SystemFunction036\0"
    library, function, target = (4096 + 50 + names.index(part) for part in (b"bcrypt", b"Process", b"advapi"))
    section = struct.pack("<12x7IIIH", library, 1, 1, 1, 4096 + 40, 4096 + 44, 4096 + 48, target, function, 0) + names
    return _image(section, struct.pack("<II", 4096, len(section)))


def cudnn_files(version, windows=sys.platform == "win32"):
    """Like the real set: a stub that loads the rest by name, and a part that only some versions have."""
    major, minor, patch = map(int, version.split(".")[:3])
    core = "graph" if major >= 9 else "ops_infer"
    advanced = "adv" if minor > 5 else "adv_infer"
    parts = [core, "engines_tensor_ir" if (major, minor) >= (9, 24) else advanced]
    if windows:
        return {f"cudnn{part}64_{major}.dll": dll((major, minor, patch)) for part in ("", *(f"_{p}" for p in parts))}
    number = major * (10000 if major >= 9 else 1000) + minor * 100 + patch
    packed = f"0x{major:02x}{minor:02x}{patch:02x}"  # NVIDIA's 9.14.0 holds 0x090e00, and its 8.5.0 0x080500
    sources = {
        f"libcudnn_{part}.so.{major}": f"const int cudnn_{part}_version = {packed}, decimal_version = {number};"
        for part in parts
    }
    sources[f"libcudnn.so.{major}"] = _STUB % f"libcudnn_{core}.so.{major}"
    return {name: compile_library(source, name) for name, source in sources.items()}
