"""Where things are inside an environment."""

import os
import re
import sys
from pathlib import Path

from torchkeeper.knowledge.tables import numbers
from torchkeeper.model import Environment, Launch, Platform
from torchkeeper.system import files

HOOK_MARK = "# torchkeeper-hook "
HOOK_FORMAT = 2


def platform_of(environment: Environment) -> Platform:
    return "windows" if environment.python.suffix.lower() == ".exe" else "linux"


def workspace(environment: Environment) -> Path:
    """Journals, backups and restore points: on the environment's own volume, and outside site-packages."""
    return (environment.site_packages.parent if environment.kind == "user" else environment.prefix) / ".torchkeeper"


def scripts_folder(environment: Environment) -> Path:
    return environment.prefix / ("Scripts" if platform_of(environment) == "windows" else "bin")


def venv_settings(prefix: Path) -> dict[str, str]:
    pairs = (line.partition("=") for line in files.read_text(prefix / "pyvenv.cfg").splitlines())
    return {key.strip().lower(): value.strip() for key, _, value in pairs}


def path_file(prefix: Path) -> Path | None:
    """Embedded Python's ._pth, which replaces the usual search path."""
    return next((Path(entry.path) for entry in files.entries(prefix) if entry.name.endswith("._pth")), None)


def runs_startup_files(environment: Environment) -> bool:
    found = path_file(environment.prefix)
    return found is None or "import site" in map(str.strip, files.read_text(found).splitlines())


def site_folders(prefix: Path) -> list[Path]:
    """The package folders under a prefix, the newest Python's first."""
    versions = [
        Path(entry.path)
        for lib in ("local/lib", "lib")
        for entry in files.entries(prefix / lib)
        if re.fullmatch(r"python3\.\d+t?", entry.name) and not entry.is_symlink()
    ]
    versions.sort(key=lambda folder: numbers(folder.name[6:]), reverse=True)
    candidates = [prefix / "Lib" / "site-packages"]
    candidates += [folder / name for folder in versions for name in ("site-packages", "dist-packages")]
    return [folder for folder in candidates if os.path.isdir(folder)]


def user_site(python_version: str | None) -> Path | None:
    if python_version is None:
        return None
    if sys.platform == "win32":
        base = os.environ.get("PYTHONUSERBASE") or Path(os.environ.get("APPDATA", "")) / "Python"
        return Path(base) / f"Python{python_version.replace('.', '')}" / "site-packages"
    base = os.environ.get("PYTHONUSERBASE") or Path.home() / ".local"
    return Path(base) / "lib" / f"python{python_version}" / "site-packages"


def store_python(python_version: str) -> tuple[Path, Path] | None:
    """The Microsoft Store's Python of that version, and its user packages, which are not where `user_site` says."""
    local = Path(os.environ.get("LOCALAPPDATA", ""))
    name = f"PythonSoftwareFoundation.Python.{python_version}_*"
    package = next((local / "Packages").glob(name), None) if os.name == "nt" else None
    if package is None:
        return None
    site = package / "LocalCache" / "local-packages" / f"Python{python_version.replace('.', '')}" / "site-packages"
    return local / "Microsoft" / "WindowsApps" / package.name / "python.exe", site


def _added_by_pth(environment: Environment) -> list[Path]:
    site = environment.site_packages
    # As that Python reads them.
    encoding = "utf-8" if numbers(environment.python_version) >= (3, 13) else files.SYSTEM_ENCODING
    added = []
    for path in sorted(entry.path for entry in files.entries(site) if entry.name.endswith(".pth")):
        for line in map(str.strip, files.read_text(Path(path), encoding=encoding).splitlines()):
            if line and not line.startswith(("#", "import ", "import\t")) and "\0" not in line:
                added.append(Path(os.path.normpath(site / line)))
    return added


def _base_sites(environment: Environment) -> list[Path] | None:
    """The package folders of a venv's base Python. None if the venv is shut off from them."""
    settings = venv_settings(environment.prefix)
    if settings.get("include-system-site-packages", "").lower() != "true" or "home" not in settings:
        return None
    home = Path(settings["home"])
    sites = site_folders(home.parent if home.name == "bin" else home)
    return [site for site in sites if site.parent.name in ("Lib", f"python{environment.python_version}")]


def _user_sites(environment: Environment, launch: Launch) -> list[Path]:
    is_off_by_variable = launch.variables.get("PYTHONNOUSERSITE") and "-E" not in launch.flags
    if environment.kind == "user" or is_off_by_variable or {"-I", "-s"}.intersection(launch.flags):
        return []
    site = user_site(environment.python_version)
    return [site] if site and site != environment.site_packages else []


def search_path(environment: Environment, launch: Launch) -> tuple[list[Path], list[Path]]:
    """The folders Python searches before the environment's own packages, and those it searches after."""
    before = []
    if environment.kind != "embedded" and {"-I", "-E"}.isdisjoint(launch.flags):
        before = [Path(part) for part in launch.variables.get("PYTHONPATH", "").split(os.pathsep) if part]
    after = _added_by_pth(environment)
    if environment.kind != "venv":
        before += _user_sites(environment, launch)
    elif (base_sites := _base_sites(environment)) is not None:
        after += _user_sites(environment, launch) + base_sites
    return before, after
