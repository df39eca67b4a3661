"""Where the guard's files lie, and how to tell that one is as torchkeeper wrote it."""

import os
import zlib
from pathlib import Path

from torchkeeper.knowledge.own_startup_files import GUARD_NAME
from torchkeeper.model import Environment
from torchkeeper.system import files, paths

PACKAGE = "_torchkeeper_guard"


def places(environment: Environment) -> tuple[Path, Path]:
    return environment.site_packages / GUARD_NAME, environment.site_packages / PACKAGE


def is_on(environment: Environment) -> bool:
    return os.path.isfile(environment.site_packages / GUARD_NAME)


def notes_folder() -> Path:
    """For the guard's and the service's notes of installs. In the environment they would be a change to it."""
    return paths.home_location() / "installs"


def with_checksum(text: str) -> str:
    return f"# Written by torchkeeper, checksum {zlib.crc32(text.encode()):08x}\n{text}"


def has_valid_checksum(file: Path) -> bool:
    """Whether the checksum on its first line fits the rest."""
    text = files.read_utf8(file)
    return text == with_checksum(text.partition("\n")[2])
