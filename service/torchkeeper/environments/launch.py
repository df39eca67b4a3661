"""How an environment's app is started: the variables and flags that a check must use too."""

import os
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from torchkeeper.environments import apps, layout, scripts
from torchkeeper.knowledge._apps import profile_of
from torchkeeper.knowledge.variables import watched_names, watched_only
from torchkeeper.model import Environment, Launch
from torchkeeper.system import files, registry
from torchkeeper.system.processes import Process

RUNNING_APP = "the running app"
_PROFILES = ("/etc/environment", "~/.profile", "~/.bash_profile", "~/.bashrc", "~/.zshenv", "~/.zshrc")
_WINDOWS_VARIABLES: tuple[tuple[registry.Hive, str, str], ...] = (
    ("HKEY_LOCAL_MACHINE", r"SYSTEM\CurrentControlSet\Control\Session Manager\Environment", "system"),
    ("HKEY_CURRENT_USER", "Environment", "user"),
)
# These would point the child at torchkeeper's own Python.
_NOT_INHERITED = ("PYTHONHOME", "PYTHONSTARTUP", "PYTHONINSPECT", "PYTHONWARNINGS", "__PYVENV_LAUNCHER__")


def _with(launch: Launch, values: Mapping[str, Any], source: str) -> Launch:
    values = watched_only({name: str(value) for name, value in values.items() if "\0" not in str(value)})
    sources = {**launch.sources, **dict.fromkeys(values, source)}
    return Launch({**launch.variables, **values}, sources, launch.flags, launch.app_options)


def _after_script(launch: Launch, path: Path, all_exported: bool = False) -> Launch:
    text, known = files.read_text(path, 200_000), {"HOME": str(Path.home()), **launch.variables}
    if all_exported:
        text = re.sub(r"(?m)^(?=\w+=)", "export ", text)
    is_batch = path.suffix.lower() in (".bat", ".cmd")
    script = scripts.parse_batch(text, known, str(path.parent)) if is_batch else scripts.parse_shell(text, known)
    variables, sources = dict(launch.variables), dict(launch.sources)
    for name in watched_names() & script.variables.keys():
        value, line = script.variables[name]
        if value is None:
            variables.pop(name, None)
            sources.pop(name, None)
        else:
            variables[name], sources[name] = value, f"{path}, line {line}"
    return Launch(variables, sources, script.flags or launch.flags, (*launch.app_options, *script.app_options))


def of_user() -> Launch:
    """What any program of this user starts with. The service's own variables may be stale, or none of the app's."""
    launch = Launch()
    folders = os.environ.get("LD_LIBRARY_PATH", "").split(os.pathsep)
    if driver := [folder for folder in folders if folder and os.path.exists(Path(folder, "libcuda.so.1"))]:
        launch = _with(launch, {"LD_LIBRARY_PATH": os.pathsep.join(driver)}, "the system, to find the driver")
    for hive, key, scope in _WINDOWS_VARIABLES:
        values = {name.upper(): os.path.expandvars(str(value)) for name, value in registry.values(hive, key).items()}
        launch = _with(launch, values, f"Windows' {scope} environment variables")
    if os.name == "posix":
        for path in sorted(entry.path for entry in files.entries(Path.home() / ".config" / "environment.d")):
            launch = _after_script(launch, Path(path), all_exported=True)
        for name in _PROFILES:
            launch = _after_script(launch, Path(name).expanduser(), all_exported=name.startswith("/etc"))
    return launch


def of_caller() -> Launch:
    variables, profile = watched_only(os.environ), of_user() if watched_only(os.environ) else Launch()
    return Launch(
        variables,
        {
            name: profile.sources[name] if profile.variables.get(name) == value else "this terminal"
            for name, value in variables.items()
        },
    )


def of_process(process: Process) -> Launch:
    start = Launch(
        flags=scripts.interpreter_flags(process.command[1:]), app_options=scripts.app_options(process.command)
    )
    return _with(start, process.variables(), RUNNING_APP)


def _launcher_scripts(environment: Environment) -> Iterator[Path]:
    ending = ".bat" if layout.platform_of(environment) == "windows" else ".sh"
    yield layout.scripts_folder(environment) / ("activate.bat" if ending == ".bat" else "activate")
    if environment.kind == "conda":
        hooks = files.entries(environment.prefix / "etc" / "conda" / "activate.d")
        yield from sorted(Path(entry.path) for entry in hooks if entry.name.endswith(ending))
    folder, app = environment.app_dir, profile_of(environment.app)
    if folder is None or apps.is_stability_matrix(folder):  # it does not run the app's scripts
        return
    if app.scripts:
        yield from (place / (name + ending) for name in app.scripts for place in (folder, folder / "webui"))
        return
    starters = [
        Path(entry.path)
        for entry in files.entries(folder)
        if re.match(r"run|start|launch|comfy", entry.name, re.I) and entry.name.lower().endswith(ending)
        if "cpu" not in entry.name.lower()
    ]
    if starters:  # of several, people edit the one they use
        yield max(starters, key=lambda path: ((files.signature(path) or (0, 0))[1], -len(path.name)))


def _settings_files(environment: Environment) -> Iterator[tuple[Path, str]]:
    """JSON files that hold variables, and the key they are under."""
    if environment.kind == "conda":
        yield environment.prefix / "conda-meta" / "state", "env_vars"
    if environment.app_dir and apps.is_stability_matrix(environment.app_dir):
        yield environment.app_dir.parent.parent / "settings.json", "EnvironmentVariables"


def _pinokio_files(environment: Environment) -> list[Path]:
    folder = environment.app_dir
    if folder is None or not apps.is_pinokio(folder):
        return []
    return [folder.parents[2] / "ENVIRONMENT", folder.parent / "ENVIRONMENT"]


def launcher_files(environment: Environment) -> list[Path]:
    """Every file that `through_launcher` reads."""
    settings = (path for path, _ in _settings_files(environment))
    return [*_launcher_scripts(environment), *settings, *_pinokio_files(environment)]


def through_launcher(environment: Environment, start: Launch) -> Launch:
    launch, flags = start, profile_of(environment.app).embedded_flags
    if flags and environment.kind == "embedded":
        launch = Launch(start.variables, start.sources, flags)
    for path in _launcher_scripts(environment):
        launch = _after_script(launch, path)
    for path, key in _settings_files(environment):
        data = files.read_json(path)
        if isinstance(data, dict) and isinstance(data.get(key), dict):
            launch = _with(launch, data[key], str(path))
    for path in _pinokio_files(environment):
        launch = _with(_after_script(launch, path, all_exported=True), {"PYTHONNOUSERSITE": "1"}, "Pinokio")
    return launch


def child_variables(environment: Environment, launch: Launch) -> dict[str, str]:
    """The whole environment of a child that runs as the app would."""
    inherited = {
        name: value for name, value in os.environ.items() if name not in watched_names() and name not in _NOT_INHERITED
    }
    folders = [layout.scripts_folder(environment)]
    if environment.kind == "conda" and layout.platform_of(environment) == "windows":
        folders = [environment.prefix, environment.prefix / "Library" / "bin", *folders]
    inherited["PATH"] = os.pathsep.join([*map(str, folders), inherited.get("PATH", os.defpath)])
    return {**inherited, **profile_of(environment.app).sets, **launch.variables}
