"""From a path that a user names to the environment it means. Nothing is run."""

import os
import re
import shutil
import sys
from pathlib import Path
from typing import Literal

from torchkeeper.errors import BadInput
from torchkeeper.knowledge.apps import APPS
from torchkeeper.knowledge.tables import dotted, numbers
from torchkeeper.model import Environment
from torchkeeper.observe.environments import identity, layout
from torchkeeper.system import files, registry

_INTERPRETERS = ("Scripts/python.exe", "python.exe", "bin/python", "bin/python3")


def has_torch(site: Path) -> bool:
    return os.path.isfile(site / "torch" / "version.py") or os.path.isfile(site / "torch" / "__init__.py")


def _python_version(prefix: Path, site: Path) -> str | None:
    if site.parent.name.startswith("python3."):
        return dotted(numbers(site.parent.name[6:]))
    settings = layout.venv_settings(prefix)
    if stated := numbers(settings.get("version") or settings.get("version_info")):
        return dotted(stated[:2])
    names = (re.fullmatch(r"python3(\d+)\.(dll|_pth)", entry.name.lower()) for entry in files.entries(prefix))
    return next((f"3.{name[1]}" for name in names if name), None)


def _kind(prefix: Path) -> Literal["venv", "conda", "embedded", "system"]:
    if os.path.isfile(prefix / "pyvenv.cfg"):
        return "venv"
    if layout.path_file(prefix):
        return "embedded"
    return "conda" if os.path.isdir(prefix / "conda-meta") else "system"


def at_prefix(prefix: Path, interpreter: Path | None = None) -> Environment | None:
    # Only the folder is resolved: a venv's interpreter is a link to its base Python.
    prefix = Path(os.path.realpath(prefix))
    sites = layout.site_folders(prefix)
    if not sites:
        return None
    python = interpreter or next((prefix / name for name in _INTERPRETERS if os.path.lexists(prefix / name)), None)
    kind = _kind(prefix)
    if python is None:
        if kind != "venv":
            return None
        python = prefix / ("Scripts/python.exe" if sites[0].parent.name == "Lib" else "bin/python")
    real_name = Path(os.path.realpath(python)).name
    site = max(sites, key=lambda folder: (folder.parent.name == real_name, has_torch(folder)))
    app, app_dir, name = identity.identify(prefix)
    version = _python_version(prefix, site)
    if kind == "system" and app_dir is None:
        name = f"Python {version or prefix.name}"
    return Environment(prefix, python, site, name, kind, version, app.id if app else None, app_dir)


def _installed_python(version: str) -> Path | None:
    for hive in ("HKEY_CURRENT_USER", "HKEY_LOCAL_MACHINE"):
        if path := registry.values(hive, rf"Software\Python\PythonCore\{version}\InstallPath").get("ExecutablePath"):
            return Path(path)
    found = shutil.which(f"python{version}", path=os.defpath) or shutil.which(f"python{version}")
    return Path(found) if found else None


def _store_environment(version: str) -> Environment | None:
    found = layout.store_python(version)
    if found is None or not has_torch(found[1]):
        return None
    site = Path(os.path.realpath(found[1]))
    return Environment(site.parent, found[0], site, f"Python {version} (Microsoft Store)", "user", version)


def user_environment(version: str, python: Path | None = None) -> Environment | None:
    """What `pip install --user` filled for one Python version."""
    if python and "WindowsApps" in python.parts:
        return _store_environment(version)
    site = layout.user_site(version)
    if site is None or not has_torch(site):
        return None
    python = python or _installed_python(version)
    if python is None:
        return None
    site = Path(os.path.realpath(site))
    prefix = site.parent if sys.platform == "win32" else site.parents[2]
    return Environment(prefix, python, site, f"Python {version} (your packages)", "user", version)


def user_environments() -> list[Environment]:
    finders = (user_environment, _store_environment)
    return [found for minor in range(8, 30) for find in finders if (found := find(f"3.{minor}"))]


def prefix_of(interpreter: Path) -> Path:
    folder = Path(os.path.realpath(interpreter.parent))
    return folder.parent if folder.name.lower() in ("bin", "scripts") else folder


def of_interpreter(interpreter: Path) -> Environment | None:
    prefix = prefix_of(interpreter)
    versioned = re.fullmatch(r"python3\.\d+", interpreter.name) and _kind(prefix) == "system"
    found = at_prefix(prefix, interpreter if versioned else None)
    if found is None and interpreter.is_symlink():
        found = at_prefix(prefix_of(interpreter.resolve()))
    if found and found.kind == "system" and found.python_version and not has_torch(found.site_packages):
        return user_environment(found.python_version, found.python) or found
    return found


def inside(folder: Path) -> list[Environment]:
    """The environments that an app's folder holds, those with torch first."""
    names = list(identity.ENVIRONMENT_FOLDERS)
    portable = filter(None, (app.portable_layout for app in APPS))
    names += [way for inner_file, way in portable if (folder / inner_file).is_file()]
    names += sorted(entry.name for entry in files.entries(folder) if os.path.isfile(Path(entry.path, "pyvenv.cfg")))
    found = {environment.id: environment for name in names if (environment := at_prefix(folder / name))}
    return sorted(found.values(), key=lambda environment: not has_torch(environment.site_packages))


def _of_folder(folder: Path) -> Environment | None:
    real = Path(os.path.realpath(folder))
    for environment in user_environments():
        if real in (environment.prefix, environment.site_packages):
            return environment
    prefixes = [folder]
    if folder.name == "site-packages":
        prefixes += folder.parents[1:3]  # as on Windows, and as on Linux
    for prefix in prefixes:
        if found := at_prefix(prefix):
            return found
    return next(iter(inside(folder)), None)


def locate(path: Path | str) -> Environment:
    """Finds the environment. `path` is a prefix, an interpreter, a site-packages folder or an app's folder."""
    given = Path(os.path.abspath(os.path.expanduser(path)))
    if not os.path.lexists(given):
        raise BadInput(f"{given} does not exist.")
    found = None
    if os.path.isdir(given):
        found = _of_folder(given)
    elif given.name.lower().startswith("python"):
        found = of_interpreter(given)
    if found is None:
        raise BadInput(f"{given} is not a Python environment, and has none inside. Name the app's folder or its venv.")
    return found


def active() -> Environment | None:
    """The venv or conda environment that is activated in the caller's shell."""
    prefix = os.environ.get("VIRTUAL_ENV") or os.environ.get("CONDA_PREFIX")
    return at_prefix(Path(prefix)) if prefix else None


def refreshed(environment: Environment) -> Environment | None:
    """The environment as it is now; it may have been rebuilt with another Python. None while it is gone."""
    if environment.kind in ("user", "system"):
        return environment if os.path.isdir(environment.site_packages) else None
    found = at_prefix(environment.prefix)
    return found if found and found.id == environment.id else None


def present(environment: Environment) -> Environment:
    """The environment as it is now. It must still be there."""
    found = refreshed(environment)
    if found is None:
        raise BadInput(f"{environment.prefix} is gone, or its drive is not connected.")
    return found
