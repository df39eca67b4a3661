"""The commands, the menu entry and the uninstaller."""

import os
import re
import shlex
from pathlib import Path

from ..program import NAME, SUMMARY, Program, SetupError
from . import shell_profile

_COMMANDS = {"torchkeeper": "torchkeeper", "torchkeeper-tray": "torchkeeper_tray"}
_SCRIPT_START = "#!/bin/sh\n# Written by torchkeeper's installer.\n"


def _xdg(variable: str, default: str) -> Path:
    return Path(os.environ.get(variable) or Path.home() / default)


def _commands_folder() -> Path:
    return Path.home() / ".local" / "bin"


def _menu_entry() -> Path:
    return _xdg("XDG_DATA_HOME", ".local/share") / "applications" / f"{NAME}.desktop"


def program_folder() -> Path:
    return Path.home() / ".local" / "lib" / NAME


def data_folder() -> Path:
    return Path(os.environ.get("TORCHKEEPER_HOME") or _xdg("XDG_DATA_HOME", ".local/share") / NAME)


def _is_ours(script: Path) -> bool:
    return script.is_file() and script.read_bytes().startswith(_SCRIPT_START.encode())


def check_room_for(program: Program) -> None:
    for name in _COMMANDS:
        script = _commands_folder() / name
        if script.exists() and not _is_ours(script):
            raise SetupError(
                f"{script} was put there by something else, perhaps pipx or pip. Uninstall that, then try again."
            )


def _write(path: Path, text: str, mode: int) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{path.name}.new")
    draft.write_bytes(os.fsencode(text))
    draft.chmod(mode)
    draft.replace(path)


def _menu_text(program: Program) -> str:
    # Quoted as a word, then escaped as a value. Through sh, because GLib finds no program with % in its path.
    word = re.sub(r'(["`$\\])', r"\\\1", str(_commands_folder() / NAME)).replace("%", "%%")
    command, icon = (text.replace("\\", "\\\\") for text in (f'sh "{word}" open', str(program.runtime.icon)))
    return (
        f"[Desktop Entry]\nType=Application\nName={NAME}\nComment={SUMMARY}\nExec={command}\nIcon={icon}\n"
        "Terminal=false\nStartupNotify=false\nCategories=System;Monitor;\nKeywords=PyTorch;CUDA;ROCm;ComfyUI;\n"
    )


def register(program: Program, version: str) -> str:
    """Returns how to uninstall."""
    python = shlex.quote(str(program.runtime.python))
    uninstaller = program.folder / "uninstall.sh"
    for name, module in _COMMANDS.items():
        _write(_commands_folder() / name, f'{_SCRIPT_START}exec {python} -I -m {module} "$@"\n', 0o755)
    _write(_menu_entry(), _menu_text(program), 0o644)
    uninstalling = (
        f"python={python}\n"
        '[ -x "$python" ] || python=python3 # the Python that the venv was made from may be gone\n'
        f'exec "$python" -I -B {shlex.quote(str(program.runtime.setup))} uninstall "$@"\n'
    )
    _write(uninstaller, _SCRIPT_START + uninstalling, 0o755)
    return shlex.quote(str(uninstaller))


def add_to_path(program: Program) -> str | None:
    """Returns what the user should know."""
    if _commands_folder() in map(Path, os.get_exec_path()):
        return None
    for_now = 'export PATH="$HOME/.local/bin:$PATH"'
    try:
        profile = shell_profile.add_line()
    except OSError as error:
        return f"Could not change {error.filename}: {error.strerror}. Add this to it yourself: {for_now}"
    return f"Added ~/.local/bin to PATH in {profile}. For this terminal, run: {for_now}"


def unregister(program: Program) -> None:
    config = _xdg("XDG_CONFIG_HOME", ".config")
    units = config / "systemd" / "user"
    at_login = [config / "autostart" / f"{NAME}.desktop"]
    at_login += [folder / f"{NAME}.service" for folder in (units, units / "default.target.wants")]
    commands = filter(_is_ours, (_commands_folder() / name for name in _COMMANDS))
    try:
        shell_profile.remove_line()
    except OSError as error:
        print(f"Could not take torchkeeper's line out of {error.filename}: {error.strerror}.")
    for path in (*at_login, *commands, _menu_entry(), program.folder / "uninstall.sh"):
        path.unlink(missing_ok=True)
