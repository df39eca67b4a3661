"""Notes the installers that the service sees at work. That needs no guard, and can see a bare uv."""

import contextlib
import time
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from torchkeeper.model import Environment
from torchkeeper.observe.environments import activity
from torchkeeper.observe.installs import naming, notes
from torchkeeper.observe.installs.guard_state import own_installs
from torchkeeper.observe.installs.notes import Note
from torchkeeper.payload.guard import callers, commands, pins
from torchkeeper.payload.guard.holding import FORMAT
from torchkeeper.system.processes import Process


def _command(process: Process) -> commands.Command | None:
    for place, word in enumerate(process.command, 1):
        if tool := commands.tool_of(word):
            return commands.read(tool, process.command[place:])
    return None


def _note_of(process: Process, environment: Environment) -> Note | None:
    command = _command(process)
    folder = process.cwd()
    began = process.started_at()
    if command is None or folder is None or began is None or command.values("dry-run"):
        return None
    above = process.ancestors()
    scripts = [path for path in activity.scripts_among(above, environment) if not commands.tool_of(str(path))]
    own_files, own_scripts = own_installs(environment)
    is_launchers = own_scripts and callers.is_launchers(
        command, str(folder), list(map(str, scripts)), naming.app_folder(environment), own_files, own_scripts
    )
    return Note(
        format=FORMAT,
        site=environment.site_packages,
        tool=command.tool,
        command=command.redacted(),
        began=min(began, time.time()),
        ended=time.time(),
        folder=folder,
        scripts=tuple(reversed(scripts)),
        files=tuple(file for file in map(Path, callers.files_of(command, str(folder))) if file.is_file()),
        programs=tuple(parent.name for parent in above),
        in_terminal=process.is_typed(above),
        means_torch="torch" in command.asked_outright(pins.held(str(environment.site_packages), ())) or is_launchers,
        removes=tuple(wish.name for wish in command.wishes if command.verb == "uninstall"),
    )


class Sightings:
    def __init__(self) -> None:
        self._at_work: dict[str, dict[int, Note | None]] = {}

    def look(self, environment: Environment, running: Sequence[Process]) -> None:
        """Poll this while the environment changes. A note is written once its process is gone."""
        before = self._at_work.pop(environment.id, {})
        now = {}
        for process in activity.installers(environment, running):
            now[process.pid] = before.pop(process.pid, None) or _note_of(process, environment)
        for pid, note in before.items():
            with contextlib.suppress(OSError):
                if note:
                    notes.write(replace(note, ended=time.time()), pid)
        if now:
            self._at_work[environment.id] = now
