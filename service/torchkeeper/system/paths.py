"""Where torchkeeper keeps its own files. TORCHKEEPER_HOME moves them all."""

import os
import sys
import tempfile
from pathlib import Path

import platformdirs

from torchkeeper.errors import BadInput

OWN_PREFIX = "torchkeeper-"  # TORCHKEEPER_HOME may hold other things too, and only our own are ever deleted
WINDOWS = sys.platform == "win32"


def home_location() -> Path:
    chosen = os.environ.get("TORCHKEEPER_HOME")
    return Path(os.path.abspath(chosen)) if chosen else platformdirs.user_data_path("torchkeeper", appauthor=False)


def home() -> Path:
    """The folder, created if need be and closed to other users."""
    folder = home_location()
    try:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        if not WINDOWS and folder.stat().st_mode & 0o077:
            folder.chmod(0o700)
    except OSError as error:
        raise BadInput(f"Cannot keep torchkeeper's files in {folder}: {error.strerror}.") from error
    return folder


def subfolder(name: str) -> Path:
    folder = home() / name
    folder.mkdir(exist_ok=True)
    return folder


def new_scratch() -> Path:
    return Path(tempfile.mkdtemp(prefix=OWN_PREFIX, dir=subfolder("scratch")))


def bytecode_folder(environment_id: str) -> Path:
    return subfolder("scratch") / f"{OWN_PREFIX}bytecode-{environment_id}"


def settings_file() -> Path:
    return home() / "settings.toml"


def log_folder() -> Path:
    return subfolder("logs")


def own_python(windowless: bool = False) -> str:
    """The interpreter that runs torchkeeper. On Windows pythonw has no console and python has output."""
    if not WINDOWS:
        return sys.executable
    sibling = Path(sys.executable).with_name("pythonw.exe" if windowless else "python.exe")
    return str(sibling) if sibling.exists() else sys.executable
