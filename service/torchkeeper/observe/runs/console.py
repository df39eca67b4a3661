"""What ComfyUI prints as it starts and works. Sources: its main.py, nodes.py and server.py at a125cd8 and 783545f."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field

from torchkeeper.knowledge import signatures
from torchkeeper.model import AppError, Crash, Sample
from torchkeeper.observe.logs import cleaning, crashes
from torchkeeper.observe.logs.job_times import progress_bars
from torchkeeper.observe.runs import errors
from torchkeeper.wording import one_line

STARTED = "Starting server"
JOB_QUEUED = "got prompt"
JOB_ENDED = "Prompt executed in "
_LOAD_TIME = re.compile(r"^(\d{1,5}\.\d) seconds(?: \((IMPORT|PRESTARTUP) FAILED\))?: (.{1,600})$", re.MULTILINE)
_MODEL = re.compile(r"Requested to load (\w{1,40})")
_HELPER_MODEL = re.compile(r"(?i)clip|TEModel|VAE|Autoencod|ControlNet|Vision|Upscale")
_REFUSED = re.compile(
    r"\* ([^\n]{1,200}) [\d:]{1,30}:\s{1,9}(?:\S{1,40} {1,9})?"
    r"- ((?:Required input is missing|Return type mismatch[a-z ]{1,30}): \w{1,80})"
)
_LAST_LINES = 12
_FAMILIES = {"BaseModel": "SD 1.5"}
_BROKEN_TYPE = re.compile(r"while retrieving information for the '([^\n]{1,200})' node\.")
_FATAL = re.compile(r"^(?:Fatal Python error|Windows fatal exception): (?!code 0x)[A-Za-z ]{1,40}", re.MULTILINE)


@dataclass(frozen=True)
class Loading:
    """Nodes go by their names."""

    has_started: bool
    seconds: dict[str, float] = field(default_factory=dict)
    failed: dict[str, AppError] = field(default_factory=dict)
    stopped_by: AppError | None = None  # the error that ended the start, unless the install is not to blame
    needed_flags: tuple[str, ...] = ()  # as in Start

    @property
    def loaded(self) -> list[str]:
        return [name for name in self.seconds if name not in self.failed]


def _as_printed(text: str) -> str:
    return cleaning.program_output(cleaning.plain(text))


def _node_name(path: str) -> str:
    return one_line(re.split(r"[\\/]", path.rstrip("\\/"))[-1].removesuffix(".py"), 200)


def _stopped_by(app: str | None, text: str, found: tuple[Crash, ...]) -> AppError | None:
    """A log that just stops is no evidence: the user may have closed the window."""
    if fatal := fatal_error(text):
        return fatal
    last = next((crash for crash in reversed(found) if crash.stage == "start" and crash.errors), None)
    if last is None or not last.errors[0].frames or "KeyboardInterrupt" in last.text:
        return None
    ending = "\n".join(text.split("\n")[-_LAST_LINES:])
    if not any(error.line[:80] in ending for error in last.errors):  # the app went on
        return None
    error, source, _ = errors.classified(app, last)
    return error if source not in ("user", "chance") else None


def loading(app: str | None, log: str) -> Loading:
    """From a log of one start. What follows that is not read, so no prompt can get into an error."""
    before, started, _ = log.partition(JOB_QUEUED)[0].partition(STARTED)
    has_started = bool(started) or JOB_QUEUED in log  # an option silences the first
    text = _as_printed(before + started)
    found = crashes.read_crashes(text)
    of_node = {crash.node.name: crash for crash in found if crash.node and crash.errors and crash.stage == "load"}
    prestartup, _, imports = text.partition("Import times for custom nodes")
    early = {_node_name(path): float(taken) for taken, _, path in _LOAD_TIME.findall(prestartup)}
    seconds: dict[str, float] = {}
    failed = {}
    for taken, failure, path in _LOAD_TIME.findall(imports):
        name = _node_name(path)
        seconds[name] = float(taken) + early.get(name, 0)
        if failure and name in of_node:
            failed[name] = errors.classified(app, of_node[name]).error
        elif failure:
            failed[name] = AppError("error", "IMPORT FAILED")
    needed = tuple(name for name, flag in signatures.flags().items() if flag.needs and re.search(flag.needs, text))
    return Loading(has_started, seconds, failed, None if has_started else _stopped_by(app, text, found), needed)


def broken_types(app: str | None, log: str) -> Iterator[tuple[str, AppError]]:
    """The node types that raised an error when they were asked to describe themselves."""
    parts = _BROKEN_TYPE.split(log)
    for name, following in zip(parts[1::2], parts[2::2], strict=True):
        for crash in crashes.read_crashes(_as_printed(following[:20_000]))[:1]:
            if crash.errors:
                yield name, errors.classified(app, crash, None).error


def refusals(log: str) -> dict[str, AppError]:
    """The node types for whose links a job was refused. Such a job does not get into the history."""
    return {name: AppError("error", reason) for name, reason in _REFUSED.findall(log)}


def fatal_error(log: str) -> AppError | None:
    """What Python prints as it crashes, if no job has ended since."""
    found = _FATAL.search(_as_printed(log.rpartition(JOB_ENDED)[2]))
    return AppError("crash", found[0].strip()) if found else None


def model_family(log: str) -> str | None:
    names = (name for name in _MODEL.findall(log) if not _HELPER_MODEL.search(name))
    return next((_FAMILIES.get(name, name) for name in names), None)


def sample(seconds: float, log: str) -> Sample:
    """`log` is what was printed during the job."""
    bars = [bar for line in log.split("\n") for bar in progress_bars(line) if bar.done == bar.steps]
    sampling_s = round(min(sum(bar.steps * bar.step_s for bar in bars), seconds), 3) if bars else None
    return Sample(seconds, sampling_s, "prepared for dynamic VRAM loading" in log)
