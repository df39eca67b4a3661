"""Finds the environments that have torch. It only lists folders and reads small files."""

import os
import time
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from torchkeeper.model import Environment
from torchkeeper.observe.environments import activity, comfy_desktop, locate
from torchkeeper.system import files, processes, volumes

MAX_DEPTH = 6
_DRIVE_DEPTH = 5
_MAX_ENTRIES = 500  # a folder with more is data, not a place to unpack an app
_SKIPPED = frozenset(
    """models checkpoints loras lora embeddings controlnet output outputs input inputs datasets dataset custom_nodes
    extensions repositories node_modules site-packages __pycache__ pkgs cache appdata windows programdata steamapps
    users snap proc sys $recycle.bin lost+found""".split()  # noqa: SIM905
) | {"system volume information", "program files", "program files (x86)"}
# Hidden places that hold environments, with the depth to search them to.
_KNOWN_PLACES = {
    ".conda/envs": 1,
    ".pyenv/versions": 3,
    ".pyenv/pyenv-win/versions": 1,
    ".virtualenvs": 1,
    ".venvs": 1,
    ".local/share/mamba/envs": 1,
    ".local/share/virtualenvs": 1,
    ".local/share/uv/tools": 1,
    ".local/share/krita/ai_diffusion": 2,
    ".cache/pypoetry/virtualenvs": 1,
    "AppData/Roaming/krita/ai_diffusion": 2,
    "AppData/Roaming/StabilityMatrix": 3,
    "AppData/Roaming/uv/tools": 1,
    "AppData/Local/Comfy-Desktop": 4,
    "AppData/Local/Programs/Python": 1,
    ".config/StabilityMatrix": 3,
}
_PREFIX_SIGNS = {"pyvenv.cfg", "conda-meta", "python.exe", "bin"}


@dataclass(frozen=True)
class Scan:
    environments: tuple[Environment, ...]
    complete: bool  # False if time ran out


def _strings_under(data: object, keys: Sequence[str]) -> Iterator[str]:
    if isinstance(data, dict):
        yield from (value for key, value in data.items() if key in keys and isinstance(value, str))
        data = list(data.values())
    if isinstance(data, list):
        for item in data:
            yield from _strings_under(item, keys)


def _named_by_launchers(home: Path) -> Iterator[Path]:
    """The folders that launchers name in their settings, which may be anywhere."""
    roaming = Path(os.environ.get("APPDATA") or home / "AppData" / "Roaming")
    settings = [*comfy_desktop.record_files(), home / ".pinokio/config.json"]
    for folder in (roaming, home / ".config"):
        names = ("ComfyUI/config.json", "StabilityMatrix/library.json", "Pinokio/config.json")
        settings += [folder / name for name in names]
    for path in settings:
        keys = ("basePath", "installPath", "adoptedBaseDir", "path", "LibraryPath", "home")
        yield from map(Path, _strings_under(files.read_json(path), keys))
    yield from map(Path, files.read_text(home / ".conda" / "environments.txt").splitlines())
    yield from (Path(os.environ[name]) for name in ("PINOKIO_HOME", "WORKON_HOME") if name in os.environ)


def _walk(roots: Iterable[tuple[Path, int]], deadline: float) -> tuple[list[Environment], bool]:
    remote = volumes.remote_mounts()

    def is_local(path: Path) -> bool:
        return not str(path).startswith("\\\\") and not any(str(place) in remote for place in (path, *path.parents))

    queue = deque((str(root), depth) for root, depth in roots if root.is_absolute() and is_local(root))
    searched: dict[str, int] = {}
    found = []
    while queue and time.monotonic() < deadline:  # breadth first, so the likely places come before time runs out
        folder, depth = queue.popleft()
        if searched.get(folder, -1) >= depth or folder in remote:
            continue
        searched[folder] = depth
        below, is_prefix = _look_at(folder)
        if is_prefix and (environment := locate.at_prefix(Path(folder))):
            found.append(environment)
            queue.append((os.path.join(folder, "envs"), 1))
        elif depth:
            queue.extend((path, depth - 1) for path in below)
    return found, not queue


def _look_at(folder: str) -> tuple[list[str], bool]:
    """The subfolders that are worth searching, and whether the folder may itself be an environment."""
    below = []
    is_prefix = False
    try:
        with os.scandir(folder) as listing:
            for count, entry in enumerate(listing):
                name = entry.name
                if name in _PREFIX_SIGNS:
                    is_prefix = True
                if entry.is_dir(follow_symlinks=False):
                    if name.lower() not in _SKIPPED and (name[0] != "." or name in (".venv", ".env")):
                        below.append(entry.path)
                elif count - len(below) > _MAX_ENTRIES:
                    break
    except (OSError, ValueError):
        pass
    return below, is_prefix


def of_running(running: Sequence[processes.Process]) -> list[Environment]:
    others = (process for process in running if not activity.is_ours(process))
    interpreters = {path for path in map(activity.interpreter_of, others) if path and "python" in path.name.lower()}
    return [found for found in map(locate.of_interpreter, interpreters) if found]


def _usual_places() -> list[tuple[Path, int]]:
    """Each with the depth to search it to."""
    home = Path.home()
    return [
        *((path, 4) for path in _named_by_launchers(home)),
        *((home / place, depth) for place, depth in _KNOWN_PLACES.items()),
        (home, MAX_DEPTH),
        *((drive, _DRIVE_DEPTH) for drive in volumes.data_drives()),
    ]


def scan(folders: Sequence[Path] = (), seconds: float = 20.0) -> Scan:
    """Searches the given folders, or everywhere that apps are usually kept."""
    deadline = time.monotonic() + seconds
    roots = [(Path(os.path.abspath(folder)), MAX_DEPTH) for folder in folders]
    found, complete = _walk(roots or _usual_places(), deadline)
    if not folders:
        found += locate.user_environments() + of_running(processes.python_processes())
    # The first sighting wins, so that a user site's Python does not depend on what happens to be running.
    unique = {item.id: item for item in reversed(found) if locate.has_torch(item.site_packages)}
    return Scan(tuple(sorted(unique.values(), key=lambda item: (item.name.lower(), item.prefix))), complete)
