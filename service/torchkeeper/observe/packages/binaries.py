"""Reads what is needed from shared libraries without loading them."""

import mmap
import re
import struct
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from torchkeeper.knowledge.tables import dotted

_DYNAMIC_SYMBOLS = 11


def is_library(name: str) -> bool:
    return name.endswith((".so", ".dll", ".pyd")) or re.search(r"\.so\.[\d.]+$", name) is not None


@contextmanager
def _mapped(path: Path) -> Iterator[mmap.mmap]:
    with path.open("rb") as stream, mmap.mmap(stream.fileno(), 0, access=mmap.ACCESS_READ) as content:
        yield content


def arch_list(path: Path) -> tuple[str, ...] | None:
    """The GPU targets that torch was built for, which torch_python holds as one C string."""
    entry = rb"(?:(?:sm|compute)_\d{2,3}[af]?|gfx[0-9a-f]{3,4}(?:-generic)?)"
    try:
        with _mapped(path) as content:
            for needle in (b"\0sm_", b"\0gfx"):
                start = content.find(needle)
                while start >= 0:
                    if found := re.match(rb"\0(%b(?: %b)+) ?\0" % (entry, entry), content[start : start + 1000]):
                        return tuple(found[1].decode().split())
                    start = content.find(needle, start + 1)
    except (OSError, ValueError):
        pass
    return None


def is_cut_short(path: Path) -> bool:
    """Whether a library is shorter than its own header says. One that was swapped by hand is not."""
    try:
        with _mapped(path) as content:
            if content[:4] == b"\x7fELF":
                offset, entry_size, count = struct.unpack_from("<Q10xHH", content, 0x28)
                return bool(len(content) < offset + entry_size * count)
            if content[:2] != b"MZ":
                return True
            header = struct.unpack_from("<I", content, 0x3C)[0]
            count, optional_size = struct.unpack_from("<H12xH", content, header + 6)
            table = header + 24 + optional_size
            ends = (sum(struct.unpack_from("<II", content, table + 40 * index + 16)) for index in range(count))
            return bool(len(content) < max(ends, default=0))
    except (ValueError, struct.error):
        return True
    except OSError:
        return False


def _exported_number(content: mmap.mmap, name: bytes) -> int | None:
    """The value of a 32-bit variable in an ELF library. pyelftools would add 3 MB to the idle service."""
    table, entry_size, count = struct.unpack_from("<Q10xHH", content, 0x28)
    # Each section's type, address, offset, size, and the section that holds its names.
    sections = [struct.unpack_from("<4xI8xQQQI", content, table + entry_size * index) for index in range(count)]
    for kind, _, start, size, link in sections:
        if kind != _DYNAMIC_SYMBOLS:
            continue
        for name_at, home, address in struct.iter_unpack("<I2xHQ8x", content[start : start + size]):
            text = sections[link][2] + name_at
            if home and content[text : text + len(name) + 1] == name + b"\0":
                return int(struct.unpack_from("<I", content, address - sections[home][1] + sections[home][2])[0])
    return None


def _version_in_elf(path: Path) -> str | None:
    part = path.name.partition(".")[0].removeprefix("libcudnn_")
    try:
        with _mapped(path) as content:
            number = _exported_number(content, f"cudnn_{part}_version".encode())
    except (OSError, ValueError, IndexError, OverflowError, struct.error):
        return None
    # A byte each for major, minor and patch, unlike the decimal number that cudnnGetVersion gives.
    return dotted(tuple(number.to_bytes(3, "big"))) if number and 7 <= number >> 16 < 20 else None


def _version_in_dll(path: Path) -> str | None:
    try:
        with _mapped(path) as content:
            start = content.rfind(b"\xbd\x04\xef\xfe")  # VS_FIXEDFILEINFO
            minor, major, _, patch = struct.unpack_from("<4H", content, start + 8)
    except (OSError, ValueError, struct.error):
        return None
    # Early 8.x files carry a driver-style number instead.
    return dotted((major, minor, patch)) if start >= 0 and path.stem.endswith(f"_{major}") else None


def cudnn_version(folder: Path, names: tuple[str, ...]) -> str | None:
    """The version that the libraries themselves state. Loading 8.x to ask it can abort the process."""
    for name in names:
        if re.fullmatch(r"cudnn64_\d+\.dll", name):
            return _version_in_dll(folder / name)
        if re.match(r"libcudnn_(graph|ops_infer)\.so\.", name):
            return _version_in_elf(folder / name)
    return None
