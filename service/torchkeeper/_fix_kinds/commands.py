"""Lines for the user to paste, which several kinds of fix need."""

import re
import shlex

from torchkeeper._fix_kinds.manual import manual
from torchkeeper.model import Facts, Fix


def setting_line(facts: Facts, name: str, value: str) -> str:
    """A line for the script that starts the app."""
    return f"{'set' if facts.platform == 'windows' else 'export'} {name}={value}"


def pip_command(facts: Facts, *arguments: str) -> str:
    """A line to paste into cmd.exe or a Unix shell."""
    words = [str(facts.environment.python) if facts.environment else "python", "-m", "pip", *arguments]
    if facts.platform == "windows":
        return " ".join(word if re.fullmatch(r"[\w.:/\\+=-]+", word) else f'"{word}"' for word in words)
    return shlex.join(words)


def conda_command(facts: Facts, verb: str) -> str | None:
    """The start of a command, if conda owns this torch."""
    return _conda(facts, verb) if facts.fingerprint.owner == "conda" else None


def conda_install(facts: Facts, pins: tuple[str, ...]) -> str | None:
    start = _conda(facts, "install")
    return start and " ".join((start, *(f'"{pin}"' for pin in pins if re.fullmatch(r"[\w.=+!-]+", pin))))


def _conda(facts: Facts, verb: str) -> str | None:
    if facts.environment is None:
        return None
    prefix = str(facts.environment.prefix)
    return f"conda {verb} --prefix " + (f'"{prefix}"' if facts.platform == "windows" else shlex.quote(prefix))


def with_conda(fix: Fix, *commands: str) -> Fix:
    return manual(fix.summary, "conda manages these files, so run:", *commands)


def with_pip(fix: Fix, *commands: str) -> Fix:
    return manual(fix.summary, "With the app closed, and the rights to change that folder, run:", *commands)
