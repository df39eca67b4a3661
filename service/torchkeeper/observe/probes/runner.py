"""Runs the probe in the watched interpreter. A crash or a hang comes back as a Failure, never as an exception."""

import json
import os
import subprocess
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Literal, NamedTuple

from torchkeeper import codec
from torchkeeper.knowledge import peaks
from torchkeeper.knowledge.apps.settings import OwnSettings
from torchkeeper.knowledge.stack import COMPANIONS
from torchkeeper.knowledge.variables import CACHE_VARIABLES, watched_names
from torchkeeper.model import Arm, Backend, Environment, Failure, Launch
from torchkeeper.observe.launch.launchers import child_variables
from torchkeeper.observe.packages.stamp import package_folders, stamp
from torchkeeper.observe.probes import early, transcript
from torchkeeper.observe.probes.transcript import Transcript
from torchkeeper.system import children, own_files, paths
from torchkeeper.wording import duration, one_line, size

AS_IT_IS = Arm("as it is")
_NEED_A_CARD = ("xformers", "flash-attn", "sageattention", "bitsandbytes", "torch-tensorrt")
_LAST_ANSWER = b'"end": true}\n'
_ATTEMPTS = 3
_STEPS_IN_ALL = 5  # a whole run may take as long as this many steps may
_MOST_PRINTED_BYTES, _MOST_ANSWER_BYTES = 50 * 10**6, 4 * 10**6


@dataclass(frozen=True)
class Request:
    environment: Environment
    launch: Launch
    backend: Backend | None
    timeout_s: float  # for each step
    on_tick: Callable[[], None]  # called while the probe runs; raising ends it
    use_card: bool = True
    benchmark: bool = True
    numpy: bool = False
    miopen_off: bool = False  # as in the app
    miopen_switch: str | None = None  # unless this variable is 1
    attention_backends: bool = False
    companions: tuple[str, ...] = ()
    arm: Arm = AS_IT_IS
    own_miopen_files: bool = False
    head_start: bool = False  # quicker on CUDA, but blurs first calls and the step in which a crash happens
    own_settings: OwnSettings = field(default_factory=OwnSettings)  # the app's
    only: Literal["first-discrete", "allocator", "accelerator", "tuning"] | None = None  # it needs its own process
    task: Mapping[str, object] = field(default_factory=dict)  # what `only` is about
    has_empty_caches: bool = False  # of compiled code


def _bytecode_flags(environment: Environment) -> list[str]:
    """Python's flags for where bytecode goes.

    A check writes nothing into the environment. Where uv left no bytecode, ours saves five seconds a run.
    """
    if os.path.isdir(package_folders(environment)[-1] / "torch" / "__pycache__"):
        return ["-B"]
    return ["-X", f"pycache_prefix={paths.bytecode_folder(environment.id)}"]


def _variables(request: Request, folder: Path) -> dict[str, str]:
    variables = child_variables(request.environment, request.launch)
    variables.pop("PYTHONDONTWRITEBYTECODE", None)
    variables = {name: value for name, value in variables.items() if name not in request.arm.dropped}
    variables |= request.arm.variables
    variables |= {"PYTHONIOENCODING": "utf-8", "TORCHINDUCTOR_COMPILE_THREADS": "1"}
    if request.own_miopen_files:  # one arm's search results would speed up the next
        variables |= {"MIOPEN_USER_DB_PATH": str(folder / "db"), "MIOPEN_CUSTOM_CACHE_DIR": str(folder / "cache")}
    return variables


def _request_text(request: Request, output: Path) -> str:
    plain = ("backend", "benchmark", "numpy", "attention_backends", "head_start", "task")
    return json.dumps(
        {
            **{name: getattr(request, name) for name in plain},
            "output": str(output),
            "miopen_off": request.miopen_off,
            "miopen_switch": request.miopen_switch,
            "arm": codec.to_plain(request.arm),
            "own_settings": codec.to_plain(request.own_settings),
            "only": request.only,
            "watched": sorted(watched_names()),
            "slow_at_fp16": peaks.slow_at_fp16_pattern(),
            "use_card": request.use_card and request.backend in ("cuda", "rocm", "xpu"),
            "companions": {name: (COMPANIONS[name], name in _NEED_A_CARD) for name in request.companions},
        }
    )


def _answers(output: Path) -> bytes:
    with output.open("rb") as stream:
        return stream.read(_MOST_ANSWER_BYTES)


def _wait(process: subprocess.Popen[bytes], output: Path, noise: Path, request: Request) -> int | Failure:
    """The exit status, or the limit that was passed. The caller names the step."""
    step_s = request.timeout_s
    total_s = request.timeout_s * _STEPS_IN_ALL
    started = step_began = time.monotonic()
    answered = steps = 0
    while True:
        try:
            return process.wait(0.01)
        except subprocess.TimeoutExpired:
            request.on_tick()
        if output.stat().st_size > _MOST_ANSWER_BYTES or noise.stat().st_size > _MOST_PRINTED_BYTES:
            return Failure("", "flood", f"It was stopped after printing more than {size(_MOST_PRINTED_BYTES)}.")
        if output.stat().st_size != answered:
            written = _answers(output)
            answered = len(written)
            if written.endswith(_LAST_ANSWER):
                return 0
            steps_now = written.count(b'"begin": "') + written.count(b'"done": "')
            if steps_now != steps:  # a warning is no progress
                steps = steps_now
                step_began = time.monotonic()
        if time.monotonic() - step_began > step_s:
            return Failure("", "hang", f"No answer after {duration(step_s)}.")
        if time.monotonic() - started > total_s:
            return Failure("", "hang", f"It was stopped after {duration(total_s)}, the limit for all steps together.")


def _printed(path: Path) -> list[str]:
    with path.open("rb") as stream:
        stream.seek(max(path.stat().st_size - 8000, 0))
        return [line for line in stream.read().decode("utf-8", "replace").splitlines() if line.strip()]


def last_words(lines: Sequence[str]) -> str:
    return f" Its last words: {one_line(lines[-1])}" if lines else ""


def run_probe(request: Request) -> Transcript:
    """Runs the probe, and again if it was ended from outside: a task manager's kill says nothing about torch."""
    start = _start_of(request)
    waiting = start and early.take(start)
    if waiting or request.head_start:  # a failure of these counts only if it comes again without the shortcut
        result, _ = _transcript(_continued(request, waiting) if waiting else _started(request))
        if not result.failures:
            return result
        request = replace(request, head_start=False)
    for _ in range(_ATTEMPTS):
        result, status = _transcript(_started(request))
        if not (result.running and status in children.ENDED_FROM_OUTSIDE):
            break
    return result


class Ended(NamedTuple):
    status: int | Failure  # a Failure if it did not start, or passed a limit
    answers: bytes = b""
    printed: Sequence[str] = ()


def _python(request: Request) -> list[str]:
    return [str(request.environment.python), *request.launch.flags, *_bytecode_flags(request.environment)]


def _ended(process: subprocess.Popen[bytes], folder: Path, request: Request) -> Ended:
    status = _wait(process, folder / "answers", folder / "noise", request)
    return Ended(status, _answers(folder / "answers"), _printed(folder / "noise"))


def run_script(request: Request, script: Path, asked: str, folder: Path) -> Ended:
    """Runs a script in the watched Python. It gets `asked` in a file, and writes to "answers" in `folder`."""
    try:
        with early.script_running(
            [*_python(request), str(script)], _variables(request, folder), asked, folder
        ) as process:
            return _ended(process, folder, request)
    except OSError as error:
        return Ended(Failure("start", "no-start", f"{request.environment.python}: {error.strerror}."))


def _started(request: Request) -> Ended:
    folder = paths.new_scratch()
    if request.has_empty_caches:  # as an arm, which also outranks the hook
        empty = {name: str(folder / name[:2]) for name in CACHE_VARIABLES}
        request = replace(request, arm=Arm("with empty caches", empty))
    try:
        return run_script(request, early.SCRIPT, _request_text(request, folder / "answers"), folder)
    finally:
        own_files.remove_tree(folder)


def _start_of(request: Request) -> early.Start | None:
    """For the probe that a check begins with. It is remembered for the next check."""
    if request.only or request.arm != AS_IT_IS or request.own_miopen_files:
        return None
    environment, asked = request.environment, json.loads(_request_text(request, Path()))
    variables = early.differences(_variables(request, Path()))
    before_torch = {name: asked[name] for name in ("arm", "own_settings", "watched")}
    start = early.Start(str(environment.prefix), stamp(environment), _python(request), variables, before_torch)
    early.remember(environment.id, start)
    return start


def _continued(request: Request, waiting: early.Running) -> Ended:
    with waiting.stack:
        own_files.write_atomically(waiting.folder / "rest", _request_text(request, waiting.folder / "answers"))
        return _ended(waiting.process, waiting.folder, request)


def _transcript(ended: Ended) -> tuple[Transcript, int | None]:
    status, answers, printed = ended
    result = transcript.read(answers, printed)
    if isinstance(status, Failure):
        if result.running:
            said = last_words(result.printed) if status.kind == "flood" else ""
            result.failures.append(Failure(result.running, status.kind, status.message + said))
        return result, None
    if result.running:
        message = f"Python ended with {children.describe_exit(status)}.{last_words(result.printed)}"
        result.failures.append(Failure(result.running, "crash", message))
    return result, status
