"""Runs as pip or uv starts: adds the constraints, and afterwards leaves a note of what happened.

Whatever goes wrong here must leave the installer as it was, so its arguments are changed last.
"""

from __future__ import annotations

import atexit
import contextlib
import json
import logging
import os
import signal
import subprocess
import sys
import time
from pathlib import Path
from typing import Any, Sequence

from . import callers, commands, pins, telling
from .commands import Command

FORMAT = 1
SWITCH = "TORCHKEEPER_GUARD"  # "off" lets one install through
CALLERS = "TORCHKEEPER_SCRIPTS"  # the Python scripts that led here, which the start-up file notes
PROGRAM = "program"  # the file, among the notes, that says where torchkeeper is
STOPPED = ".stopped.json"
_SITE = os.path.dirname(os.path.dirname(os.path.abspath(__file__)))
_has_started = False


def _python_arguments() -> list[str]:
    """Python's own options, and last the script or the module."""
    given: list[str] | None = getattr(sys, "orig_argv", None)
    if given is None:  # before Python 3.10
        import ctypes

        count, words = ctypes.c_int(), ctypes.POINTER(ctypes.c_wchar_p)()
        ctypes.pythonapi.Py_GetArgcArgv(ctypes.byref(count), ctypes.byref(words))
        given = list(words[: count.value])
    return given[1 : len(given) - len(sys.argv) + 1]


def _installs_here(command: Command, program: str) -> bool:
    """pip's own build step has --prefix. `pip --python` starts that Python, where this runs again."""
    if command.values("target", "prefix", "root") or os.environ.get("PIP_TARGET"):
        return False
    if sys.prefix != sys.base_prefix and (command.values("system") or not callers.is_inside(_SITE, sys.prefix)):
        return False
    named = command.values("python")
    if command.tool == "pip":
        return program.endswith("__pip-runner__.py") or not (named or os.environ.get("PIP_PYTHON"))
    return all(callers.is_inside(path if os.path.isdir(path) else os.path.dirname(path), sys.prefix) for path in named)


class _Listener(logging.Handler):
    def __init__(self) -> None:
        super().__init__(logging.INFO)
        self.said = ""

    def emit(self, record: logging.LogRecord) -> None:
        with contextlib.suppress(Exception):
            self.said = f"{self.said[-100_000:]}\n{record.getMessage()}"


class _Install:
    def __init__(self, command: Command, settings: dict[str, Any]) -> None:
        self.command = command
        self.notes = Path(settings["notes"])
        self.began = time.time()
        self.name = f"{int(self.began * 1000)}-{os.getpid()}"
        self.before = pins.installed(_SITE)
        self.folder = os.getcwd()
        self.scripts = [i for i in os.environ.get(CALLERS, "").split(os.pathsep) if i and not commands.tool_of(i)]
        app = settings["app"] and os.path.join(_SITE, settings["app"])
        self.is_launchers = callers.is_launchers(command, self.folder, self.scripts, app, *settings["own"])
        held = pins.held(_SITE, settings["companions"])
        asked = command.asked_outright(held)
        self.is_meant = "torch" in asked or os.environ.get(SWITCH) == "off"
        self.has_stepped_aside = False
        if self.is_meant or command.verb == "uninstall":
            held = {}
        if command.has_unnamed_project:  # it may well be a companion, as SageAttention is built from its folder
            asked |= held.keys() - {"torch", "torchvision", "torchaudio"}
        in_files = (wish for file in callers.files_of(command, self.folder) for wish in commands.wishes_in(file))
        asked |= {
            each.name for each in in_files if each.name in pins.LOOSE and each.wants_other_than(held.get(each.name))
        }
        self.held = {name: version for name, version in held.items() if name not in asked}
        self.constraints = self.notes / f"{self.name}.pins"

    def guarded_arguments(self) -> list[str]:
        """An option, as --isolated ignores the variable and old pips pass it on to builds. An address has no spaces."""
        self.constraints.write_text(pins.as_constraints(self.held), encoding="ascii")
        given = sys.argv[1:]
        place = self.command.after_verb
        files = [self.constraints.as_uri()]
        if self.command.tool == "uv" and not self.command.values("constraint", "constraints"):
            files += os.environ.get("UV_CONSTRAINT", "").split()  # uv ignores the variable once there is an option
        if self.command.tool == "uv" and pins.is_old_uv(self.before):
            given = given[:place] + [word for each in given[place:] for word in self._sparing_held(each)]
        return [*given[:place], *(word for file in files for word in ("-c", file)), *given[place:]]

    def _sparing_held(self, word: str) -> list[str]:
        """With -U an old uv overlooks what is installed, and stops if no index has the held build."""
        if word not in ("-U", "--upgrade"):
            return [word]
        return [f"--upgrade-package={name}" for name in set(map(pins.package_of, self.before)) - self.held.keys()]

    def _note(self, changed: list[str], wanted: list[str], kept: str) -> None:
        note = {
            "format": FORMAT,
            "site": _SITE,
            "tool": self.command.tool,
            "command": self.command.redacted(),
            "began": self.began,
            "ended": time.time(),
            "folder": self.folder,
            "scripts": self.scripts,
            "files": [file for file in callers.files_of(self.command, self.folder) if os.path.isfile(file)],
            "in_terminal": os.isatty(0) and os.isatty(2),
            "means_torch": self.is_meant,
            "changed": changed,
            "stepped_aside": self.has_stepped_aside,
            "kept": self.held.get(kept),
            "kept_package": kept,
            "wanted": wanted,
        }
        draft = self.notes / f"{self.name}.draft"
        draft.write_bytes(json.dumps(note).encode())
        draft.replace(self.notes / (self.name + (STOPPED if wanted else ".json")))

    def finish(self, said: str = "", wanted: Sequence[str] = ()) -> None:
        """Nothing here may import, not even a codec: pip forbids that once it has begun to install."""
        with contextlib.suppress(Exception):
            self.constraints.unlink(missing_ok=True)
            differing = self.before.items() ^ pins.installed(_SITE).items()
            changed = sorted({pins.package_of(folder) for folder, _ in differing})
            wanted = list(wanted or telling.who_wanted_what(said, self.held, self.command))
            blocked = telling.blocked_by(said, self.held, self.command)
            kept = min(blocked) if blocked and blocked <= set(pins.LOOSE) else "torch"
            if wanted:
                environment = sys.prefix if callers.is_inside(_SITE, sys.prefix) else _SITE
                told = telling.stopped(kept, self.held[kept], wanted, self.command, environment)
                print(told, file=sys.stderr, flush=True)
            if (changed or wanted) and not self.command.values("dry-run"):
                self._note(changed, wanted, kept)

    def within_pip(self) -> None:
        listener = _Listener()
        arguments = self.guarded_arguments() if self.held else sys.argv[1:]
        resolver = logging.getLogger("pip._internal.resolution")
        resolver.setLevel(logging.DEBUG)  # for --quiet; pip's own handlers still print what they did
        resolver.addHandler(listener)
        atexit.register(lambda: self.finish(listener.said))
        sys.argv[1:] = arguments

    def _run(self, arguments: list[str], is_shown: bool) -> tuple[int, bytes]:
        """Runs the installer in a Python that the guard leaves alone. Returns its status and its error stream."""
        command = [sys.executable, *_python_arguments(), *arguments]
        said = b""
        with subprocess.Popen(command, stderr=subprocess.PIPE, env={**os.environ, SWITCH: "child"}) as child:
            assert child.stderr
            signal.signal(signal.SIGINT, lambda *_: None)  # the child gets it too
            signal.signal(signal.SIGTERM, lambda *_: child.terminate())
            for line in child.stderr:
                said = said[-1_000_000:] + line
                if is_shown:
                    _pass_on(line)
        return child.returncode, said

    def _step_aside(self, is_meant: bool) -> None:
        _pass_on(b"torchkeeper's guard steps aside, as the app itself needs this install.\n")
        self.is_meant = is_meant
        self.has_stepped_aside = True
        self.held = {}

    def _judge_lock(self) -> None:
        """uv takes no constraint beside a lock file, which says by itself what will be installed."""
        lock = "\n".join(commands.text_of(os.path.join(self.folder, file)) for file in self.command.lock_files)
        others = pins.against_lock(lock, {name: pin for name, pin in self.held.items() if name not in pins.LOOSE})
        if others:
            self.finish(wanted=[f"The lock file wants {name}=={version}." for name, version in others.items()])
            os._exit(1)
        self.held = {}

    def in_a_child(self) -> None:
        """For uv, which takes this process's place, and for a launcher, which may need a second try."""
        if self.command.tool == "uv" and self.command.lock_files:
            self._judge_lock()
        may_yield = self.is_launchers and bool(self.held)
        status, said = self._run(self.guarded_arguments() if self.held else sys.argv[1:], not may_yield)
        text = said.decode(errors="replace")
        was_stopped = status == 1 and "cancelled by user" not in text
        # With -U, a second try after some other failure would replace torch for no reason.
        if may_yield and was_stopped and (telling.is_conflict(text) or not self.command.renews):
            self._step_aside(is_meant=telling.asks_for_torch(text, self.held["torch"]))
            status, _ = self._run(sys.argv[1:], True)
        elif may_yield:
            _pass_on(said)
        self.finish(text if status else "")
        os._exit(status if status >= 0 else 128 - status)


def _pass_on(said: bytes) -> None:
    with contextlib.suppress(Exception):
        sys.stderr.buffer.write(said)
        sys.stderr.buffer.flush()


def start(settings_text: str) -> None:
    global _has_started
    settings = json.loads(settings_text)
    is_repeat = _has_started  # a venv runs its start-up files twice
    _has_started = True
    program = _python_arguments()[-1]
    tool = commands.tool_of(program)
    command = commands.read(tool, sys.argv[1:]) if tool else None
    if is_repeat or command is None or os.environ.get(SWITCH) == "child" or not _installs_here(command, program):
        return
    if not os.path.exists(json.loads(Path(settings["notes"], PROGRAM).read_bytes())):
        return  # torchkeeper is uninstalled, so nobody could turn the guard off
    install = _Install(command, settings)
    if tool == "uv" or (install.is_launchers and install.held):
        install.in_a_child()
    else:
        install.within_pip()
