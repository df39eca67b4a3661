"""Starting at login: the Run key on Windows; on Linux an XDG autostart entry, and a user unit where systemd runs.

Whatever starts the tray is enough, because the tray starts the service. The unit adds logins that have no desktop.
"""

import os
import re
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from torchkeeper.errors import TorchkeeperError
from torchkeeper.system import files, paths, writing

NAME = "torchkeeper"


@contextmanager
def _explained() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        place = f" ({error.filename})" if error.filename else ""
        raise TorchkeeperError(f"Cannot change what starts at login: {error.strerror}{place}.") from error


if sys.platform == "win32":
    import winreg

    from torchkeeper.system import registry

    RUN_KEY = r"Software\Microsoft\Windows\CurrentVersion\Run"
    # Task Manager's Startup page turns an entry off here and leaves it in the Run key.
    APPROVAL_KEY = r"Software\Microsoft\Windows\CurrentVersion\Explorer\StartupApproved\Run"

    def _delete_value(path: str) -> None:
        with suppress(FileNotFoundError), winreg.OpenKey(winreg.HKEY_CURRENT_USER, path, 0, winreg.KEY_WRITE) as key:
            winreg.DeleteValue(key, NAME)

    def is_enabled() -> bool:
        approval = registry.values("HKEY_CURRENT_USER", APPROVAL_KEY).get(NAME)
        turned_off = isinstance(approval, bytes) and approval[:1] != b"" and approval[0] % 2 == 1
        return NAME in registry.values("HKEY_CURRENT_USER", RUN_KEY) and not turned_off

    def enable() -> None:
        command = f'"{paths.own_python(windowless=True)}" -m torchkeeper_tray'
        with _explained(), winreg.CreateKey(winreg.HKEY_CURRENT_USER, RUN_KEY) as key:
            winreg.SetValueEx(key, NAME, 0, winreg.REG_SZ, command)
            _delete_value(APPROVAL_KEY)

    def disable() -> None:
        with _explained():
            _delete_value(RUN_KEY)
            _delete_value(APPROVAL_KEY)

else:
    import platformdirs

    def entry_file() -> Path:
        return platformdirs.user_config_path() / "autostart" / f"{NAME}.desktop"

    def unit_file() -> Path:
        return platformdirs.user_config_path() / "systemd" / "user" / f"{NAME}.service"

    def _unit_link() -> Path:
        """What `systemctl --user enable` would create."""
        return unit_file().parent / "default.target.wants" / unit_file().name

    def _moved_home() -> list[str]:
        return [f"TORCHKEEPER_HOME={paths.home_location()}"] if os.environ.get("TORCHKEEPER_HOME") else []

    def _entry_word(word: str) -> str:
        """Quoted for the command line, then escaped again as a value of a desktop file."""
        quoted = '"' + re.sub(r'(["`$\\])', r"\\\1", word) + '"'
        return quoted.replace("\\", "\\\\").replace("\n", "\\n").replace("%", "%%")

    def _unit_word(word: str) -> str:
        return '"' + re.sub(r'(["\\])', r"\\\1", word).replace("\n", "\\n").replace("%", "%%") + '"'

    def entry_text() -> str:
        # Through env, because GLib looks the program up before it turns %% back into %.
        words = " ".join(map(_entry_word, (*_moved_home(), paths.own_python())))
        program = "env " if _moved_home() or "%" in paths.own_python() else ""
        return (
            "[Desktop Entry]\n"
            "Type=Application\n"
            f"Name={NAME}\n"
            "Comment=Watches your PyTorch installs\n"
            f"Exec={program}{words} -m torchkeeper_tray\n"
            "Terminal=false\n"
        )

    def unit_text() -> str:
        python = paths.own_python()
        # systemd refuses a quote or a backslash in the program's path, but not in an argument.
        program = _unit_word(python)
        if re.search(r"['\"\\$]", python):
            program = f"env {program.replace('$', '$$')}"
        variables = "".join(f"Environment={_unit_word(setting)}\n" for setting in _moved_home())
        return (
            "[Unit]\n"
            "Description=torchkeeper watches your PyTorch installs\n\n"
            "[Service]\n"
            f"ExecStart={program} -m torchkeeper service\n"
            f"{variables}"
            "Restart=on-abnormal\n"
            "RestartSec=5\n"
            "KillMode=mixed\n\n"  # the service ends its own children, after a running fix has finished
            "[Install]\n"
            "WantedBy=default.target\n"
        )

    def _reload_systemd() -> bool:
        """False where no user systemd answers."""
        try:
            subprocess.run(["systemctl", "--user", "daemon-reload"], capture_output=True, timeout=20, check=True)
        except (OSError, subprocess.SubprocessError):
            return False
        return True

    def _write(path: Path, text: str) -> None:
        path.parent.mkdir(parents=True, exist_ok=True)
        writing.write_atomically(path, text)
        path.chmod(0o644)

    def is_enabled() -> bool:
        """A desktop's own settings turn an entry off by adding a line to it."""
        text = files.read_text(entry_file())
        return bool(text) and not re.search(r"^(Hidden\s*=\s*true|X-GNOME-Autostart-enabled\s*=\s*false)", text, re.M)

    def enable() -> None:
        with _explained():
            _write(entry_file(), entry_text())
            if _reload_systemd():
                _write(unit_file(), unit_text())
                _unit_link().parent.mkdir(exist_ok=True)
                with suppress(FileExistsError):
                    _unit_link().symlink_to(unit_file())
                _reload_systemd()

    def disable() -> None:
        """Leaves a running service running."""
        with _explained():
            had_unit = unit_file().exists()
            for path in (entry_file(), _unit_link(), unit_file()):
                path.unlink(missing_ok=True)
        if had_unit:
            _reload_systemd()
