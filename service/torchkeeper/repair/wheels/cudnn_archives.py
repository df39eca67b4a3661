"""Takes the cuDNN libraries out of a wheel, one of NVIDIA's archives, or an unpacked folder."""

import lzma
import os
import posixpath
import re
import shutil
import tarfile
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

from torchkeeper.errors import Refused
from torchkeeper.knowledge import libraries
from torchkeeper.model import Platform
from torchkeeper.repair.transaction.executor import Transaction
from torchkeeper.repair.wheels import unpacking
from torchkeeper.system import files


def described_by_name(path: Path) -> tuple[str | None, int | None]:
    """The version and the CUDA major version, as far as the file's name tells them."""
    version = re.search(r"[-_v](\d{1,2}\.\d+\.\d+(?:\.\d+)?)", path.name)
    cuda = re.search(r"[-_]cu(?:da)?(\d\d)", path.name)
    return version[1] if version else None, int(cuda[1]) if cuda else None


@contextmanager
def _members(source: Path) -> Iterator[Iterator[tuple[str, int, IO[bytes]]]]:
    """Each file's name, size and content. Regular files only: NVIDIA's links just give one file three names."""

    def of_folder() -> Iterator[tuple[str, int, IO[bytes]]]:
        for folder in (source, *(source / name for name in ("lib", "lib64", "bin", "bin/x64"))):
            for entry in files.entries(folder):
                if libraries.family(entry.name) and entry.is_file():
                    with open(entry.path, "rb") as stream:
                        yield entry.name, entry.stat().st_size, stream

    def of_tar(archive: tarfile.TarFile) -> Iterator[tuple[str, int, IO[bytes]]]:
        for member in archive:
            unpacking.refuse_escapes(source, [member.name])
            if member.isfile() and (stream := archive.extractfile(member)):
                yield member.name, member.size, stream

    if source.is_dir():
        yield of_folder()
    elif zipfile.is_zipfile(source) or source.suffix in (".whl", ".zip"):
        with unpacking.opened(source) as content:
            yield ((item.filename, item.file_size, content.open(item)) for item in content.infolist())
    else:
        try:
            with tarfile.open(source) as archive:
                yield of_tar(archive)
        except (tarfile.TarError, lzma.LZMAError, zlib.error, EOFError) as error:
            raise Refused(f"{source.name} is damaged, or is not a wheel or an archive of cuDNN.") from error


def extract_libraries(source: Path, target: Path, platform: Platform, transaction: Transaction) -> None:
    """Copies the cuDNN libraries to `target`.

    Each is written under its bare name, so no path in an archive decides where a file goes.
    """
    target.mkdir(parents=True, exist_ok=True)
    ending = r"\.dll$" if platform == "windows" else r"\.so\.\d+$"
    with _members(source) as members:
        for path, size, stream in members:
            name = libraries.soname(posixpath.basename(path))
            if libraries.family(name) == "cuDNN" and re.search(ending, name) and not (target / name).exists():
                transaction.need_space(size)
                with (target / name).open("xb") as output:
                    shutil.copyfileobj(stream, output, 2**20)
                os.chmod(target / name, 0o755)
