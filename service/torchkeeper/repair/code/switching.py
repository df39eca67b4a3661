"""Switches nodes off and on, in the way that their app and its manager understand."""

import json
import os
from collections.abc import Sequence
from pathlib import Path

from torchkeeper.errors import Refused
from torchkeeper.model import Environment, Launch
from torchkeeper.observe.apps import app_parts
from torchkeeper.observe.apps.app_folders import AppFolders
from torchkeeper.observe.apps.app_parts import OFF_ENDING
from torchkeeper.observe.code.places import Place, copy_number
from torchkeeper.repair.code import file_changes
from torchkeeper.repair.code.file_changes import File, FileChanges
from torchkeeper.system import files

_SETTING = "disabled_extensions"


def _name_when_off(place: Place) -> str:
    name = place.path.name
    off = (Path(entry.path) for entry in files.entries(place.path.parent) if entry.name.endswith(OFF_ENDING))
    numbers = [
        copy_number(path)
        for path in off
        if path.name.lower().startswith((f"{name}{OFF_ENDING}".lower(), f"{name}@".lower()))
    ]
    return f"{name}@{max(numbers) + 1}{OFF_ENDING}" if numbers else f"{name}{OFF_ENDING}"


def _by_name(place: Place) -> FileChanges:
    folder = place.path_when_on.parent
    if not place.is_on and os.path.lexists(place.path_when_on):
        raise Refused(
            f"{place.name} cannot be switched on while {place.path_when_on} is there. Switch that one off first."
        )
    target = _name_when_off(place) if place.is_on else place.path_when_on.name
    return FileChanges(folder, file_changes.home_of(place), renamed={place.path.relative_to(folder).as_posix(): target})


def _by_setting(folders: AppFolders, nodes: Sequence[Place]) -> FileChanges:
    if folders.settings is None:
        raise Refused("The app's settings file was not found. Nothing was changed.")
    file = files.real(folders.settings)
    present = file_changes.read(file)
    settings = files.read_json(file) if os.path.lexists(file) else {}
    if not isinstance(settings, dict) or not isinstance(settings.get(_SETTING, []), list):
        raise Refused(f"There is a mistake in {file}, so it was left as it is.")
    names = [name for name in settings.get(_SETTING, []) if not any(name == node.path.name for node in nodes)]
    settings[_SETTING] = names + [node.path.name for node in nodes if node.is_on]
    content = json.dumps(settings, indent=4).encode()
    return FileChanges(
        file.parent, file.parent, {file.name: present._replace(content=content) if present else File(content)}
    )


def switches(environment: Environment, launch: Launch, nodes: Sequence[Place]) -> list[FileChanges]:
    """What turns each of these off if it is on, and on if it is off."""
    located = app_parts.code_of(environment)
    if not (located and nodes):
        return []
    code, root = located
    if code.settings is None:
        return [_by_name(node) for node in nodes]
    for node in nodes:
        if node.path.name in code.always_off:
            raise Refused(f"{node.name} cannot be switched on: this app never loads it.")
    return [_by_setting(AppFolders(code, root, environment, launch), nodes)]
