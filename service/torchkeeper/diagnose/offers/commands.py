"""Lines for the user to paste, which several kinds of fix need."""

import re
import shlex

from torchkeeper.diagnose.offers.manual import manual
from torchkeeper.knowledge import amd_builds, releases
from torchkeeper.model import Facts, Fix


def setting_line(facts: Facts, name: str, value: str) -> str:
    """A line for the script that starts the app."""
    return f"{'set' if facts.platform == 'windows' else 'export'} {name}={value}"


def _python(facts: Facts) -> str:
    if facts.environment:
        return str(facts.environment.python)
    if facts.pasted and facts.pasted.python:
        return facts.pasted.python
    return "python"


def pip_command(facts: Facts, *arguments: str) -> str:
    """A line to paste into cmd.exe or a Unix shell."""
    python = _python(facts)
    words = [python, "-m", "pip", *arguments]
    if facts.platform == "windows" or (facts.pasted and "\\" in python):
        return " ".join(word if re.fullmatch(r"[\w.:/\\+=-]+", word) else f'"{word}"' for word in words)
    return shlex.join(words)


def index_options(facts: Facts, variant: str) -> tuple[str, ...]:
    """pip's options for the place where that variant is published."""
    address = next(iter(amd_builds.indexes(variant, facts.fingerprint.packages)), releases.index_for(variant))
    return ("--find-links" if "rocm-rel-" in address else "--index-url", address)


def conda_command(facts: Facts, verb: str) -> str | None:
    """The start of a command, if conda owns this torch."""
    return _conda(facts, verb) if facts.fingerprint.owner == "conda" else None


def conda_install(facts: Facts, pins: tuple[str, ...]) -> str | None:
    start = _conda(facts, "install")
    if start is None:
        return None
    quoted = [f'"{pin}"' for pin in pins if re.fullmatch(r"[\w.=+!-]+", pin)]
    return " ".join([start, *quoted])


def _conda(facts: Facts, verb: str) -> str | None:
    if facts.environment is None:
        return None
    prefix = str(facts.environment.prefix)
    return f"conda {verb} --prefix " + (f'"{prefix}"' if facts.platform == "windows" else shlex.quote(prefix))


def with_conda(fix: Fix, *commands: str) -> Fix:
    return manual(fix.summary, "conda manages these files, so run:", *commands)


def run_these(facts: Facts, *commands: str) -> tuple[str, ...]:
    """The commands, after the line that says how to run them."""
    if facts.pasted is None:
        return ("With the app closed, and the rights to change that folder, run:", *commands)
    where = ""
    if facts.pasted.python is None:
        where = " with the app's own Python (activate its venv first)"
    elif facts.pasted.python.startswith("python_embeded"):
        where = " in the folder that holds python_embeded"
    elif commands[0].startswith('"'):  # PowerShell takes that for text
        where = " in the Command Prompt"
    return (f"Close the app, and run{where}:", *commands)


def with_pip(facts: Facts, fix: Fix, *commands: str) -> Fix:
    return manual(fix.summary, *run_these(facts, *commands))
