"""Which app an environment belongs to, and the name its owner knows it by."""

import os
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class App:
    id: str
    name: str
    markers: tuple[tuple[str, ...], ...]  # any one group, whose files must all be in the app's folder
    scripts: tuple[str, ...] = ()  # launcher scripts without their ending, in the order they run


_WEBUI_SCRIPTS = ("environment", "webui-user", "webui.settings")
# Forks come before what they were forked from.
APPS = (
    App("comfyui", "ComfyUI", (("main.py", "comfy"), ("ComfyUI/main.py",), ("custom_nodes", "models"))),
    App("forge", "Forge", (("modules_forge",), ("webui/modules_forge",)), _WEBUI_SCRIPTS),
    App("sdnext", "SD.Next", (("installer.py", "webui.py"),), _WEBUI_SCRIPTS),
    App("a1111", "A1111", (("launch.py", "webui.py"), ("webui-user.bat",), ("webui-user.sh",)), _WEBUI_SCRIPTS),
    App("kohya", "kohya_ss", (("kohya_gui.py",), ("kohya_gui",), ("gui.bat", "setup.bat")), ("gui",)),
    App(
        "textgen",
        "text-generation-webui",
        (("one_click.py",), ("installer_files",), ("portable_env",)),
        ("start_windows", "start_linux"),
    ),
)

# Where apps keep their environment, from the app's folder; the one the app uses by default comes first.
ENVIRONMENT_FOLDERS = (
    *("venv", ".venv", "python_embeded", "python_standalone", "python_env", "env", "portable_env"),
    *("installer_files/env", "system/python", "ComfyUI/.venv", "ComfyUI/venv", "app/env", "app/venv"),
    "dlbackend/comfy/python_embeded",
)
_GENERIC_NAMES = {part.lower() for folder in ENVIRONMENT_FOLDERS for part in folder.split("/")} - {"comfyui"} | {
    ".env",
    "server",
}


def by_id(app_id: str | None) -> App | None:
    return next((app for app in APPS if app.id == app_id), None)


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
    nested = f"{prefix.parent.name}/{prefix.name}" in ENVIRONMENT_FOLDERS and prefix.parent.name not in (
        "app",
        "ComfyUI",
    )
    folder = prefix.parent.parent if nested else prefix.parent
    # A home folder that happens to hold ComfyUI does not make every venv in it ComfyUI's.
    owned = prefix.name.lower() in _GENERIC_NAMES or not (folder / "ComfyUI").is_dir()
    app = _app_in(folder) if owned and folder != Path.home() else None
    if is_stability_matrix(folder):
        name = f"{folder.name} (Stability Matrix)"
    elif is_pinokio(folder):
        name = f"{app.name if app else folder.parent.name.removesuffix('.git')} (Pinokio)"
    elif app:
        name = app.name
    else:
        name = next((part for part in reversed(prefix.parts) if part.lower() not in _GENERIC_NAMES), prefix.name)
    return app, folder if app or prefix.name.lower() in _GENERIC_NAMES else None, name
