"""Writing in torchkeeper's own data folder. Any other place is refused."""

import time
from pathlib import Path

from torchkeeper.system import files, paths, writing


def _own(path: Path) -> Path:
    if not Path(files.ordinary(path)).is_relative_to(paths.home_location()):
        raise ValueError(f"{path} is outside torchkeeper's data folder")
    return path


def write_atomically(path: Path, text: str) -> None:
    writing.write_atomically(_own(path), text)


def rename(source: Path, target: Path) -> None:
    writing.rename(_own(source), _own(target))


def remove_tree(folder: Path) -> None:
    writing.remove_tree(_own(folder))


def name_aside(path: Path) -> Path:
    return path.with_name(f"{path.name}.corrupt-{time.time_ns()}")


def set_aside(path: Path) -> Path:
    """Keeps an unreadable file under another name."""
    kept = name_aside(path)
    rename(path, kept)
    return kept
