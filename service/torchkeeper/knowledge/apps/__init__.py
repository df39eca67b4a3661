"""One profile for each app: how to recognise it, how it starts, its options, and the variables that it sets."""

from importlib import import_module

from torchkeeper.knowledge.apps.profile import App

# Forks come before what they were forked from.
_PROFILES = (
    "comfyui",
    "forge",
    "sdnext",
    "a1111",
    "kohya",
    "textgen",
)
APPS: tuple[App, ...] = tuple(import_module(f"{__name__}.{name}").APP for name in _PROFILES)
_ANY_OTHER = App("", "", ())


def by_id(app_id: str | None) -> App | None:
    return next((app for app in APPS if app.id == app_id), None)


def profile_of(app_id: str | None) -> App:
    """An environment with no known app gets a profile with every default."""
    return by_id(app_id) or _ANY_OTHER
