"""The GPU libraries whose origin matters, by file name."""

import re

_FAMILIES = {
    "cuDNN": re.compile(r"(lib)?cudnn[\w.]*\.(so[\d.]*|dll)", re.I),
    "cuBLAS": re.compile(r"(lib)?cublas(Lt)?(64_\d+)?\.(so[\d.]*|dll)", re.I),
    "nvJitLink": re.compile(r"(lib)?nvJitLink[\w.]*\.(so[\d.]*|dll)", re.I),
}


def family(file_name: str) -> str | None:
    return next((name for name, pattern in _FAMILIES.items() if pattern.fullmatch(file_name)), None)


def soname(file_name: str) -> str:
    """libcudnn_ops.so.9 for libcudnn_ops.so.9.14.0: the name that the loader asks for."""
    return re.sub(r"(\.so\.\d+)[\d.]*$", r"\1", file_name)
