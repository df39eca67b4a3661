"""Who is using an environment: an installer, or the app."""

import os
import re
import shutil
from collections.abc import Sequence
from itertools import pairwise
from pathlib import Path

from torchkeeper.knowledge.apps import APPS
from torchkeeper.model import Environment
from torchkeeper.observe.environments.locate import prefix_of
from torchkeeper.system import loaded, processes
from torchkeeper.system.processes import Process

UV_LOCK = ".lock"  # in a venv's prefix; uv holds it while it installs
_CHANGING = {"install", "uninstall", "sync", "add", "remove", "update", "upgrade", "create"}
_ENTRY_SCRIPTS = {script for app in APPS for script in app.entry_scripts}
_TARGET_OPTIONS = ("--python", "-p", "--prefix", "--target", "-t")


def _stem(word: str) -> str:
    return re.sub(r"(-script\.py|[\d.]*(\.exe)?)$", "", os.path.basename(word).lower(), count=1)


def _absolute(process: Process, word: str) -> Path:
    if os.path.isabs(word):
        return Path(word)
    return (process.cwd() or Path(os.sep)) / word


def interpreter_of(process: Process) -> Path | None:
    """The process's Python, by the path that started it. The OS reports the base Python for every venv."""
    first = process.command[0] if process.command else ""
    if _stem(first) not in ("python", "pythonw"):
        return process.executable()
    if os.path.dirname(first):
        return _absolute(process, first)
    found = shutil.which(first, path=process.variables().get("PATH", ""))
    return Path(found) if found else process.executable()


def _is_python_of(interpreter: Path | None, environment: Environment) -> bool:
    home = prefix_of(environment.python) if environment.kind == "user" else environment.prefix
    return interpreter is not None and prefix_of(interpreter) == home


def _runs_in(process: Process, environment: Environment) -> bool:
    return _is_python_of(interpreter_of(process), environment)


def option_words(command: Sequence[str]) -> list[str]:
    """With --name=value as two words."""
    words = []
    for word in command:
        words += word.split("=", 1) if word.startswith("--") else [word]
    return words


def option_values(command: Sequence[str], names: Sequence[str]) -> list[str]:
    return [value for name, value in pairwise(option_words(command)) if name in names]


def _installer_name(process: Process) -> str | None:
    if not _CHANGING & set(process.command):
        return None
    names = [_stem(word) for word in process.command[:6]]
    if any(word.endswith("__pip-runner__.py") or word == "-mpip" for word in process.command):
        names.append("pip")
    return next((name for name in names if name in ("uv", "pip", "conda", "mamba", "micromamba")), None)


def _installs_into(process: Process, tool: str, environment: Environment) -> bool:
    named = [_absolute(process, value) for value in option_values(process.command, _TARGET_OPTIONS)]
    if targets := [path for path in named if os.path.lexists(path)]:
        places = (prefix_of(path) if os.path.isfile(path) else Path(os.path.realpath(path)) for path in targets)
        return any(place in (environment.prefix, environment.site_packages) for place in places)
    if tool == "pip" or (tool == "uv" and _stem(process.command[0]) in ("python", "pythonw")):
        return _runs_in(process, environment)
    if tool == "uv" and (python := process.variables().get("UV_INTERNAL__PARENT_INTERPRETER")):  # from python -m uv
        return _is_python_of(Path(python), environment)
    if names := option_values(process.command, ("-n", "--name")):
        return environment.prefix.name in names
    activated = process.variables().get("VIRTUAL_ENV" if tool == "uv" else "CONDA_PREFIX")
    return Path(os.path.realpath(activated or _absolute(process, ".venv"))) == environment.prefix


def installers(environment: Environment, running: Sequence[Process]) -> list[Process]:
    return [each for each in running if (tool := _installer_name(each)) and _installs_into(each, tool, environment)]


def _installer_among(running: Sequence[Process], environment: Environment) -> str | None:
    return next((f"{_installer_name(each)} (process {each.pid})" for each in installers(environment, running)), None)


def scripts_among(running: Sequence[Process], environment: Environment) -> list[Path]:
    """The scripts that those of the processes run which use the environment's Python."""
    scripts = []
    for process in running:
        script = next((word for word in process.command if word.endswith(".py")), None)
        if script and _runs_in(process, environment):
            scripts.append(_absolute(process, script))
    return list(dict.fromkeys(scripts))


def installer(environment: Environment, running: Sequence[Process] | None = None) -> str | None:
    """Names the pip, uv or conda that is changing the environment, if one is."""
    seen = _installer_among(processes.python_processes() if running is None else running, environment)
    if seen is None and processes.is_flocked(environment.prefix / UV_LOCK):
        return "uv"
    return seen


def is_ours(process: Process) -> bool:
    """Whether it is a command, the service or its child, the tray, the window, or a probe."""
    programs = ("torchkeeper", "torchkeeper-tray", "torchkeeper_tray", "torchkeeper_window")
    return is_probe(process) or any(_stem(word) in programs for word in process.command[:4])


def uses_torch(process: Process, environment: Environment) -> bool:
    torch = os.path.normcase(os.path.realpath(environment.site_packages / "torch")) + os.sep
    # Windows names a library as it was asked for, perhaps through a junction.
    candidates = (path for path in loaded.libraries(process.pid) if f"{os.sep}torch{os.sep}" in path.lower())
    return any(os.path.normcase(os.path.realpath(path)).startswith(torch) for path in candidates)


def _is_app(process: Process, environment: Environment) -> bool:
    """Whether the process uses the environment. A shared Python counts only once it has loaded this torch."""
    if is_ours(process) or _installer_name(process):
        return False
    shared = environment.kind in ("system", "user")
    return (not shared and _runs_in(process, environment)) or uses_torch(process, environment)


def app_process(environment: Environment, running: Sequence[Process] | None = None) -> Process | None:
    """A process that runs in the environment."""
    candidates = processes.python_processes() if running is None else running
    return next((process for process in candidates if _is_app(process, environment)), None)


def process_using(environment: Environment) -> str | None:
    """Names an installer or an app. It goes by processes alone, so the holder of uv's lock can ask."""
    running = processes.python_processes()
    if name := _installer_among(running, environment):
        return name
    app = app_process(environment, running)
    return describe(app) if app else None


def app_processes(environment: Environment) -> list[Process]:
    return [process for process in processes.python_processes() if _is_app(process, environment)]


def is_probe(process: Process) -> bool:
    ours = ("torchkeeper_probe.py", "torchkeeper_app_probe.py", "nvml_reader.py", "load_reader.py")
    return any(os.path.basename(word) in ours for word in process.command)


def is_the_app(process: Process, environment: Environment) -> bool:
    """Whether this is the app's main process. Side scripts and workers run with settings of their own."""
    if environment.app and not any(os.path.basename(word) in _ENTRY_SCRIPTS for word in process.command):
        return False
    parents = processes.python_processes(process.parent_pids())
    return not any(uses_torch(parent, environment) for parent in parents)


def describe(process: Process) -> str:
    script = next((os.path.basename(word) for word in process.command[1:] if word.endswith(".py")), None)
    name = f"{process.name} {script}" if script else process.name
    return f"{name} (process {process.pid})"
