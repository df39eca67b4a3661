"""How an environment's app is started: the variables and flags that a check must use too."""

import contextlib
import os
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path

from torchkeeper.knowledge.app_options import read_options
from torchkeeper.knowledge.apps import APPS, profile_of
from torchkeeper.knowledge.apps.launchers import PINOKIO, STABILITY_MATRIX
from torchkeeper.knowledge.apps.profile import App
from torchkeeper.knowledge.variables import watched_names
from torchkeeper.model import Environment, Launch
from torchkeeper.observe.environments import comfy_desktop, identity, layout
from torchkeeper.observe.launch import stability_matrix
from torchkeeper.observe.launch.draft import LaunchDraft
from torchkeeper.observe.launch.scripts import script_reader
from torchkeeper.observe.launch.scripts.script_reader import Script
from torchkeeper.observe.launch.scripts.starts import OPTIONS_VARIABLES, Context, options_in, program_name, python_flags
from torchkeeper.observe.launch.scripts.state import UNKNOWN
from torchkeeper.system import files, paths, registry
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


def _batch_text(path: Path) -> str:
    """cmd reads a script in the code page that `chcp` chooses, or else in the console's, such as GBK."""
    raw = files.first_bytes(path, _LONGEST_SCRIPT)
    if chosen := re.search(rb"(?im)^\W*chcp +(\d{3,5})", raw):
        with contextlib.suppress(LookupError):  # cmd ignores a code page that does not exist
            return files.decode_text(raw, f"cp{int(chosen[1])}")
    return files.decode_text(raw, "oem" if paths.WINDOWS else "utf-8")


def _read(path: Path, known: Mapping[str, str], context: Context = _PREPARING, all_exported: bool = False) -> Script:
    """`all_exported` is for files of NAME=value lines, which no shell runs."""
    is_batch = path.suffix.lower() in (".bat", ".cmd")
    text = _batch_text(path) if is_batch else files.read_text(path, _LONGEST_SCRIPT)
    names = watched_names() | OPTIONS_VARIABLES
    capitals = text.upper()
    if not text or (context.only_prepares and not any(name in capitals for name in names)):
        return Script()  # most login and activate scripts, which the service reads at every rescan
    size, _ = files.signature(path) or (0, 0)
    if size > _LONGEST_SCRIPT:
        return Script(unknown=dict.fromkeys(names, UNKNOWN))
    if all_exported:
        text = re.sub(r"(?m)^(?=\w+=)", "export ", text)
    if is_batch:
        return script_reader.parse_batch(text, {"USERPROFILE": str(Path.home()), **known}, str(path.parent), context)
    return script_reader.parse_shell(text, {"HOME": str(Path.home()), **known}, context)


def _apply_script(draft: LaunchDraft, path: Path, context: Context = _PREPARING, all_exported: bool = False) -> None:
    draft.apply(_read(path, draft.inherited(), context, all_exported), path)


def _path_to_driver() -> dict[str, str]:
    folders = os.environ.get("LD_LIBRARY_PATH", "").split(os.pathsep)
    driver = [folder for folder in folders if folder and os.path.exists(Path(folder, "libcuda.so.1"))]
    return {"LD_LIBRARY_PATH": os.pathsep.join(driver)} if driver else {}


def of_user() -> LaunchDraft:
    """What any program of this user starts with. The service's own variables may be stale, or none of the app's."""
    draft = LaunchDraft()
    draft.set_variables(_path_to_driver(), "the system, to find the driver")
    for hive, key, scope in _WINDOWS_VARIABLES:
        values = {name.upper(): os.path.expandvars(str(value)) for name, value in registry.values(hive, key).items()}
        draft.set_variables(values, f"Windows' {scope} environment variables")
    if os.name == "posix":
        for path in sorted(entry.path for entry in files.entries(Path.home() / ".config" / "environment.d")):
            _apply_script(draft, Path(path), all_exported=True)
        for name in _PROFILES:
            _apply_script(draft, Path(name).expanduser(), all_exported=name.startswith("/etc"))
    return draft


def of_caller() -> LaunchDraft:
    """What this process was started with. A variable that a login script sets is credited to that script."""
    draft = LaunchDraft()
    draft.set_variables(dict(os.environ), "this terminal")
    if draft.variables:
        at_login = of_user()
        for name, value in draft.variables.items():
            if at_login.variables.get(name) == value:
                draft.sources[name] = at_login.sources[name]
    return draft


def users_command(process: Process) -> list[str]:
    """After a restart, the command also has what our hook gave the start before."""
    from torchkeeper.payload import launch_flags

    return launch_flags.as_given(process.command, process.variables().get(launch_flags.NOTE))


def of_process(process: Process) -> Launch:
    draft = LaunchDraft(flags=python_flags(process.command[1:]), app_options=read_options(users_command(process)))
    draft.set_variables(process.variables(), RUNNING_APP)
    named = {program_name(word) for word in process.command}
    return draft.finish(app for app in APPS if named.intersection(app.entry_scripts))


def _script_ending(environment: Environment) -> str:
    return ".bat" if layout.platform_of(environment) == "windows" else ".sh"


def _activate_scripts(environment: Environment) -> Iterator[Path]:
    ending = _script_ending(environment)
    yield layout.scripts_folder(environment) / ("activate.bat" if ending == ".bat" else "activate")
    if environment.kind == "conda":
        hooks = files.entries(environment.prefix / "etc" / "conda" / "activate.d")
        yield from sorted(Path(entry.path) for entry in hooks if entry.name.endswith(ending))


def _launcher_scripts(environment: Environment) -> Iterator[Path]:
    folder = environment.app_dir
    app = profile_of(environment.app)
    ending = _script_ending(environment)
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


def _is_inherited(environment: Environment, name: str) -> bool:
    """Pinokio keeps some of the user's variables from its apps."""
    return not (PINOKIO.drops and re.fullmatch(PINOKIO.drops, name) and _pinokio_files(environment))


def launcher_files(environment: Environment) -> list[Path]:
    """The files in which a user changes how the app starts."""
    found = [*_activate_scripts(environment), *_launcher_scripts(environment), *_conda_state(environment)]
    if folder := _matrix_app(environment):
        found.append(stability_matrix.settings_file(folder))
    if record := comfy_desktop.record_of(environment.prefix):
        found.append(record.file)
    return found + _pinokio_files(environment)


def _apply_pinokio_file(draft: LaunchDraft, path: Path) -> None:
    script = _read(path, draft.inherited(), all_exported=True)
    # Pinokio skips empty values.
    script.variables = {name: (value, line) for name, (value, line) in script.variables.items() if value}
    draft.apply(script, path)
    draft.set_variables(PINOKIO.sets, PINOKIO.name)


def _apply_activate_scripts(draft: LaunchDraft, environment: Environment) -> frozenset[str]:
    """Returns the watched variables that they change."""
    changed: set[str] = set()
    for path in _activate_scripts(environment):
        known = draft.inherited()
        if environment.kind == "conda":
            known["CONDA_PREFIX"] = str(environment.prefix)
        script = _read(path, known)
        changed.update(script.variables, script.unknown)
        draft.apply(script, path)
    return frozenset(changed & watched_names())


def _apply_stability_matrix(draft: LaunchDraft, environment: Environment, folder: Path, chips: _Chips) -> None:
    if layout.platform_of(environment) == "windows":
        for setting in STABILITY_MATRIX.windows_rocm.get(environment.app or "", ()):
            if setting.fits(chips()):
                draft.set_variables(setting.variables, STABILITY_MATRIX.name)
    variables, options = stability_matrix.read(folder)
    draft.app_options += options
    draft.set_variables(variables, str(stability_matrix.settings_file(folder)))


def _apply_comfy_desktop(draft: LaunchDraft, record: comfy_desktop.Record) -> None:
    draft.flags = comfy_desktop.PYTHON_FLAGS
    if record.base:
        draft.app_options += read_options(["--base-directory", str(record.base)])
    draft.app_options += options_in(record.options)
    draft.set_variables(record.variables, str(record.file))


def _apply_inner_launcher(draft: LaunchDraft, environment: Environment, app: App, chips: _Chips) -> None:
    """What it exports depends on what lspci prints, so that is in the profile and not worked out from the script."""
    if not (app.exports and environment.app_dir) or layout.platform_of(environment) == "windows":
        return
    exported = next((setting.variables for setting in app.exports if setting.fits(chips())), None)
    if not exported:
        return
    for script_name in app.inner_launchers:
        if not script_name.endswith(".sh"):
            continue
        path = environment.app_dir / script_name
        text = files.read_text(path, _LONGEST_SCRIPT)
        written = {name: value for name, value in exported.items() if re.search(rf"(?m)^[^#\n]*{name}={value}", text)}
        draft.set_variables(written, str(path))


def through_launcher(environment: Environment, start: LaunchDraft | Launch, rocm_chips: _Chips = tuple) -> Launch:
    """What the app gets if its launcher is run with `start`, as from `of_user` or `of_caller`.

    `rocm_chips` gives the AMD chips that this torch can use. Some launchers set variables for them.
    """
    app = profile_of(environment.app)
    draft = LaunchDraft.starting_from(start)
    draft.keep_only(lambda name: _is_inherited(environment, name))
    if app.embedded_flags and environment.kind == "embedded":
        draft.flags = app.embedded_flags
    for path in _pinokio_files(environment):
        _apply_pinokio_file(draft, path)
    activated = _apply_activate_scripts(draft, environment)
    for path in _launcher_scripts(environment):
        _apply_script(draft, path, Context(app, activated=activated))
    for path in _conda_state(environment):
        data = files.read_json(path)
        if isinstance(data, dict) and isinstance(data.get("env_vars"), dict):
            draft.set_variables(data["env_vars"], str(path))
    if folder := _matrix_app(environment):
        _apply_stability_matrix(draft, environment, folder, rocm_chips)
    elif record := comfy_desktop.record_of(environment.prefix):
        _apply_comfy_desktop(draft, record)
    else:
        _apply_inner_launcher(draft, environment, app, rocm_chips)
    return draft.finish([app] if app.entry_scripts else APPS)


def child_variables(environment: Environment, launch: Launch) -> dict[str, str]:
    """The whole environment of a child that runs as the app would."""
    inherited = {
        name: value
        for name, value in os.environ.items()
        if name not in watched_names() and name not in _NOT_INHERITED and _is_inherited(environment, name)
    }
    folders = [layout.scripts_folder(environment)]
    if environment.kind == "conda" and layout.platform_of(environment) == "windows":
        folders = [environment.prefix, environment.prefix / "Library" / "bin", *folders]
    inherited["PATH"] = os.pathsep.join([*map(str, folders), inherited.get("PATH", os.defpath)])
    # A launcher that makes the library path unknown must not cost the child its driver.
    return {**inherited, **_path_to_driver(), **launch.variables}
