"""Unpacks wheels into the staging folder, as pip would install them."""

import json
import os
import re
import zipfile
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

import installer
from installer.destinations import SchemeDictionaryDestination
from installer.exceptions import InstallerError
from installer.sources import WheelFile
from packaging.requirements import Requirement

from torchkeeper.errors import Refused
from torchkeeper.model import digest
from torchkeeper.observe.environments import layout
from torchkeeper.observe.packages.distributions import parse_requirements
from torchkeeper.observe.packages.torch_files import constants
from torchkeeper.repair.transaction import moves
from torchkeeper.repair.transaction.executor import Transaction
from torchkeeper.system import files, writing

INSTALLER = "torchkeeper"
# zipfile raises RuntimeError for a password or a compression that it lacks.
_UNREADABLE = (
    zipfile.BadZipFile,
    zlib.error,
    InstallerError,
    EOFError,
    LookupError,
    ValueError,
    RuntimeError,
    AssertionError,
)


def refuse_escapes(archive: Path, names: Iterable[str]) -> None:
    for name in names:
        if name.startswith(("/", "\\")) or ":" in name or ".." in re.split(r"[\\/]", name):
            raise Refused(f"{archive.name} is not safe to unpack: {name!r} points outside its folder.")


@contextmanager
def opened(archive: Path) -> Iterator[zipfile.ZipFile]:
    try:
        with zipfile.ZipFile(archive) as content:
            refuse_escapes(archive, content.namelist())
            yield content
    except _UNREADABLE as error:
        raise Refused(f"{archive.name} is damaged, or is not what its name says: {error}") from error


def requirements(wheel: Path) -> tuple[Requirement, ...]:
    with opened(wheel) as content:
        return parse_requirements(WheelFile(content).read_dist_info("METADATA").replace("\r\n", "\n"))


def _folder_for_trials(wheel: Path, transaction: Transaction) -> Path:
    return transaction.scratch / f"tried-{digest(wheel.name)}"


def for_trial(wheel: Path, transaction: Transaction) -> Path:
    """A site-packages with this wheel alone. However many trials use it, it is unpacked once."""
    folder = _folder_for_trials(wheel, transaction)
    if not folder.exists():
        _unpack_into(folder, wheel, transaction)
    return folder / moves.relative(transaction.environment, transaction.environment.site_packages)


def unpack(wheel: Path, transaction: Transaction) -> None:
    tried, staging = _folder_for_trials(wheel, transaction), transaction.staging_for("env")
    if not tried.exists():
        _unpack_into(staging, wheel, transaction)
    for path, _ in list(files.walk_files(tried)):
        (staging / path).parent.mkdir(parents=True, exist_ok=True)
        writing.rename(tried / path, staging / path)


def _unpack_into(staging: Path, wheel: Path, transaction: Transaction) -> None:
    environment = transaction.environment
    site = staging / moves.relative(environment, environment.site_packages)
    scripts = staging / moves.relative(environment, layout.scripts_folder(environment))
    headers = staging / "include" / "site" / wheel.name.partition("-")[0]
    scheme = {
        "purelib": site,
        "platlib": site,
        "scripts": scripts,
        "data": staging,
        "headers": headers,
    }
    destination = SchemeDictionaryDestination(
        {name: str(folder) for name, folder in scheme.items()},
        str(environment.python),
        "win-amd64" if layout.platform_of(environment) == "windows" else "posix",
        overwrite_existing=True,  # NVIDIA's wheels all carry nvidia/__init__.py
    )
    with opened(wheel) as content:
        transaction.need_space(sum(member.file_size for member in content.infolist()))
        source = WheelFile(content)
        installer.install(source, destination, {"INSTALLER": f"{INSTALLER}\n".encode()})
        record = site / source.dist_info_dir / "RECORD"
    # On Windows the library notes scripts by their full path, which here is the staging folder's.
    staged, up = (
        staging.as_posix() + "/",
        Path(os.path.relpath(staging, site)).as_posix(),
    )
    record.write_bytes(record.read_bytes().replace(b"\\", b"/").replace(os.fsencode(staged), f"{up}/".encode()))


def stated_version(wheel: Path, package: str) -> str | None:
    """The version inside, which names the variant even where the wheel's own name does not."""
    with opened(wheel) as content:
        names = set(content.namelist())
        if (name := f"{package}/cpp_lib.json") in names:  # xformers names the torch that it was built with
            return str(json.loads(content.read(name)).get("version", {}).get("torch", ""))
        source = content.read(name) if (name := f"{package}/version.py") in names else b""
    return constants(source.decode("utf-8", "replace")).get("__version__")
