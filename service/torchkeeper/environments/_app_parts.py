"""The parts of an app that load on their own: the app, its built-in nodes, and each node or extension that is on."""

import os
import re
from collections.abc import Iterator
from pathlib import Path, PureWindowsPath
from typing import NamedTuple

from torchkeeper.environments import layout
from torchkeeper.knowledge._apps import profile_of
from torchkeeper.knowledge._apps.profile import Code, Nodes
from torchkeeper.model import Environment, Launch, PartKind
from torchkeeper.system import files

_SIGNS_OF_UPDATE = (".git/HEAD", ".git/logs/HEAD", "requirements.txt", "pyproject.toml")


class Source(NamedTuple):
    kind: PartKind
    name: str
    folder: Path  # for a node that is one file, the folder that holds it
    files: tuple[Path, ...]  # what the app loads, in order
    paths: tuple[Path, ...] = ()  # what it puts on the search path first
    requirements: Path | None = None
    helpers: tuple[Path, ...] = ()  # scripts that run before it loads
    has_installer: bool = False  # the launcher runs one for it
    only: tuple[tuple[Path, str], ...] = ()  # those of `paths` that give one module alone
    late_imports: tuple[tuple[Path, str, str], ...] = ()  # a file, words in it, and the module that those call for
    runs_apart: bool = False
    is_queued: bool = False  # its packages are to be installed at the next start

    def signs(self) -> list[Path]:
        """The files that an update changes."""
        if not self.requirements:
            return list(self.files)
        code = sorted(Path(entry.path) for entry in files.entries(self.folder) if entry.name.endswith(".py"))
        return [*self.files, *code, self.requirements, *(self.folder / name for name in _SIGNS_OF_UPDATE)]


def code_of(environment: Environment) -> tuple[Code, Path] | None:
    """The profile and the folder of the app's code, or of its nodes where the code is kept elsewhere."""
    code = profile_of(environment.app).code
    if code is None or environment.app_dir is None:
        return None
    folders = [environment.app_dir / name for name in code.folders]
    marks = (code.entry, *(group.folder for group in code.nodes))
    return next(((code, folder) for mark in marks for folder in folders if os.path.exists(folder / mark)), None)


def _matching(root: Path, *patterns: str) -> tuple[Path, ...]:
    return tuple(path for pattern in patterns for path in sorted(root.glob(pattern)))


def _switched_off(code: Code, root: Path) -> tuple[set[str], str]:
    """The extensions that the app's settings turn off, and what its switch for all of them says."""
    settings = files.read_json(root / code.settings) if code.settings else None
    settings = settings if isinstance(settings, dict) else {}
    named = settings.get("disabled_extensions")
    names = {*map(str, named if isinstance(named, list) else ()), *code.always_off}
    return names, str(settings.get("disable_all_extensions"))


def _is_loaded(group: Nodes, name: str, options: set[str]) -> bool:
    is_replaced = any(option in options and words in name.lower() for option, words in group.replaced)
    return not is_replaced and (options.isdisjoint(group.off_by) or f"{group.kept_by}={name}" in options)


def _queued(code: Code, root: Path) -> set[str]:
    """The folders' names. Each line of a queue is a Python list that begins with a folder."""
    text = "\n".join(files.read_utf8(root / name) for name in code.install_queues)
    return {PureWindowsPath(found).name.lower() for _, found in re.findall(r"""(?m)^\[(['"])(.+?)\1, """, text)}


def _late_imports(code: Code, root: Path, site: Path, options: set[str]) -> Iterator[tuple[Path, str, str]]:
    for late in code.late_imports:
        if options.isdisjoint(late.unless) and not (late.only_with and options.isdisjoint(late.only_with)):
            yield from (((site if late.in_packages else root) / late.file, late.words, name) for name in late.modules)


def _nodes(code: Code, root: Path, launch: Launch) -> Iterator[Source]:
    off, switch = _switched_off(code, root)
    options = {switch, *launch.app_options}
    for group in code.nodes:
        kind: PartKind = "built-in" if group.is_built_in else "node"
        for entry in sorted(files.entries(root / group.folder), key=lambda entry: entry.name):
            place = Path(entry.path)
            is_off = entry.name in off or entry.name.startswith(".") or entry.name.endswith(".disabled")
            if is_off or not _is_loaded(group, entry.name, options):
                continue
            if group.files and place.match(group.files) and os.path.isfile(place):
                paths = (place.parent,) * group.is_on_path
                yield Source(kind, place.stem, place.parent, (place,), paths, runs_apart=group.runs_apart)
            elif group.inside and os.path.isdir(place):
                loaded = tuple(filter(os.path.isfile, _matching(place, group.inside)))
                has_installer = bool(group.installer and os.path.isfile(place / group.installer))
                paths, helpers = (place,) * group.is_on_path, tuple(place / name for name in group.helpers)
                if loaded:
                    needs = place / "requirements.txt"
                    yield Source(kind, entry.name, place, loaded, paths, needs, helpers, has_installer)


def sources(environment: Environment, launch: Launch) -> list[Source]:
    found = code_of(environment)
    if found is None:
        return []
    (code, root), name = found, profile_of(environment.app).name
    needs = code.windows_requirements if layout.platform_of(environment) == "windows" else None
    paths = (root, *_matching(root, *code.paths))
    needs = needs or (code.requirements if os.path.exists(root / code.requirements) else "requirements.txt")
    app = Source("app", name, root, (root / code.entry,), paths, root / needs)._replace(
        only=tuple((root / folder, module) for folder, module in code.only),
        late_imports=tuple(_late_imports(code, root, environment.site_packages, set(launch.app_options))),
    )
    parts, queued = [*[app] * os.path.isfile(root / code.entry), *_nodes(code, root, launch)], _queued(code, root)
    return [part._replace(is_queued=True) if part.folder.name.lower() in queued else part for part in parts]


def comes_before_queue(environment: Environment, where: str) -> bool:
    """Whether the app gets to that place, as in "main.py, line 9", before it has installed what is queued."""
    found = code_of(environment)
    place = found and re.fullmatch(rf"(?:.*[\\/])?{re.escape(found[0].entry)}, line (\d+)", where)
    lines = files.read_utf8(found[1] / found[0].entry).splitlines() if found and place else []
    return bool(found and place and found[0].runs_queue_at in lines[int(place[1]) :])


def places_to_watch(environment: Environment) -> tuple[list[Path], list[Path]]:
    """What changes when the app is updated or a node comes or goes, and what changes when a node is updated."""
    found = code_of(environment)
    if found is None:
        return [], []
    (code, root), parts = found, sources(environment, Launch())
    folders = [root / group.folder for group in code.nodes]
    own = [root, root / ".git", *folders, *([root / code.settings] if code.settings else [])]
    own += [part.requirements for part in parts if part.kind == "app" and part.requirements]
    # Every entry, as a node that is still being unpacked has no code yet.
    added = (root / group.folder for group in code.nodes if not group.is_built_in)
    nodes = [Path(entry.path) for folder in added for entry in files.entries(folder)]
    return own, [node / name for node in nodes for name in ("", ".git", "requirements.txt")]


def traits(environment: Environment) -> tuple[str, ...] | None:
    """Those of the profile's traits that this version of the app has. None if its code is kept elsewhere."""
    found, known = code_of(environment), profile_of(environment.app).traits
    if found is None or not os.path.exists(found[1] / found[0].entry):
        return None
    return tuple(name for name, trait in known.items() if trait.words in files.read_utf8(found[1] / trait.file))
