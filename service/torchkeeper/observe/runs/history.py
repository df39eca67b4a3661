"""The jobs in a running ComfyUI's history and queue. Source: its execution.py at a125cd8 and 783545f."""

import contextlib
import re
from collections.abc import Collection, Iterator
from typing import Annotated, Any, NamedTuple

import msgspec

from torchkeeper.model import JobOutcome, digest
from torchkeeper.observe.runs.graphs import GraphNode, texts_in
from torchkeeper.observe.runs.server import Server, TooLarge

_MOST_AT_ONCE = 256
_MOST_BYTES = 16_000_000  # the app does nothing else while it writes an answer
_OUTCOMES: dict[str, JobOutcome] = {
    "execution_success": "ok",
    "execution_error": "error",
    "execution_interrupted": "interrupted",
}


class Queued(msgspec.Struct, array_like=True):
    number: Any
    id: str
    nodes: dict[str, GraphNode]
    extra: dict[str, Any]
    outputs: list[str]

    def secrets(self) -> list[str]:
        """Older versions keep the keys of the user's account with the job."""
        return [value for value in self.extra.values() if isinstance(value, str)]


class Message(msgspec.Struct):
    timestamp: Annotated[float, msgspec.Meta(ge=1e12, le=1e13)]  # in milliseconds
    nodes: list[str] = []
    node_id: Any = None
    node_type: str = ""
    exception_type: str = ""
    exception_message: str = ""
    traceback: list[str] = []
    current_inputs: Any = None

    def input_texts(self) -> list[str]:
        """Also those that other nodes made during the job. The app prints models and tensors among them."""
        return [text for text in texts_in(self.current_inputs) if not re.search(r"tensor\(| object at 0x", text)]


class _Status(msgspec.Struct):
    messages: list[tuple[str, Message]]


class _Entry(msgspec.Struct):
    prompt: Queued
    status: _Status
    outputs: dict[str, Any] = {}


class Picture(msgspec.Struct):
    filename: str
    subfolder: str
    type: str  # its folder: output or temp


class Finished(NamedTuple):
    queued: Queued
    outcome: JobOutcome
    began: float  # in seconds
    ended: float
    cached: frozenset[str]
    last: Message
    pictures: tuple[Picture, ...] = ()

    @property
    def key(self) -> str:
        return digest(self.queued.id, self.ended)


class _Queue(msgspec.Struct):
    queue_running: list[Queued]


class _Count(msgspec.Struct):
    exec_info: dict[str, int]


def _pictures(outputs: dict[str, Any]) -> Iterator[Picture]:
    for shown in outputs.values():
        with contextlib.suppress(ValueError, TypeError, KeyError):  # a node may show anything
            yield from msgspec.convert(shown["images"], list[Picture])


def _finished(entries: dict[str, Any]) -> Iterator[Finished]:
    for data in entries.values():
        try:
            entry = msgspec.convert(data, _Entry)
        except (ValueError, RecursionError):
            continue  # one odd job must not hide the rest
        said = dict(entry.status.messages)
        ending = next((name for name in _OUTCOMES if name in said), None)
        if ending and "execution_start" in said:
            began, ended = (said[name].timestamp / 1000 for name in ("execution_start", ending))
            cached = frozenset(said["execution_cached"].nodes if "execution_cached" in said else ())
            pictures = tuple(_pictures(entry.outputs))
            yield Finished(entry.prompt, _OUTCOMES[ending], began, max(began, ended), cached, said[ending], pictures)


def latest(server: Server, known: Collection[str], expected: int) -> list[Finished]:
    """The last jobs, oldest first, back to one whose key is known. The cost does not grow with the history."""
    jobs: list[Finished] = []
    count = min(expected + 1, _MOST_AT_ONCE)
    while True:
        try:
            entries = server.get(f"/history?max_items={count}", dict[str, Any], _MOST_BYTES)
        except TooLarge:
            if jobs:
                return jobs
            if count == 1:
                raise
            return list(_finished(server.get("/history?max_items=1", dict[str, Any], _MOST_BYTES)))
        jobs = list(_finished(entries))[-_MOST_AT_ONCE:]
        if len(entries) < count or count == _MOST_AT_ONCE or any(job.key in known for job in jobs):
            return jobs
        count = min(count * 4, _MOST_AT_ONCE)


def running(server: Server) -> Queued | None:
    """The job at work. The answer also holds every job that waits, so with many of those it is not asked for."""
    if not 0 < server.get("/prompt", _Count).exec_info.get("queue_remaining", 0) <= 4:
        return None
    return next(iter(server.get("/queue", _Queue, _MOST_BYTES).queue_running), None)
