"""What the guard's files should hold, and whether the guard works."""

import json
import os
import subprocess
from contextlib import suppress
from pathlib import Path
from typing import Any

import torchkeeper
from torchkeeper.knowledge.apps import by_id
from torchkeeper.knowledge.own_startup_files import GUARD_NAME
from torchkeeper.knowledge.stack import BUILT_ON_TORCH
from torchkeeper.model import Environment, Guard
from torchkeeper.observe.environments import guard_files, layout
from torchkeeper.observe.environments.guard_files import PACKAGE
from torchkeeper.payload.guard import holding, pins
from torchkeeper.system import children, files, own_files, paths

FORMAT = 1
_MARK = "# torchkeeper-guard "
_SOURCE = Path(holding.__file__).parent
_COMPANIONS = (*BUILT_ON_TORCH, "triton", "triton-windows")
# Every start of Python runs this, so only an installer loads more. Bytecode would be a change to the environment.
_STARTUP = """\
import os, sys
was = sys.dont_write_bytecode
try:
    if sys.argv[0].endswith(".py"):
        script, above = os.path.abspath(sys.argv[0]), os.environ.get({callers!a}, "").split(os.pathsep)
        os.environ[{callers!a}] = os.pathsep.join([each for each in above[-3:] if each and each != script] + [script])
    if not {{"install", "uninstall", "sync"}}.isdisjoint(sys.argv):
        sys.dont_write_bytecode = True
        from {package}.holding import start
        start({settings!a})
except Exception:
    pass
sys.dont_write_bytecode = was
"""


def own_installs(environment: Environment) -> tuple[bool, bool]:
    """Whether the requirements files in the app's folder are its own, and whether its scripts install as it starts."""
    app = by_id(environment.app)
    return app is not None, app is None or app.code is None or app.code.installs_requirements


def _settings(environment: Environment) -> dict[str, Any]:
    # By a relative path, as portable apps are moved.
    app = environment.app_dir if environment.app_dir != Path.home() else None
    return {
        "notes": str(guard_files.notes_folder()),
        "app": os.path.relpath(app, environment.site_packages) if app else None,
        "own": list(own_installs(environment)),
        "companions": list(_COMPANIONS),
    }


def texts(environment: Environment) -> dict[str, str]:
    settings = _settings(environment)
    code = _STARTUP.format(callers=holding.CALLERS, package=PACKAGE, settings=json.dumps(settings))
    startup = (
        "# Keeps other installs from replacing torch. Deleting this file turns that off, and harms nothing.\n"
        f"{_MARK}{json.dumps({'format': FORMAT, 'notes': settings['notes']})}\n"
        f"import sys; exec({code!a}, {{}})\n"
    )
    sources = {f"{PACKAGE}/{file.name}": file.read_text(encoding="utf-8") for file in _SOURCE.glob("*.py")}
    return {name: guard_files.with_checksum(text) for name, text in {**sources, GUARD_NAME: startup}.items()}


def is_up_to_date(environment: Environment) -> bool:
    site = environment.site_packages
    return all(files.read_utf8(site / name) == text for name, text in texts(environment).items())


def announce_program() -> None:
    """Tells every guard where torchkeeper is. They stand down once that file is gone, so it must outlast upgrades."""
    note = guard_files.notes_folder() / holding.PROGRAM
    text = json.dumps(torchkeeper.__file__)
    if files.read_utf8(note) != text:
        paths.subfolder(note.parent.name)
        own_files.write_atomically(note, text)


def _fault(environment: Environment) -> str | None:
    startup, package = guard_files.places(environment)
    expected = [startup, *(package / file.name for file in _SOURCE.glob("*.py"))]
    if not all(map(guard_files.has_valid_checksum, expected)):
        return "its files are missing or damaged"
    if json.dumps(str(guard_files.notes_folder())) not in files.read_utf8(startup):
        return "it was turned on for another user or on another PC"
    return None if layout.runs_startup_files(environment) else "this Python runs no start-up files"


def state(environment: Environment) -> Guard:
    if not guard_files.is_on(environment):
        return Guard(False)
    with suppress(OSError):
        announce_program()
        held = pins.held(str(environment.site_packages), _COMPANIONS)
        return Guard(True, _fault(environment), held, not is_up_to_date(environment))
    return Guard(True, "its files cannot be read or written")


def takes_hold(environment: Environment) -> bool:
    """Starts its Python as pip would be started, and looks for the constraint among the arguments."""
    folder = paths.new_scratch()
    variables = {name: value for name, value in os.environ.items() if not name.startswith(("PIP_", holding.SWITCH))}
    variables.pop(holding.CALLERS, None)
    try:
        (folder / "pip").write_text("import sys; sys.exit(0 if '-c' in sys.argv else 3)", encoding="ascii")
        command = [str(environment.python), "-B", str(folder / "pip"), "install", "nothing"]
        with children.child(command, output=subprocess.DEVNULL, env=variables, cwd=folder) as process:
            return process.wait(60) == 0
    except (OSError, subprocess.TimeoutExpired):
        return False
    finally:
        own_files.remove_tree(folder)
