"""The command, the Start menu entry, the entry in Apps, and the scheme of the links in toasts."""

import io
import os
import shutil
import sys
import winreg
import zipfile
from contextlib import suppress
from pathlib import Path

from ..program import NAME, SUMMARY, Program, SetupError
from . import shell, user_path

assert sys.platform == "win32"

_CURRENT_VERSION = r"Software\Microsoft\Windows\CurrentVersion"
_APPS_KEY = rf"{_CURRENT_VERSION}\Uninstall\{NAME}"
_TOASTS_KEY = rf"Software\Classes\AppUserModelId\{NAME}"
_SCHEME_KEY = rf"Software\Classes\{NAME}"
_AT_LOGIN_KEYS = (rf"{_CURRENT_VERSION}\Run", rf"{_CURRENT_VERSION}\Explorer\StartupApproved\Run")
_FROM_SETUP_EXE = ("uninstall.exe", "THIRD-PARTY-NOTICES.txt")


def _installed_folder() -> Path | None:
    with suppress(FileNotFoundError), winreg.OpenKey(winreg.HKEY_CURRENT_USER, _APPS_KEY) as key:
        return Path(winreg.QueryValueEx(key, "InstallLocation")[0])
    return None


def program_folder() -> Path:
    return _installed_folder() or Path(os.environ["LOCALAPPDATA"], "Programs", NAME)


def data_folder() -> Path:
    return Path(os.environ.get("TORCHKEEPER_HOME") or Path(os.environ["LOCALAPPDATA"], NAME))


def _shortcut() -> Path:
    return shell.start_menu() / f"{NAME}.lnk"


def _commands_folder(program: Program) -> Path:
    return program.folder / "bin"


def check_room_for(program: Program) -> None:
    if "WindowsApps" in Path(sys.base_prefix).parts:  # it writes to a private copy of AppData and the registry
        raise SetupError("The Microsoft Store's Python cannot install programs. Use setup.exe, or another Python.")
    installed = _installed_folder()
    if installed and installed != program.folder and Program(installed).marker.exists():
        raise SetupError(f"torchkeeper is installed in {installed}. To move it, uninstall it first.")
    if ";" in str(program.folder):
        raise SetupError(f"Cannot install into {program.folder}: a folder with a semicolon cannot go on PATH.")


def _write_command(program: Program) -> None:
    """An .exe like those pip makes. A batch file would let cmd.exe act on an & in an argument."""
    script = io.BytesIO()
    with zipfile.ZipFile(script, "w") as archive:
        archive.writestr("__main__.py", "from torchkeeper.cli.main import main\n\nmain()\n")
    launcher = program.runtime.folder / "Lib/site-packages/pip/_vendor/distlib/t64.exe"
    content = launcher.read_bytes() + f'#!"{program.runtime.python}" -I\n'.encode() + script.getvalue()
    _commands_folder(program).mkdir(exist_ok=True)
    (_commands_folder(program) / f"{NAME}.exe").write_bytes(content)


def _uninstall_commands(program: Program) -> tuple[str, str]:
    """The one that asks, and the quiet one."""
    if (uninstaller := program.folder / "uninstall.exe").exists():
        return f'"{uninstaller}"', f'"{uninstaller}" /S'
    # Not the venv's interpreter, which could not delete itself.
    command = f'"{Path(sys.base_prefix, "python.exe")}" -I -B "{program.runtime.setup}" uninstall'
    return command, f"{command} --keep-data"


def _write_apps_entry(program: Program, version: str) -> None:
    asking, quiet = _uninstall_commands(program)
    size = sum(path.stat().st_size for path in program.folder.rglob("*") if path.is_file())
    values: dict[str, str | int] = {
        "DisplayName": NAME,
        "DisplayVersion": version,
        "DisplayIcon": str(program.runtime.icon),
        "Publisher": NAME,
        "Comments": SUMMARY,
        "InstallLocation": str(program.folder),
        "UninstallString": asking,
        "QuietUninstallString": quiet,
        "EstimatedSize": size // 1024,
        "NoModify": 1,
        "NoRepair": 1,
    }
    with winreg.CreateKey(winreg.HKEY_CURRENT_USER, _APPS_KEY) as key:
        for name, value in values.items():
            if isinstance(value, int):
                winreg.SetValueEx(key, name, 0, winreg.REG_DWORD, value)
            else:
                winreg.SetValueEx(key, name, 0, winreg.REG_SZ, value)


def register_scheme(python: Path, key: str = _SCHEME_KEY) -> None:
    """After -m, whatever a link holds is only an argument of that module."""
    with winreg.CreateKey(winreg.HKEY_CURRENT_USER, key) as scheme:
        winreg.SetValueEx(scheme, "", 0, winreg.REG_SZ, f"URL:{NAME}")
        winreg.SetValueEx(scheme, "URL Protocol", 0, winreg.REG_SZ, "")
        winreg.SetValue(scheme, r"shell\open\command", winreg.REG_SZ, f'"{python}" -I -m torchkeeper_tray._link "%1"')


def unregister_scheme(key: str = _SCHEME_KEY) -> None:
    for below in (r"\shell\open\command", r"\shell\open", r"\shell", ""):
        with suppress(FileNotFoundError):
            winreg.DeleteKey(winreg.HKEY_CURRENT_USER, key + below)


def register(program: Program, version: str) -> str:
    """Returns how to uninstall."""
    runtime = program.runtime
    for name in _FROM_SETUP_EXE:
        (program.folder / name).unlink(missing_ok=True)
        with suppress(FileNotFoundError):
            (runtime.folder / name).rename(program.folder / name)
    _write_apps_entry(program, version)
    _write_command(program)
    windowless = runtime.python.with_name("pythonw.exe")
    shell.write_shortcut(_shortcut(), windowless, "-I -m torchkeeper open", runtime.icon, SUMMARY)
    register_scheme(windowless)
    return "Settings > Apps > torchkeeper"


def add_to_path(program: Program) -> str | None:
    """Returns what the user should know."""
    return "The torchkeeper command works in new terminals." if user_path.add(_commands_folder(program)) else None


def unregister(program: Program) -> None:
    user_path.remove(_commands_folder(program))
    shutil.rmtree(_commands_folder(program), ignore_errors=True)
    for path in (_shortcut(), *(program.folder / name for name in _FROM_SETUP_EXE)):
        with suppress(FileNotFoundError, PermissionError):  # uninstall.exe, when it is run in place
            path.unlink()
    for name in _AT_LOGIN_KEYS:
        with suppress(FileNotFoundError), winreg.OpenKey(winreg.HKEY_CURRENT_USER, name, 0, winreg.KEY_WRITE) as key:
            winreg.DeleteValue(key, NAME)
    unregister_scheme()
    for name in (_TOASTS_KEY, _APPS_KEY):
        with suppress(FileNotFoundError):
            winreg.DeleteKey(winreg.HKEY_CURRENT_USER, name)
