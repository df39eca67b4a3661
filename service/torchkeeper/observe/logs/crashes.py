"""Works out what each error in a text stopped, and for which node, and tells each one once."""

import re
from dataclasses import replace
from itertools import pairwise

from torchkeeper.knowledge import signatures
from torchkeeper.model import Crash, Frame, Raised, Stage
from torchkeeper.observe.logs.paths import for_command, frame_at
from torchkeeper.observe.logs.search import every
from torchkeeper.observe.logs.tracebacks import (
    LONGEST_MESSAGE,
    MOST_FRAMES,
    MOST_IN_DIALOG,
    Found,
    Reader,
    without_log_prefix,
)

_STARTED = re.compile(r"Starting server|To see the GUI|Import times for custom|Running on local URL|Startup time: ")

_LOADERS = ("load_custom_node", "load_scripts", "execute_prestartup_script", "execute_script")
_JOB_FILES = ("execution.py", "call_queue.py", "processing.py", "main_thread.py")
_ENTRY_SCRIPTS = ("main.py", "launch.py", "webui.py", "kohya_gui.py", "server.py", "entry_with_update.py")
_MOST_CRASHES = 200


def _stage(found: Found, frames: list[Frame], started_at: int | None) -> Stage | None:
    own = [frame for frame in frames if frame.owner == "app"]
    if any(frame.owner == "build" for frame in frames):
        return "install"
    if found.stage or any(frame.function in _LOADERS for frame in own):
        return found.stage or "load"
    if frames and frames[0].owner == "node" and frames[0].function == "<module>":
        return "load"
    if frames and frames[-1].function == "__del__":  # Python ignores it
        return "survived"
    if any(frame.path[-1] in _JOB_FILES and frame.function not in ("", "<module>") for frame in own):
        return "job"
    if own and own[0].path[-1] in _ENTRY_SCRIPTS and own[0].function in ("", "<module>"):
        return "start"
    is_before_start = started_at is not None and found.end <= started_at
    return "survived" if is_before_start and all(frame.owner in ("package", "python") for frame in frames) else None


def _crash(found: Found, lines: list[str], started_at: int | None, loaded: set[str]) -> Crash:
    frames = [frame for error in found.errors for frame in error.frames]
    nodes = [frame for frame in (found.errors[0].frames if found.errors else ()) if frame.owner == "node"]
    stage = _stage(found, frames, started_at)
    # Many nodes wrap the sampler, so in a job the innermost is the one at work. Loading begins with the outermost.
    node = found.node or (nodes[0 if stage == "load" else -1] if nodes else None)
    if node is None and stage == "load":
        node = next((frame for frame in frames if re.search(r"comfy_(extras|api_nodes)[\\/]nodes_", frame.file)), None)
    if node and node.owner != "node":
        node = replace(node, name=node.path[-1].removesuffix(".py"))
    text = "\n".join(line[:LONGEST_MESSAGE] for line in lines[found.start : found.end + 1][-MOST_FRAMES:])
    if stage == "load" and node and node.name in loaded and not found.node:  # the node caught it
        before = " ".join(lines[max(found.start - 2, 0) : found.start])
        stage = None if re.search(r"(?i)import failed|failed to (?:import|load)", before) else "survived"
    return Crash(tuple(found.errors), stage, node and for_command(node), text)


def _complaints(text: str, crashes: list[Crash]) -> list[Crash]:
    """Known lines that are no Python error, such as an installer's."""
    found = []
    started_at = max((match.start() for match in _STARTED.finditer(text)), default=0)
    arrived = " ".join(every(text, r"^Successfully installed( .{1,9999})")[-20:])
    lowered = text.lower()
    is_dialog = not crashes and text.count("\n") < MOST_IN_DIALOG  # which shows an error's message alone
    for row in (row for row in signatures.with_remedy() if row.anywhere or (is_dialog and not row.within)):
        if signatures.may_match(row.pattern, lowered) and not any(
            row.search(error.line) for crash in crashes for error in crash.errors
        ):
            for match in row.first_few(text):
                start = max(text.rfind("\n", 0, match.start()) + 1, match.start() - 200)
                end = text.find("\n", match.end(), match.end() + 400)
                line = text[start : end if end > 0 else match.end() + 400]
                more = text[start + len(line) + 1 : start + len(line) + LONGEST_MESSAGE]
                is_fatal = row.stage == "start" or row.rule == "unexplained-error"
                stage = "survived" if is_fatal and start < started_at else row.stage
                is_mended = "Failed" in line and f" {line.rpartition(' ')[2]}-" in arrived
                if not (is_mended or (crashes and line.startswith("Traceback"))):
                    found.append(Crash((Raised("", line, more),), stage, text=line))
    return found


def _each_once(crashes: list[Crash]) -> list[Crash]:
    """An app prints an error several times. The telling that names the node, or has frames, is kept."""

    def key(crash: Crash) -> str:
        return crash.errors[0].message[:120] or crash.errors[0].exception if crash.errors else ""

    def is_wrapper(crash: Crash, following: Crash) -> bool:
        """Its message is a whole traceback, which was read as the next error."""
        outer, inner = crash.errors[:1], following.errors[:1]
        return bool(outer and inner and inner[0].exception and outer[0].line.endswith(inner[0].exception))

    crashes = [crash for crash, after in pairwise([*crashes, Crash()]) if not is_wrapper(crash, after)]
    told = {key(crash) for crash in crashes if crash.node or any(error.frames for error in crash.errors)}
    explained = {crash.node.name for crash in crashes if crash.node and crash.errors}
    kept: dict[tuple[str, str, bool], Crash] = {}
    for crash in crashes:
        is_bare = crash.node is None and not any(error.frames for error in crash.errors)
        if not (is_bare and key(crash) in told) and (crash.errors or not (crash.node and crash.node.name in explained)):
            kept.setdefault((key(crash), crash.node.name if crash.node else "", crash.stage == "survived"), crash)
    return list(kept.values())


def read_crashes(text: str) -> tuple[Crash, ...]:
    lines = without_log_prefix(text.split("\n"))
    started_at = next((index for index, line in enumerate(lines) if _STARTED.search(line, 0, 200)), None)
    loaded = {frame_at(path).name for path in every("\n".join(lines), r"^[\d.]{3,6} seconds: (.{1,600})")}
    loaded -= {frame_at(path).name for path in every(text, r"IMPORT FAILED\): (.{1,600})")}  # its prestartup script ran
    crashes = _each_once([_crash(found, lines, started_at, loaded) for found in Reader(lines).read()])
    # A long log's last errors are the ones that its user has just met.
    crashes = (
        crashes if len(crashes) <= _MOST_CRASHES else [*crashes[: _MOST_CRASHES // 2], *crashes[-_MOST_CRASHES // 2 :]]
    )
    return (*crashes, *_complaints(text, crashes))
