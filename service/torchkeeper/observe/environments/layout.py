"""Where things are inside an environment."""

import os
import re
import sys
from pathlib import Path

from torchkeeper.knowledge.tables import numbers
from torchkeeper.model import Environment, Launch, Platform
from torchkeeper.system import files

HOOK_MARK = "# torchkeeper-hook "
HOOK_FORMAT = 1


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
    local, name = Path(os.environ.get("LOCALAPPDATA", "")), f"PythonSoftwareFoundation.Python.{python_version}_*"
    package = next((local / "Packages").glob(name), None) if os.name == "nt" else None
    if package is None:
        return None
    site = package / "LocalCache" / "local-packages" / f"Python{python_version.replace('.', '')}" / "site-packages"
    return local / "Microsoft" / "WindowsApps" / package.name / "python.exe", site


def _added_by_pth(site: Path) -> list[Path]:
    startup_files = sorted(entry.path for entry in files.entries(site) if entry.name.endswith(".pth"))
    lines = (line.strip() for path in startup_files for line in files.read_text(Path(path)).splitlines())
    named = [line for line in lines if line and not line.startswith(("#", "import ", "import\t")) and "\0" not in line]
    return [Path(os.path.normpath(site / line)) for line in named]


def search_path(environment: Environment, launch: Launch) -> tuple[list[Path], list[Path]]:
    """The folders Python searches before the environment's own packages, and those it searches after."""
    flags, variables = set(launch.flags), launch.variables
    reads_variables = not flags & {"-I", "-E"} and environment.kind != "embedded"
    before = [Path(part) for part in variables.get("PYTHONPATH", "").split(os.pathsep) if part and reads_variables]
    user = None if environment.kind == "user" else user_site(environment.python_version)
    no_user = flags & {"-I", "-s"} or (variables.get("PYTHONNOUSERSITE") and "-E" not in flags)
    personal = [user] if user and not no_user and user != environment.site_packages else []
    after = _added_by_pth(environment.site_packages)
    if environment.kind != "venv":
        return before + personal, after
    settings = venv_settings(environment.prefix)
    if settings.get("include-system-site-packages", "").lower() == "true" and "home" in settings:
        home = Path(settings["home"])
        base = site_folders(home.parent if home.name == "bin" else home)
        after += personal + [
            site for site in base if site.parent.name in ("Lib", f"python{environment.python_version}")
        ]
    return before, after
