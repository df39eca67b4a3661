"""The parts of an app that load on their own: the app, its built-in nodes, and each node or extension that is on."""

import itertools
import os
import re
from collections.abc import Iterator, Mapping
from pathlib import Path, PureWindowsPath
from typing import NamedTuple

from torchkeeper.knowledge.apps import profile_of
from torchkeeper.knowledge.apps.profile import Code, Nodes, Trait
from torchkeeper.model import Environment, Launch, PartKind
from torchkeeper.observe.apps.app_folders import AppFolders
from torchkeeper.observe.environments import comfy_desktop, layout
from torchkeeper.system import files

OFF_ENDING = ".disabled"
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
    has_entry_point: bool = False  # the app calls the one that it may define
    must_define: tuple[str, ...] = ()  # one of these names
    schemas: Path | None = None  # the app's file that defines them
    needs_distinct_ids: bool = False

    @property
    def id(self) -> str:
        return f"{self.kind}:{self.name}"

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
    if environment.app == "comfyui" and (desktop := comfy_desktop.record_of(environment.prefix)):
        folders.insert(0, desktop.code)
    for name in (code.entry, *(group.folder for group in code.nodes)):
        for folder in folders:
            if os.path.exists(folder / name):
                return code, folder
    return None


def _matching(root: Path, *patterns: str) -> tuple[Path, ...]:
    return tuple(path for pattern in patterns for path in sorted(root.glob(pattern)))


def _has(trait: Trait, root: Path) -> bool:
    return bool(re.search(trait.pattern, files.read_utf8(root / trait.file)))


def switched_off(code: Code, file: Path | None) -> tuple[set[str], str]:
    """The extensions that the app's settings turn off, and what its switch for all of them says."""
    settings = files.read_json(file) if file else None
    if not isinstance(settings, dict):
        settings = {}
    names = set(code.always_off)
    if isinstance(named := settings.get("disabled_extensions"), list):
        names.update(map(str, named))
    return names, str(settings.get("disable_all_extensions"))


def _is_loaded(group: Nodes, name: str, options: set[str]) -> bool:
    is_replaced = any(option in options and words in name.lower() for option, words in group.replaced)
    return not is_replaced and (options.isdisjoint(group.off_by) or f"{group.kept_by}={name}" in options)


def _queued(code: Code, data: Path) -> set[str]:
    """The folders' names. Each line of a queue is a Python list that begins with a folder."""
    text = "\n".join(files.read_utf8(data / name) for name in code.install_queues)
    return {PureWindowsPath(found).name.lower() for _, found in re.findall(r"""(?m)^\[(['"])(.+?)\1, """, text)}


def _late_imports(code: Code, root: Path, site: Path, options: set[str]) -> Iterator[tuple[Path, str, str]]:
    for late in code.late_imports:
        if options.intersection(late.unless) or (late.only_with and options.isdisjoint(late.only_with)):
            continue
        folder = site if late.in_packages else root
        for module in late.modules:
            yield folder / late.file, late.words, module


def _node_at(place: Path, group: Nodes, shared_paths: tuple[Path, ...]) -> Source | None:
    kind: PartKind = "built-in" if group.is_built_in else "node"
    if group.files and place.match(group.files) and os.path.isfile(place):
        paths = (place.parent, *shared_paths) if group.is_on_path else shared_paths
        return Source(kind, place.stem, place.parent, (place,), paths, runs_apart=group.runs_apart)
    if not (group.inside and os.path.isdir(place)):
        return None
    loaded = tuple(filter(os.path.isfile, _matching(place, group.inside)))
    if not loaded:
        return None
    has_installer = bool(group.installer and os.path.isfile(place / group.installer))
    paths = (place, *shared_paths) if group.is_on_path else shared_paths
    helpers = tuple(place / name for name in group.helpers)
    return Source(kind, place.name, place, loaded, paths, place / "requirements.txt", helpers, has_installer)


def _nodes(
    code: Code, root: Path, folders: AppFolders, launch: Launch, mirrors: Mapping[str, Path]
) -> Iterator[Source]:
    off, switch = switched_off(code, folders.settings)
    options = {switch, *launch.app_options}
    named = set()
    for group in code.nodes:
        shared_paths = tuple(root / folder for trait, folder in group.searches if _has(trait, root))
        must_define = group.must_define[1] if group.must_define and _has(group.must_define[0], root) else ()
        needs_distinct_ids = bool(group.needs_distinct_ids and _has(group.needs_distinct_ids, root))
        schemas = root / group.schemas if group.schemas else None
        holders = [root / group.folder] if group.is_built_in else folders.of_nodes[group]
        places = (sorted(Path(entry.path) for entry in files.entries(folder)) for folder in holders)
        for place in itertools.chain(*places):
            is_off = place.name in off or place.name.startswith(".")
            if code.settings is None and place.name.endswith(OFF_ENDING):
                continue
            if is_off or not _is_loaded(group, place.name, options):
                continue
            node = _node_at(place, group, shared_paths)
            if node is None:
                continue
            name = f"{node.name} in {place.parent}" if (node.kind, node.name) in named else node.name
            named.add((node.kind, name))
            if mirror := mirrors.get(f"{node.kind}:{name}"):
                node = _node_at(mirror, group, shared_paths) or node
            node = node._replace(name=name, has_entry_point=bool(group.must_define))
            yield node._replace(must_define=must_define, schemas=schemas, needs_distinct_ids=needs_distinct_ids)


def requirements_name(code: Code, root: Path, environment: Environment) -> str:
    if code.windows_requirements and layout.platform_of(environment) == "windows":
        return code.windows_requirements
    return code.requirements if os.path.exists(root / code.requirements) else "requirements.txt"


def sources(environment: Environment, launch: Launch, mirrors: Mapping[str, Path] | None = None) -> list[Source]:
    """`mirrors` has, for the ids of some parts, a folder or file with other code to read in place of theirs."""
    found = code_of(environment)
    if found is None:
        return []
    code, installed = found
    name = profile_of(environment.app).name
    mirrors = mirrors or {}
    root = mirrors.get(f"app:{name}", installed)
    folders = AppFolders(code, installed, environment, launch)
    # What the launcher fetches is in no mirror.
    searched = [path for each in code.paths for path in _matching(root, each) or _matching(installed, each)]
    app = Source(
        "app",
        name,
        root,
        files=(root / code.entry,),
        paths=(root, *searched),
        requirements=root / requirements_name(code, root, environment),
        only=tuple((installed / folder, module) for folder, module in code.only),
        late_imports=tuple(_late_imports(code, root, environment.site_packages, set(launch.app_options))),
    )
    parts = [app] if os.path.isfile(root / code.entry) else []
    parts += _nodes(code, root, folders, launch, mirrors)
    queued = _queued(code, folders.data or installed)
    return [part._replace(is_queued=part.folder.name.lower() in queued) for part in parts]


def gaps(environment: Environment, launch: Launch) -> list[str]:
    """A sentence for each place that the app takes nodes from, and that cannot be read."""
    found = code_of(environment)
    return AppFolders(*found, environment, launch).gaps if found else []


def comes_before_queue(environment: Environment, where: str) -> bool:
    """Whether the app gets to that place, as in "main.py, line 9", before it has installed what is queued."""
    found = code_of(environment)
    if found is None:
        return False
    code, root = found
    place = re.fullmatch(rf"(?:.*[\\/])?{re.escape(code.entry)}, line (\d+)", where)
    if place is None:
        return False
    later_lines = files.read_utf8(root / code.entry).splitlines()[int(place[1]) :]
    return code.runs_queue_at in later_lines


def places_to_watch(environment: Environment, launch: Launch) -> tuple[list[Path], list[Path]]:
    """What changes when the app is updated or a node comes or goes, and what changes when a node is updated."""
    found = code_of(environment)
    if found is None:
        return [], []
    code, root = found
    folders = AppFolders(code, root, environment, launch)
    own = [root, root / ".git", *itertools.chain(*folders.of_nodes.values()), *folders.paths_files]
    if folders.settings:
        own.append(folders.settings)
    own += [part.requirements for part in sources(environment, launch) if part.kind == "app" and part.requirements]
    # Every entry, as a node that is still being unpacked has no code yet.
    added = (folder for group, places in folders.of_nodes.items() if not group.is_built_in for folder in places)
    nodes = [Path(entry.path) for folder in added for entry in files.entries(folder)]
    return own, [node / name for node in nodes for name in ("", ".git", "requirements.txt")]


def traits(environment: Environment) -> tuple[str, ...] | None:
    """Those of the profile's traits that this version of the app has. None if its code is kept elsewhere."""
    found = code_of(environment)
    if found is None:
        return None
    code, root = found
    if not os.path.exists(root / code.entry):
        return None
    return tuple(name for name, trait in profile_of(environment.app).traits.items() if _has(trait, root))
