"""Which files in a folder are code: what git or a node manager lists, or else the source files."""

import os
import posixpath
import re
from collections.abc import Collection, Iterable, Iterator, Mapping
from functools import cache
from pathlib import Path

from torchkeeper.model import CodeKind
from torchkeeper.observe.code import git
from torchkeeper.observe.code.places import Place
from torchkeeper.system import files

TRACKING = ".tracking"  # ComfyUI-Manager's list of what it unpacked
_SOURCE = re.compile(r"\.(py|pyd|so|js|mjs|ts|vue|css|cu|cpp|h)$|(^|/)(requirements[\w-]*\.txt|pyproject\.toml)$")
_WEIGHTS = (".safetensors", ".ckpt", ".pt", ".pth", ".bin", ".gguf", ".onnx")
_PYTHONS = ("pyvenv.cfg", "conda-meta", "python.exe")
_MOST_ENTRIES = 2000  # a folder with more holds data
# Windows reads the last two as .git too.
_UNSAFE = re.compile(r"[\\:\0]|(^|/)([. ]*|\.torchkeeper[. ]*|\.git[. ]*|git~\d)(/|$)", re.IGNORECASE)


def kind_of(place: Place) -> CodeKind:
    if place.is_file:
        return "file"
    if git.is_clone(place.path):
        return "git"
    return "registry" if os.path.isfile(place.path / TRACKING) else "folder"


def is_safe(path: str) -> bool:
    """Whether a listed path stays inside its folder, and out of git's and ours."""
    return not _UNSAFE.search(path)


def is_source(path: str) -> bool:
    return bool(_SOURCE.search(path))


def behind_links(folder: Path, paths: Iterable[str]) -> set[str]:
    """Those that lie in a linked folder, as the sample files in a linked `models` do."""

    @cache
    def is_linked(below: str) -> bool:
        return bool(below) and (is_linked(posixpath.dirname(below)) or files.is_link(folder / below))

    return {path for path in paths if is_linked(posixpath.dirname(path))}


def tracked(folder: Path) -> list[str]:
    """What a node manager has unpacked, in that order, and last its list."""
    lines = files.read_text(folder / TRACKING, 20_000_000).replace("\\", "/").splitlines()
    return [*dict.fromkeys(line for line in lines if is_safe(line) and line != TRACKING), TRACKING]


def is_checked_out(folder: Path, submodule: str) -> bool:
    return git.is_clone(folder / submodule) and not behind_links(folder, [f"{submodule}/.git"])


def submodules(folder: Path, index: Mapping[str, git.Entry | None]) -> Iterator[str]:
    """Those of a clone that are checked out, and theirs in turn."""
    listed = [path for path, entry in index.items() if entry and entry.mode == git.SUBMODULE and is_safe(path)]
    for path in listed:
        if is_checked_out(folder, path):
            yield path
            with git.opened(folder / path) as repository:
                inner = repository.index()
            yield from (f"{path}/{below}" for below in submodules(folder / path, inner))


def _holds_no_code(names: list[str], with_models: bool) -> bool:
    is_model = "__init__.py" not in names and any(name.endswith(_WEIGHTS) for name in names)
    return (is_model and not with_models) or len(names) > _MOST_ENTRIES or any(name in names for name in _PYTHONS)


def source_files(folder: Path, not_code: Collection[str], with_models: bool = False, above: str = "") -> Iterator[str]:
    """Below a folder, by their names. No link is followed. `with_models`: also the scripts beside a model's weights."""
    entries = files.entries(folder)
    if above and _holds_no_code([entry.name for entry in entries], with_models):
        return
    for entry in entries:
        path = above + entry.name
        if entry.name.startswith(".") or entry.name in ("__pycache__", "node_modules") or path in not_code:
            continue
        if entry.is_file(follow_symlinks=False):
            if is_source(path) and is_safe(path):
                yield path
        elif entry.is_dir(follow_symlinks=False) and not files.is_link(entry.path):
            yield from source_files(Path(entry.path), not_code, with_models, f"{path}/")


def without_git(place: Place) -> list[str]:
    """The code of a part that is no clone, from `place.folder`."""
    if place.is_file:
        return [place.path.name]
    if kind_of(place) == "registry":
        return tracked(place.path)
    return sorted(source_files(place.path, place.not_code))
