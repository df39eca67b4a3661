"""A cheap hash that changes when the torch stack does, and not when other packages do."""

from pathlib import Path

from torchkeeper.knowledge.stack import COMPANIONS, in_stack
from torchkeeper.model import Environment, Launch, digest
from torchkeeper.observe.environments import layout
from torchkeeper.observe.environments.locate import has_torch
from torchkeeper.observe.packages import binaries, distributions
from torchkeeper.observe.packages.torch_files import library_folders
from torchkeeper.system import files


def package_folders(environment: Environment) -> list[Path]:
    """The environment's own folder, then the one it borrows torch from if it has none."""
    own = environment.site_packages
    if not has_torch(own):
        _, searched_later = layout.search_path(environment, Launch())
        for folder in searched_later:
            if has_torch(folder):
                return [own, folder]
    return [own]


def startup_files(site: Path) -> dict[str, str]:
    names = sorted(entry.name for entry in files.entries(site) if entry.name.endswith((".pth", ".start")))
    if (site / "sitecustomize.py").is_file():
        names.append("sitecustomize.py")
    return {name: digest(files.read_text(site / name)) for name in names if not name.startswith(("~", "."))}


def stack_state(site: Path) -> list[tuple[str, object]]:
    """The sizes and times of the torch stack's records and libraries.

    The same for the same files, wherever they are linked. A reinstall differs: it writes a new RECORD.
    """
    state: list[tuple[str, object]] = [
        (item.folder.name, files.signature(item.folder / "RECORD")) for item in distributions.in_folder(site, in_stack)
    ]
    state += [(name, files.signature(site / "torch" / name)) for name in ("version.py", "__init__.py")]
    companions = (site / module / below for module in sorted(set(COMPANIONS.values())) for below in ("", "lib"))
    for folder in (*library_folders(site), *companions):
        found = sorted(entry.name for entry in files.entries(folder) if binaries.is_library(entry.name))
        state += [(f"{folder.parent.name}/{name}", files.signature(folder / name)) for name in found]
    return state


def stamp(environment: Environment) -> str:
    conda_records = [
        entry.name
        for entry in files.entries(environment.prefix / "conda-meta")
        if entry.name.startswith(("cuda", "cudnn", "libcu", "libnv", "pytorch", "libtorch", "mkl", "rocm", "miopen"))
    ]
    return digest(
        [stack_state(folder) for folder in package_folders(environment)],
        startup_files(environment.site_packages),
        sorted(conda_records),
        files.signature(environment.python),
    )
