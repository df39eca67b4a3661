"""What Stability Matrix's settings.json says about starting an app."""

from pathlib import Path, PureWindowsPath
from typing import Any

from torchkeeper.knowledge.app_options import OF_PATHS
from torchkeeper.observe.launch.scripts.starts import options_in
from torchkeeper.system import files


def settings_file(app_folder: Path) -> Path:
    return app_folder.parent.parent / "settings.json"


def _records(value: Any) -> list[dict[str, Any]]:
    return [item for item in value if isinstance(item, dict)] if isinstance(value, list) else []


def _variables(settings: dict[str, Any]) -> dict[str, Any]:
    """From its version 2.16 on they are a list, which outranks the older table."""
    if listed := _records(settings.get("UserEnvironmentVariablesList")):
        return {str(item.get("Key")): item.get("Value") or "" for item in listed if item.get("IsEnabled", True)}
    table = settings.get("EnvironmentVariables")
    return table if isinstance(table, dict) else {}


def _option(record: dict[str, Any]) -> str:
    name, value = str(record.get("Name", "")), record.get("OptionValue")
    if value is True:
        return name
    if value is False or value in (None, ""):
        return ""
    is_bare_path = name in OF_PATHS and '"' not in str(value)
    return f'{name} "{value}"' if is_bare_path else f"{name} {value}"


def read(app_folder: Path) -> tuple[dict[str, Any], tuple[str, ...]]:
    """The user's variables, and those of the app's launch options that a rule reads."""
    settings = files.read_json(settings_file(app_folder))
    settings = settings if isinstance(settings, dict) else {}
    arguments = ""
    for package in _records(settings.get("InstalledPackages")):
        if PureWindowsPath(str(package.get("LibraryPath"))).name == app_folder.name:
            arguments = " ".join(map(_option, _records(package.get("LaunchArgs"))))
            break
    return _variables(settings), options_in(arguments)
