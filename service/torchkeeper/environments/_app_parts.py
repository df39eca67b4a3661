"""The parts of an app that load on their own: the app, its built-in nodes, and each node or extension that is on."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from torchkeeper.environments import layout
from torchkeeper.knowledge._apps import profile_of
from torchkeeper.knowledge._apps.profile import Code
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
    late_imports: tuple[tuple[Path, str], ...] = ()
    runs_apart: bool = False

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


def _nodes(code: Code, root: Path, launch: Launch) -> Iterator[Source]:
    off, switch = _switched_off(code, root)
    for group in code.nodes:
        if switch in group.off_by or set(group.off_by) & set(launch.app_options):
            continue
        kind: PartKind = "built-in" if group.is_built_in else "node"
        for entry in sorted(files.entries(root / group.folder), key=lambda entry: entry.name):
            place = Path(entry.path)
            if entry.name in off or entry.name.startswith(".") or entry.name.endswith(".disabled"):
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
    late = () if set(code.skips_late_imports) & set(launch.app_options) else code.late_imports
    app = Source("app", name, root, (root / code.entry,), paths, root / (needs or code.requirements))._replace(
        only=tuple((root / folder, module) for folder, module in code.only),
        late_imports=tuple((root / file, module) for file, module in late),
    )
    return [*[app] * os.path.isfile(root / code.entry), *_nodes(code, root, launch)]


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
