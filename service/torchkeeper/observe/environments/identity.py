"""Which app an environment belongs to, and the name its owner knows it by."""

import os
from pathlib import Path

from torchkeeper.knowledge.apps import APPS, by_id
from torchkeeper.knowledge.apps.profile import App
from torchkeeper.observe.environments import comfy_desktop

_OF_APPS = [folder for app in APPS for folder in app.environment_folders]
# Apps that are often unpacked as a folder of their own name, inside the one that the user names.
_OWN_FOLDERS = [app.name for app in APPS if any(folder.startswith(f"{app.name}/") for folder in _OF_APPS)]
_OF_APPS.sort(key=lambda folder: folder.partition("/")[0] in _OWN_FOLDERS)  # the outer app's environment goes first
_OF_PINOKIO = ("env", "app/env", "app/venv")
# Where apps keep their environment, from the app's folder. The nearest comes first, as apps use that by default.
ENVIRONMENT_FOLDERS = tuple(
    sorted(dict.fromkeys(("venv", ".venv", *_OF_APPS, *_OF_PINOKIO)), key=lambda folder: folder.count("/"))
)
_GENERIC_NAMES = {".env", "server"} | {
    part.lower() for folder in ENVIRONMENT_FOLDERS for part in folder.split("/") if part not in _OWN_FOLDERS
}


def _app_in(folder: Path) -> App | None:
    def has(names: tuple[str, ...]) -> bool:
        return all(os.path.lexists(folder / name) for name in names)

    return next((app for app in APPS if any(map(has, app.markers))), None)


def is_stability_matrix(folder: Path) -> bool:
    return folder.parent.name == "Packages"


def is_pinokio(folder: Path) -> bool:
    return folder.name == "app" and folder.parent.parent.name == "api"


def identify(prefix: Path) -> tuple[App | None, Path | None, str]:
    """The app, its folder, and a name for the environment."""
    is_listed = f"{prefix.parent.name}/{prefix.name}" in ENVIRONMENT_FOLDERS
    folder = prefix.parent.parent if is_listed and prefix.parent.name not in ("app", *_OWN_FOLDERS) else prefix.parent
    # A home folder that happens to hold ComfyUI does not make every venv in it ComfyUI's.
    owned = prefix.name.lower() in _GENERIC_NAMES or not any((folder / name).is_dir() for name in _OWN_FOLDERS)
    app = _app_in(folder) if owned and folder != Path.home() else None
    if app is None and (desktop := comfy_desktop.record_of(prefix)):
        app, folder = by_id("comfyui"), desktop.base or desktop.code
    if is_stability_matrix(folder):
        name = f"{folder.name} (Stability Matrix)"
    elif is_pinokio(folder):
        name = f"{app.name if app else folder.parent.name.removesuffix('.git')} (Pinokio)"
    elif app:
        name = app.name
    else:
        name = next((part for part in reversed(prefix.parts) if part.lower() not in _GENERIC_NAMES), prefix.name)
    has_own_folder = app is not None or prefix.name.lower() in _GENERIC_NAMES
    return app, (folder if has_own_folder else None), name
