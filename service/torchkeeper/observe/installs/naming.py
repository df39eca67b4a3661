"""Says who ran an installer. The sources for ComfyUI-Manager are its manager_core.py and prestartup_script.py."""

import re

from torchkeeper import secrets
from torchkeeper.knowledge.apps import profile_of
from torchkeeper.model import Environment, Event, Origin
from torchkeeper.observe.apps import app_parts
from torchkeeper.observe.installs.notes import Note
from torchkeeper.payload.guard import callers
from torchkeeper.system import files
from torchkeeper.wording import one_line

_MANAGER = re.compile(r"comfyui[-_]manager", re.IGNORECASE)
_PROGRAMS = {r"stability ?matrix": "Stability Matrix", r"pinokio": "Pinokio", r"comfy(ui| ?desktop)\b": "Comfy Desktop"}


def app_folder(environment: Environment) -> str | None:
    return str(environment.app_dir) if environment.app_dir else None


def _node(note: Note, environment: Environment) -> str | None:
    names = (callers.node_of(str(path), app_folder(environment)) for path in (*note.scripts, *note.files, note.folder))
    return next((one_line(name, 80) for name in names if name and not _MANAGER.fullmatch(name)), None)


def _is_managers(note: Note, environment: Environment) -> bool:
    """It runs inside ComfyUI, and starts each installer in the node's folder."""
    if any(_MANAGER.fullmatch(script.parent.name) for script in note.scripts):
        return True
    code = app_parts.code_of(environment) if environment.app == "comfyui" else None
    if not (code and any(script.name == code[0].entry for script in note.scripts)):
        return False
    names = (entry.name for place in (code[1] / "custom_nodes", note.site) for entry in files.entries(place))
    return bool(callers.node_of(str(note.folder), app_folder(environment))) and any(map(_MANAGER.fullmatch, names))


def _starter(note: Note, environment: Environment) -> str | None:
    app = profile_of(environment.app)
    if app.name and environment.app_dir and any(script.name in app.entry_scripts for script in note.scripts):
        is_launcher = app.code is None or app.code.installs_requirements
        return f"by {app.name}'s launcher" if is_launcher else f"by {app.name} or one of its nodes"
    if note.scripts:
        return f"by the script {one_line(note.scripts[-1].name, 80)}"
    for pattern, name in _PROGRAMS.items():
        if any(re.match(pattern, program, re.IGNORECASE) for program in note.programs):
            return f"by {name}"
    return "by you, in a terminal" if note.in_terminal else None


def origin(note: Note, environment: Environment) -> Origin:
    code = profile_of(environment.app).code
    node = _node(note, environment)
    noun = "extension" if code and code.noun == "extension" else "node"
    starter = _starter(note, environment) or f"with {note.tool}"
    if _is_managers(note, environment):
        by = f"by ComfyUI-Manager for the {noun} {node}" if node else "by ComfyUI-Manager"
    elif node and note.scripts:
        by = f"by the {noun} {node}"
    elif node:
        by = f"{starter}, for the {noun} {node}"
    else:
        by = starter
    is_nodes_wish = bool(node and note.scripts)
    return Origin(
        by, secrets.hide(one_line(note.command, 500)), note.means_torch and not is_nodes_wish, note.stepped_aside
    )


def stop_event(note: Note, environment: Environment) -> Event:
    found = origin(note, environment)
    lines = (*(one_line(line) for line in note.wanted), f"The command was: {found.command}")
    return Event(note.at, "stopped", f"An install {found.by}, to keep {note.kept_package} {note.kept}", lines)
