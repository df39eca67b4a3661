"""Installing and upgrading: stage a runtime, try it, swap it in, and swap back if its service does not start."""

import os
import subprocess
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from .host import host, processes
from .program import NAME, WINDOWS, Program, Runtime, SetupError
from .stopping import stop_everything


@dataclass(frozen=True)
class Choices:
    autostart: bool | None  # None: on for a first install, unchanged by an upgrade
    start: bool
    modify_path: bool
    is_from_terminal: bool  # setup.exe has its own last page


def _move(source: Runtime, target: Runtime) -> None:
    for _ in range(40):  # a virus scanner holds new files for a moment
        with suppress(PermissionError):
            source.folder.rename(target.folder)
            return
        time.sleep(0.25)
    source.folder.rename(target.folder)


def _recover(program: Program) -> None:
    """From an install that was killed."""
    if program.previous.folder.exists() and not program.runtime.folder.exists():
        _move(program.previous, program.runtime)
    for runtime in (program.staged, program.previous):
        runtime.remove()
        if runtime.folder.exists():
            raise SetupError(f"Cannot delete {runtime.folder}. Close whatever is using it, then try again.")


def _history_backups() -> set[tuple[Path, int]]:
    """A version that migrates the history first copies it. Each copy comes with its time."""
    return {(path, path.stat().st_mtime_ns) for path in host.data_folder().glob("history.sqlite.format-*[0-9]")}


def _take_back_migration(earlier_backups: set[tuple[Path, int]]) -> None:
    """The old version would refuse a history in the new format."""
    for backup, _ in _history_backups() - earlier_backups:
        backup.with_name("history.sqlite-journal").unlink(missing_ok=True)
        backup.replace(backup.with_name("history.sqlite"))


def _swap(program: Program, start: bool) -> None:
    was_running = bool(processes.running_from(program.runtime))
    backups = _history_backups()
    try:
        stop_everything(program)
        if program.runtime.folder.exists():
            _move(program.runtime, program.previous)
        _move(program.staged, program.runtime)
        if start:
            program.runtime.torchkeeper("start", "--no-tray")
    except BaseException:
        if not program.staged.folder.exists():
            stop_everything(program)
            _move(program.runtime, program.staged)
            _take_back_migration(backups)
        _recover(program)
        if was_running:
            with suppress(SetupError):
                program.runtime.torchkeeper("start")
        raise
    program.previous.remove()


def _replace_runtime(program: Program, stage: Callable[[Runtime], None], start: bool) -> str:
    """Returns the new version."""
    try:
        stage(program.staged)
        version = program.staged.version()
        _swap(program, start)
    except (SetupError, OSError) as error:
        outcome = (
            "The version you had is still in place" if program.runtime.folder.exists() else "Nothing was installed"
        )
        raise SetupError(f"{error}\n{outcome}.") from error
    finally:
        program.staged.remove()
        program.release()
    return version


def _set_autostart(runtime: Runtime, wanted: bool | None) -> None:
    if wanted is False:
        print(runtime.torchkeeper("autostart", "off"))
    elif wanted or runtime.starts_at_login():  # written again, because the interpreter's path may have changed
        print(runtime.torchkeeper("autostart", "on"))


def _start(runtime: Runtime) -> None:
    _, *remarks = runtime.torchkeeper("start").splitlines()  # the service is up already; this adds the tray
    print("torchkeeper is running.", *remarks, sep="\n")


def _welcome(runtime: Runtime, is_upgrade: bool) -> None:
    print()
    if is_upgrade or not (WINDOWS or os.environ.get("DISPLAY") or os.environ.get("WAYLAND_DISPLAY")):
        subprocess.run([runtime.python, "-I", "-m", NAME, "scan"], stdin=subprocess.DEVNULL)
        return
    print("Opening torchkeeper in your web browser. If none appears, run: torchkeeper open")
    quiet = subprocess.DEVNULL  # the browser would inherit a pipe, and hold it open
    subprocess.run([runtime.python, "-I", "-m", NAME, "open"], stdin=quiet, stdout=quiet, stderr=quiet)


def install(program: Program, stage: Callable[[Runtime], None], choices: Choices) -> None:
    processes.be_the_only_setup()
    host.check_room_for(program)
    program.claim(host.data_folder())
    _recover(program)
    is_upgrade = program.runtime.folder.exists()
    version = _replace_runtime(program, stage, choices.start)
    program.runtime.renew_guards()
    uninstalling = host.register(program, version)
    print(f"{'Upgraded to' if is_upgrade else 'Installed'} torchkeeper {version} in {program.folder}")
    print(f"To uninstall: {uninstalling}")
    if choices.modify_path and (advice := host.add_to_path(program)):
        print(advice)
    autostart = choices.autostart
    if autostart is None and not is_upgrade:
        autostart = True
    _set_autostart(program.runtime, autostart)
    if choices.start:
        _start(program.runtime)
        if choices.is_from_terminal:
            _welcome(program.runtime, is_upgrade)
