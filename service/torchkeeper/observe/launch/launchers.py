"""How an environment's app is started: the variables and flags that a check must use too."""

import contextlib
import os
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from torchkeeper.knowledge.apps import APPS, profile_of
from torchkeeper.knowledge.apps.launchers import PINOKIO, STABILITY_MATRIX
from torchkeeper.knowledge.apps.profile import App
from torchkeeper.knowledge.variables import watched_names, watched_only
from torchkeeper.model import Environment, Launch
from torchkeeper.observe.environments import comfy_desktop, identity, layout
from torchkeeper.observe.launch import stability_matrix
from torchkeeper.observe.launch.scripts import script_reader
from torchkeeper.observe.launch.scripts.starts import OPTIONS_VARIABLES, Context, options_in, program_name
from torchkeeper.observe.launch.scripts.state import UNKNOWN
from torchkeeper.system import files, registry
from torchkeeper.system.processes import Process

RUNNING_APP = "the running app"
_PROFILES = ("/etc/environment", "~/.profile", "~/.bash_profile", "~/.bashrc", "~/.zshenv", "~/.zshrc")
_WINDOWS_VARIABLES: tuple[tuple[registry.Hive, str, str], ...] = (
    ("HKEY_LOCAL_MACHINE", r"SYSTEM\CurrentControlSet\Control\Session Manager\Environment", "system"),
    ("HKEY_CURRENT_USER", "Environment", "user"),
)
_LONGEST_SCRIPT = 200_000
_PREPARING = Context(only_prepares=True)
_Chips = Callable[[], Sequence[str]]
# These would point the child at torchkeeper's own Python.
_NOT_INHERITED = ("PYTHONHOME", "PYTHONSTARTUP", "PYTHONINSPECT", "PYTHONWARNINGS", "__PYVENV_LAUNCHER__")


@dataclass(frozen=True)
class _Reading(Launch):
    """A launch that more scripts will change."""

    # What the next script needs to know, and no result may show: the unknown values, and COMMANDLINE_ARGS.
    private: dict[str, str] = field(default_factory=dict, repr=False)


def _private(launch: Launch) -> dict[str, str]:
    return dict(launch.private) if isinstance(launch, _Reading) else {}


def _keeping(launch: Launch, private: dict[str, str]) -> Launch:
    parts = launch.variables, launch.sources, launch.flags, launch.app_options
    return _Reading(*parts, private=private) if private else Launch(*parts)


def _with(launch: Launch, values: Mapping[str, Any], source: str) -> Launch:
    texts = {name: str(value) for name, value in values.items() if "\0" not in str(value)}
    watched = watched_only(texts)
    private = {name: value for name, value in _private(launch).items() if name not in watched}
    private |= {name: texts[name] for name in OPTIONS_VARIABLES if name in texts}
    sources = {**launch.sources, **dict.fromkeys(watched, source)}
    return _keeping(replace(launch, variables={**launch.variables, **watched}, sources=sources), private)


def _script_text(path: Path) -> str:
    """cmd reads a script in the code page that `chcp` chooses, or else in the console's, such as GBK."""
    raw = files.first_bytes(path, _LONGEST_SCRIPT)
    text = files.decode_text(raw)
    is_unicode = b"\0" in raw or raw.decode(errors="ignore").encode() == raw
    if path.suffix.lower() in (".bat", ".cmd") and not is_unicode:
        chosen = re.search(r"(?im)^\W*chcp +(\d{3,5})", text)
        with contextlib.suppress(LookupError):  # only Windows has a console's
            return files.decode_text(raw, f"cp{chosen[1]}" if chosen else "oem")
    return text


def _read(
    launch: Launch, path: Path, context: Context = _PREPARING, all_exported: bool = False
) -> script_reader.Script:
    text, names = _script_text(path), watched_names() | OPTIONS_VARIABLES
    capitals = text.upper()
    if not text or (context.only_prepares and not any(name in capitals for name in names)):
        return script_reader.Script()  # most login and activate scripts, which the service reads at every rescan
    if (files.signature(path) or (0, 0))[0] > _LONGEST_SCRIPT:
        return script_reader.Script(unknown=dict.fromkeys(names, UNKNOWN))
    if all_exported:
        text = re.sub(r"(?m)^(?=\w+=)", "export ", text)
    known = {**launch.variables, **_private(launch)}
    if path.suffix.lower() in (".bat", ".cmd"):
        return script_reader.parse_batch(text, {"USERPROFILE": str(Path.home()), **known}, str(path.parent), context)
    return script_reader.parse_shell(text, {"HOME": str(Path.home()), **known}, context)


def _after_script(launch: Launch, path: Path, context: Context = _PREPARING, all_exported: bool = False) -> Launch:
    return _after(launch, _read(launch, path, context, all_exported), path)


def _after(launch: Launch, script: script_reader.Script, path: Path) -> Launch:
    variables, sources, private = dict(launch.variables), dict(launch.sources), _private(launch)
    for name in sorted((watched_names() | OPTIONS_VARIABLES) & {*script.variables, *script.unknown}):
        value, line = script.variables.get(name) or (script.unknown[name], 0)
        for values in (variables, sources, private):
            values.pop(name, None)
        if value is not None and (name in script.unknown or name in OPTIONS_VARIABLES):
            private[name] = value
        elif value is not None:
            variables[name], sources[name] = value, f"{path}, line {line}"
    options = (*launch.app_options, *script.app_options)
    return _keeping(Launch(variables, sources, script.flags or launch.flags, options), private)


def _finished(launch: Launch, apps_in_question: Iterable[App]) -> Launch:
    values = (_private(launch).get(app.options_variable or "") for app in apps_in_question)
    options = (*(option for value in values for option in options_in(value)), *launch.app_options)
    unknown = tuple(watched_only(_private(launch)))
    return Launch(launch.variables, launch.sources, launch.flags, tuple(dict.fromkeys(options)), unknown)


def _path_to_driver() -> dict[str, str]:
    folders = os.environ.get("LD_LIBRARY_PATH", "").split(os.pathsep)
    driver = [folder for folder in folders if folder and os.path.exists(Path(folder, "libcuda.so.1"))]
    return {"LD_LIBRARY_PATH": os.pathsep.join(driver)} if driver else {}


def of_user() -> Launch:
    """What any program of this user starts with. The service's own variables may be stale, or none of the app's."""
    launch = _with(Launch(), _path_to_driver(), "the system, to find the driver")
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
    sources = {
        name: profile.sources[name] if profile.variables.get(name) == value else "this terminal"
        for name, value in variables.items()
    }
    private = {name: os.environ[name] for name in OPTIONS_VARIABLES if name in os.environ}
    return _keeping(Launch(variables, sources), private)


def of_process(process: Process) -> Launch:
    start = Launch(
        flags=script_reader.interpreter_flags(process.command[1:]),
        app_options=script_reader.app_options(process.command),
    )
    named = {program_name(word) for word in process.command}
    running = (app for app in APPS if named.intersection(app.entry_scripts))
    return _finished(_with(start, process.variables(), RUNNING_APP), running)


def _script_ending(environment: Environment) -> str:
    return ".bat" if layout.platform_of(environment) == "windows" else ".sh"


def _activate_scripts(environment: Environment) -> Iterator[Path]:
    ending = _script_ending(environment)
    yield layout.scripts_folder(environment) / ("activate.bat" if ending == ".bat" else "activate")
    if environment.kind == "conda":
        hooks = files.entries(environment.prefix / "etc" / "conda" / "activate.d")
        yield from sorted(Path(entry.path) for entry in hooks if entry.name.endswith(ending))


def _launcher_scripts(environment: Environment) -> Iterator[Path]:
    folder, app, ending = environment.app_dir, profile_of(environment.app), _script_ending(environment)
    if folder is None or identity.is_stability_matrix(folder):  # it does not run the app's scripts
        return
    if comfy_desktop.record_of(environment.prefix):  # nor does this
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


def _conda_state(environment: Environment) -> list[Path]:
    return [environment.prefix / "conda-meta" / "state"] if environment.kind == "conda" else []


def _matrix_app(environment: Environment) -> Path | None:
    """The app's folder, if Stability Matrix starts it."""
    return environment.app_dir if environment.app_dir and identity.is_stability_matrix(environment.app_dir) else None


def _pinokio_files(environment: Environment) -> list[Path]:
    folder = environment.app_dir
    if folder is None or not identity.is_pinokio(folder):
        return []
    return [folder.parents[2] / "ENVIRONMENT", folder.parent / "ENVIRONMENT"]


def _is_handed_down(environment: Environment, name: str) -> bool:
    return not (PINOKIO.drops and re.fullmatch(PINOKIO.drops, name) and _pinokio_files(environment))


def launcher_files(environment: Environment) -> list[Path]:
    """The files in which a user changes how the app starts."""
    matrix = [stability_matrix.settings_file(folder)] if (folder := _matrix_app(environment)) else []
    scripted = [*_activate_scripts(environment), *_launcher_scripts(environment)]
    desktop = [record.file] if (record := comfy_desktop.record_of(environment.prefix)) else []
    return [*scripted, *_conda_state(environment), *matrix, *desktop, *_pinokio_files(environment)]


def _only(launch: Launch, is_kept: Callable[[str], bool]) -> Launch:
    variables, sources, private = (
        {name: value for name, value in values.items() if is_kept(name)}
        for values in (launch.variables, launch.sources, _private(launch))
    )
    return _keeping(replace(launch, variables=variables, sources=sources), private)


def _after_pinokio_file(launch: Launch, path: Path) -> Launch:
    script = _read(launch, path, all_exported=True)
    script.variables = {name: found for name, found in script.variables.items() if found[0]}  # it skips empty ones
    return _with(_after(launch, script, path), PINOKIO.sets, PINOKIO.name)


def _after_stability_matrix(launch: Launch, environment: Environment, folder: Path, chips: _Chips) -> Launch:
    is_windows = layout.platform_of(environment) == "windows"
    for setting in STABILITY_MATRIX.windows_rocm.get(environment.app or "", ()) if is_windows else ():
        launch = _with(launch, setting.variables, STABILITY_MATRIX.name) if setting.fits(chips()) else launch
    variables, options = stability_matrix.read(folder)
    launch = replace(launch, app_options=(*launch.app_options, *options))
    return _with(launch, variables, str(stability_matrix.settings_file(folder)))


def _after_comfy_desktop(launch: Launch, record: comfy_desktop.Record) -> Launch:
    base = script_reader.app_options(["--base-directory", str(record.base)]) if record.base else ()
    options = (*launch.app_options, *base, *options_in(record.options))
    launch = replace(launch, flags=comfy_desktop.PYTHON_FLAGS, app_options=options)
    return _with(launch, record.variables, str(record.file))


def _after_inner_launcher(launch: Launch, environment: Environment, app: App, chips: _Chips) -> Launch:
    """What it exports depends on what lspci prints, so that is in the profile and not worked out from the script."""
    if not (app.exports and environment.app_dir) or layout.platform_of(environment) == "windows":
        return launch
    exported = next((setting.variables for setting in app.exports if setting.fits(chips())), {})
    for path in (environment.app_dir / name for name in app.inner_launchers if exported and name.endswith(".sh")):
        text = files.read_text(path, _LONGEST_SCRIPT)
        written = {name: value for name, value in exported.items() if re.search(rf"(?m)^[^#\n]*{name}={value}", text)}
        launch = _with(launch, written, str(path))
    return launch


def through_launcher(environment: Environment, start: Launch, rocm_chips: _Chips = tuple) -> Launch:
    """`rocm_chips` gives the AMD chips that this torch can use. Some launchers set variables for them."""
    launch, app = _only(start, lambda name: _is_handed_down(environment, name)), profile_of(environment.app)
    if app.embedded_flags and environment.kind == "embedded":
        launch = replace(launch, flags=app.embedded_flags)
    for path in _pinokio_files(environment):
        launch = _after_pinokio_file(launch, path)
    activated: set[str] = set()
    for_hooks = {"CONDA_PREFIX": str(environment.prefix)} if environment.kind == "conda" else {}
    for path in _activate_scripts(environment):
        script = _read(_keeping(launch, _private(launch) | for_hooks), path)
        activated |= {*script.variables, *script.unknown} & watched_names()
        launch = _after(launch, script, path)
    for path in _launcher_scripts(environment):
        launch = _after_script(launch, path, Context(app, activated=frozenset(activated)))
    for path in _conda_state(environment):
        data = files.read_json(path)
        if isinstance(data, dict) and isinstance(data.get("env_vars"), dict):
            launch = _with(launch, data["env_vars"], str(path))
    if folder := _matrix_app(environment):
        launch = _after_stability_matrix(launch, environment, folder, rocm_chips)
    elif record := comfy_desktop.record_of(environment.prefix):
        launch = _after_comfy_desktop(launch, record)
    else:
        launch = _after_inner_launcher(launch, environment, app, rocm_chips)
    return _finished(launch, [app] if app.entry_scripts else APPS)


def child_variables(environment: Environment, launch: Launch) -> dict[str, str]:
    """The whole environment of a child that runs as the app would."""
    inherited = {
        name: value
        for name, value in os.environ.items()
        if name not in watched_names() and name not in _NOT_INHERITED and _is_handed_down(environment, name)
    }
    folders = [layout.scripts_folder(environment)]
    if environment.kind == "conda" and layout.platform_of(environment) == "windows":
        folders = [environment.prefix, environment.prefix / "Library" / "bin", *folders]
    inherited["PATH"] = os.pathsep.join([*map(str, folders), inherited.get("PATH", os.defpath)])
    # A launcher that makes the library path unknown must not cost the child its driver.
    return {**inherited, **_path_to_driver(), **launch.variables}
