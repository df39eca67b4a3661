"""The variables and flags to check an environment with, including what was learnt from the running app."""

from functools import cache

from torchkeeper.errors import TorchkeeperError
from torchkeeper.model import Environment, Flags, Launch, digest
from torchkeeper.observe.hardware import other_cards
from torchkeeper.observe.launch import launchers
from torchkeeper.observe.launch.draft import LaunchDraft
from torchkeeper.observe.packages import torch_files
from torchkeeper.observe.packages.fingerprinting import read_hook
from torchkeeper.store.memos import SEEN_LAUNCH, SeenLaunch
from torchkeeper.system import files, paths

_SET_BY_APPS = ("PYTORCH_CUDA_ALLOC_CONF", "PYTORCH_ALLOC_CONF", "CUDA_MODULE_LOADING", "CUDA_VISIBLE_DEVICES")


def _scripted(environment: Environment, start: LaunchDraft) -> Launch:
    @cache
    def rocm_chips() -> list[str]:
        build = torch_files.constants(files.read_utf8(environment.site_packages / "torch" / "version.py"))
        return [card.gfx for card in other_cards.read_cards()[0] if card.gfx] if "hip" in build else []

    return launchers.through_launcher(environment, start, rocm_chips)


def with_hooks_flags(environment: Environment, launch: Launch) -> Launch:
    flags = read_hook(environment).flags
    if flags == Flags() and launch.own_options is None:
        return launch
    from torchkeeper.observe.launch import app_flags  # few environments have any, and every command comes here

    return app_flags.with_flags(environment, launch, flags)


def caller_launch(environment: Environment) -> Launch:
    """The settings that a command checks with: the terminal's, the launcher's, and any seen only in the running app."""
    return with_hooks_flags(environment, _callers_own(environment))


def _callers_own(environment: Environment) -> Launch:
    own = _scripted(environment, launchers.of_caller())
    try:
        if SEEN_LAUNCH.load(environment.id) is None:
            return own
    except TorchkeeperError:
        return own  # an undo needs no history, and whatever does will say what is wrong with it
    app = _users_own(environment)
    seen = {name: value for name, value in app.variables.items() if app.sources.get(name) == launchers.RUNNING_APP}
    sources = dict.fromkeys(seen, launchers.RUNNING_APP) | own.sources
    unknown = tuple(name for name in own.unknown if name in app.unknown)  # the running app has settled the rest
    options = tuple(dict.fromkeys((*own.app_options, *app.app_options)))
    return Launch(seen | own.variables, sources, own.flags or app.flags, options, unknown)


def launch_digest(settings: Launch) -> str:
    return digest(sorted(settings.variables.items()), settings.flags, settings.app_options)


def _basis(environment: Environment, scripted: Launch) -> str:
    hook = read_hook(environment)
    return digest(launch_digest(scripted), hook.defaults, hook.dropped)


def app_launch(environment: Environment, of_user: LaunchDraft | None = None) -> Launch:
    """The settings that the service checks with."""
    return with_hooks_flags(environment, _users_own(environment, of_user))


def _users_own(environment: Environment, of_user: LaunchDraft | None = None) -> Launch:
    scripted = _scripted(environment, of_user or launchers.of_user())
    seen = SEEN_LAUNCH.load(environment.id)
    return seen.launch if seen and seen.based_on == _basis(environment, scripted) else scripted


def remember_launch(environment: Environment, seen: Launch) -> None:
    scripted, hook = _scripted(environment, launchers.of_user()), read_hook(environment)
    # Windows shows a process's variables as they are now: with our own defaults, and those that the app has set.
    variables = {
        name: value
        for name, value in seen.variables.items()
        if hook.defaults.get(name) != value
        if not (paths.WINDOWS and name in _SET_BY_APPS)
    }
    variables |= {name: value for name, value in scripted.variables.items() if paths.WINDOWS and name in _SET_BY_APPS}
    sources = {
        name: scripted.sources[name] if scripted.variables.get(name) == value else seen.sources[name]
        for name, value in variables.items()
    }
    observed = Launch(variables, sources, seen.flags, seen.app_options)
    SEEN_LAUNCH.save(environment.id, SeenLaunch(observed, _basis(environment, scripted)))


def trigger_of(files_stamp: str | None, launch: str, cards: str) -> str:
    """One value for the files, launch settings and cards. The service checks again when it changes."""
    return f"{files_stamp} {launch} {cards}"
