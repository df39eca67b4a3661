"""One marked line in the shell's start-up file, which puts ~/.local/bin on PATH."""

import os
from pathlib import Path

_MARK = b" # added by torchkeeper's installer\n"
_POSIX = b'case ":$PATH:" in *":$HOME/.local/bin:"*) ;; *) export PATH="$HOME/.local/bin:$PATH" ;; esac'
_FISH = b'contains "$HOME/.local/bin" $PATH; or set -gx PATH "$HOME/.local/bin" $PATH'


def _files() -> dict[str, Path]:
    home = Path.home()
    return {
        "bash": home / ".bashrc",
        "zsh": Path(os.environ.get("ZDOTDIR") or home, ".zshrc"),
        "fish": Path(os.environ.get("XDG_CONFIG_HOME") or home / ".config", "fish/conf.d/torchkeeper.fish"),
        "sh": home / ".profile",
    }


def _read(path: Path) -> bytes:
    return path.read_bytes() if path.exists() else b""


def add_line() -> Path:
    shell = Path(os.environ.get("SHELL", "")).name
    path = _files().get(shell, _files()["sh"])
    before = _read(path)
    if _MARK not in before:
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("ab") as profile:
            if before and not before.endswith(b"\n"):
                profile.write(b"\n")
            profile.write((_FISH if shell == "fish" else _POSIX) + _MARK)
    return path


def remove_line() -> None:
    for path in _files().values():
        if _MARK not in (before := _read(path)):
            continue
        rest = b"".join(line for line in before.splitlines(keepends=True) if not line.endswith(_MARK))
        if rest or path.is_symlink():
            path.write_bytes(rest)  # in place, because it may be a link into the user's dotfiles
        else:
            path.unlink()
