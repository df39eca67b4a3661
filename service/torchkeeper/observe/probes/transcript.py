"""Reads what the probe wrote."""

import json
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from torchkeeper import codec
from torchkeeper.model import Failure, Kernel, Probe
from torchkeeper.wording import one_line

_COMPILER_ERROR = re.compile(r"(fatal )?error( [A-Z]+\d+)?: |cannot find -l|undefined reference")
_NEED_NO_CARD = ("start", "import")  # so the app would run out of memory there too


def _compile_failure(message: str, printed: Sequence[str]) -> str:
    """A failed compile's message with the cause first, which otherwise follows a very long command."""
    lines = [line for line in message.splitlines() if line.strip()] or [""]
    for line in (*lines, *printed):
        if found := _COMPILER_ERROR.search(line):
            return f"{one_line(line[found.start() :])} ({one_line(lines[0], 120)})"
    return one_line(message, 600)


@dataclass
class Transcript:
    passed: list[str] = field(default_factory=list)
    failures: list[Failure] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    data: dict[str, Any] = field(default_factory=dict)
    kernels: dict[str, Kernel] = field(default_factory=dict)
    answers: dict[str, dict[str, Any]] = field(default_factory=dict)  # by step, of a task in its own process
    began: dict[str, float] = field(default_factory=dict)
    short_of_memory: list[str] = field(default_factory=list)
    size: str | None = None
    reserved_bytes: int | None = None
    stalled_share: float = 0.0
    running: str | None = "start"  # the step it was in when it stopped; None if it got to the end
    unsupported: dict[str, str] = field(default_factory=dict)  # block -> the error
    printed: Sequence[str] = ()  # the last lines of the process's own output

    def probe(self) -> Probe:
        steps = {"passed": list(dict.fromkeys(self.passed)), "warnings": list(dict.fromkeys(self.warnings))[:20]}
        unpassed = {"failures": codec.to_plain(self.failures), "short_of_memory": self.short_of_memory}
        return codec.from_plain(Probe, {**self.data, **steps, **unpassed})

    def _take(self, record: dict[str, Any]) -> None:
        if "begin" in record:
            self.running = record["begin"]
            self.began[record["begin"]] = record["at"]
        elif "done" in record:
            self._take_result(record["done"], record["data"])
        elif "failed" in record and record["memory"] and record["failed"] not in _NEED_NO_CARD:
            self.short_of_memory.append(record["failed"])
        elif "failed" in record:
            self._take_failure(record["failed"], record["message"], record.get("unsupported", False))
        elif "warning" in record:
            self.warnings.append(one_line(record["warning"], 600))
        elif "size" in record:
            self.size = record["size"]
        elif "stalled_share" in record:
            self.stalled_share = float(record["stalled_share"])
        elif "end" in record:
            self.running = None

    def _take_failure(self, step: str, message: str, unsupported: bool) -> None:
        if unsupported and step.startswith("kernel:block"):  # our model asks for something that this torch lacks
            self.unsupported[step.partition(":")[2]] = one_line(message, 200)
        elif step.startswith(("accelerator:", "tuning:")):
            self.failures.append(Failure(step, "error", _compile_failure(message, self.printed)))
        else:
            self.failures.append(Failure(step, "error", one_line(message, 600)))

    def _take_result(self, step: str, data: dict[str, Any]) -> None:
        kind, _, name = step.partition(":")
        self.passed.append(step)
        if kind == "kernel" and data:
            self.kernels[name] = codec.from_plain(Kernel, data)
            self.reserved_bytes = max(self.reserved_bytes or 0, data.get("reserved", 0)) or None
        elif kind in ("accelerator", "tuning"):
            self.answers[step] = data
        else:
            self.data.update(data)


def read(raw: bytes, printed: Sequence[str] = ()) -> Transcript:
    transcript = Transcript(printed=printed)
    for line in raw.splitlines():
        try:
            transcript._take(json.loads(line))
        except (ValueError, KeyError, TypeError, AttributeError):
            continue  # the last line of a probe that died
    return transcript
