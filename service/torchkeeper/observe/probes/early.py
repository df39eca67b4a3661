"""Starts a repeat check's probe as it was last started, so that torch loads while we start up and read the files.

That probe only imports torch, and then waits. The check takes it over if it would have started the very same one.
This module must stay light: it is imported before all else.
"""

import json
import os
import subprocess
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple

from torchkeeper import payload
from torchkeeper.errors import BadInput
from torchkeeper.system import children, own_files, paths

SCRIPT = Path(payload.__file__).parent / "torch_probe" / "torchkeeper_probe.py"
_FORMAT = 1


class Start(NamedTuple):
    """All that is settled once torch has been imported."""

    prefix: str
    stamp: str  # of torch's files
    python: list[str]  # with its flags
    variables: dict[str, str | None]  # those that differ from ours; None: not set
    asked: dict[str, Any]


class Running(NamedTuple):
    process: subprocess.Popen[bytes]
    folder: Path  # it has the request, the answers and the noise
    stack: ExitStack  # ends the process, and removes the folder


_waiting: list[tuple[Start, Running]] = []


def differences(variables: Mapping[str, str]) -> dict[str, str | None]:
    return {name: variables.get(name) for name in {*variables, *os.environ} if variables.get(name) != os.getenv(name)}


def _working_folder() -> Path:
    """Always the same: with a new one, cuDNN compiles its attention afresh, which takes half a second a shape."""
    folder = paths.subfolder("scratch") / f"{paths.OWN_PREFIX}probe"
    folder.mkdir(exist_ok=True)
    os.utime(folder)  # the service clears out old scratch folders
    return folder


@contextmanager
def script_running(
    command: Sequence[str], variables: Mapping[str, str], asked: str, folder: Path, may_linger: bool = False
) -> Iterator[subprocess.Popen[bytes]]:
    """The script gets `asked` in a file, and writes to "answers" in `folder`."""
    (folder / "answers").touch()
    (folder / "request").write_text(asked, encoding="ascii")
    words, home = [*command, str(folder / "request")], _working_folder()
    with (
        (folder / "noise").open("wb") as noise,
        children.child(words, output=noise, env=variables, cwd=home, may_linger=may_linger) as process,
    ):
        yield process


def remember(environment_id: str, start: Start) -> None:
    note, text = paths.subfolder("probes") / f"{environment_id}.json", json.dumps([_FORMAT, *start], sort_keys=True)
    with suppress(OSError):  # it only saves time
        if not note.exists() or note.read_text(encoding="ascii") != text:
            own_files.write_atomically(note, text)


def _remembered(place: str | Path) -> Start | None:
    """`place` is an environment's folder, or its app's."""
    folder = Path(os.path.abspath(place))
    for note in paths.home_location().glob("probes/*.json"):
        with suppress(OSError, ValueError, TypeError):
            version, *fields = json.loads(note.read_bytes())
            start = Start(*fields)
            if version == _FORMAT and folder in (Path(start.prefix), Path(start.prefix).parent):
                return start
    return None


def _all_variables(start: Start) -> dict[str, str]:
    return {name: value for name, value in {**os.environ, **start.variables}.items() if value is not None}


def _run(start: Start, stack: ExitStack) -> Running:
    folder = paths.new_scratch()
    stack.callback(own_files.remove_tree, folder)
    asked = json.dumps({**start.asked, "output": str(folder / "answers"), "rest": str(folder / "rest")})
    running = script_running([*start.python, str(SCRIPT)], _all_variables(start), asked, folder, may_linger=True)
    return Running(stack.enter_context(running), folder, stack)


@contextmanager
def starting(place: str | Path) -> Iterator[None]:
    with ExitStack() as stack:
        if not _waiting and (start := _remembered(place)):
            with suppress(OSError, BadInput):  # the check itself will say what is wrong
                _waiting.append((start, _run(start, stack)))
                stack.callback(_waiting.clear)
        yield


def take(start: Start) -> Running | None:
    """The waiting probe, if it was started like this. Any other is ended."""
    if not _waiting:
        return None
    earlier, running = _waiting.pop()
    if earlier._replace(variables=start.variables) == start and _all_variables(earlier) == _all_variables(start):
        return running
    running.stack.close()
    return None
