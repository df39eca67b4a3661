"""What Comfy Desktop's installations.json says about an install.

Source: sources/standalone/index.ts and lib/pythonEnv.ts in Comfy-Org/Comfy-Desktop's src/main.
"""

import os
from pathlib import Path
from typing import Any, NamedTuple

from torchkeeper.system import files

PYTHON_FLAGS = ("-s",)
_DEFAULT_OPTIONS = "--enable-manager"


class Record(NamedTuple):
    file: Path
    code: Path  # the folder of main.py
    base: Path | None  # for an install that was adopted from the old Desktop: its venv, nodes and settings
    options: str
    variables: dict[str, Any]


def record_files() -> list[Path]:
    home = Path.home()
    roaming = Path(os.environ.get("APPDATA") or home / "AppData" / "Roaming")
    folders = (home / ".local/share/comfyui-desktop-2", roaming / "Comfy Desktop", home / ".config/Comfy Desktop")
    return [folder / "installations.json" for folder in folders]


def _path(entry: dict[str, Any], key: str) -> Path | None:
    value = entry.get(key)
    return Path(value) if isinstance(value, str) and os.path.isabs(value) and "\0" not in value else None


def _record(file: Path, entry: dict[str, Any], prefix: Path) -> Record | None:
    install = _path(entry, "installPath")
    if install is None:
        return None
    base = None
    venvs = [install / "ComfyUI" / ".venv", install / "envs" / "default"]
    if entry.get("adopted") is True:
        base = _path(entry, "adoptedBaseDir")
        if python := _path(entry, "adoptedPythonPath"):
            venvs = [python.parent.parent]
        elif base:
            venvs = [base / ".venv"]
        else:
            return None
    if not any(os.path.normcase(os.path.realpath(venv)) == os.path.normcase(prefix) for venv in venvs):
        return None
    options, variables = entry.get("launchArgs"), entry.get("envVars")
    options = options if isinstance(options, str) else _DEFAULT_OPTIONS
    return Record(file, install / "ComfyUI", base, options, variables if isinstance(variables, dict) else {})


def record_of(prefix: Path) -> Record | None:
    for file in filter(os.path.exists, record_files()):
        entries = files.read_json(file)
        if not isinstance(entries, list):
            continue
        for entry in entries:
            if isinstance(entry, dict) and (record := _record(file, entry, prefix)):
                return record
    return None
