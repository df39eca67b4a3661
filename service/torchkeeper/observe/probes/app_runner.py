"""Runs the app check in the watched interpreter. After a crash or a hang it starts again, and goes past that import."""

import contextlib
import json
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from torchkeeper import codec, payload
from torchkeeper.model import Answer, Arm, Failure
from torchkeeper.observe.apps.app_parts import Source
from torchkeeper.observe.probes import runner
from torchkeeper.observe.probes.runner import Request
from torchkeeper.system import children, files, own_files, paths

SCRIPT = Path(payload.__file__).parent / "app_probe" / "torchkeeper_app_probe.py"
# -1, since Windows takes an empty value for no variable at all.
WITHOUT_CARD = Arm(
    "without the card",
    {
        **dict.fromkeys(("CUDA_VISIBLE_DEVICES", "HIP_VISIBLE_DEVICES"), "-1"),
        "ONEAPI_DEVICE_SELECTOR": "*:cpu",
        "HF_HUB_OFFLINE": "1",
        "NO_ALBUMENTATIONS_UPDATE": "1",
    },
)
_MOST_RESTARTS = 8


class Mirror(NamedTuple):
    """A copy of the app or a node, with other code."""

    original: Path
    copy: Path


class Overlay(NamedTuple):
    """What to try in place of what is installed."""

    sites: tuple[Path, ...] = ()  # folders of packages
    hidden: tuple[str, ...] = ()  # the modules of the packages to try without
    mirrors: Mapping[str, Mirror] = {}  # by the part's id
    off: tuple[str, ...] = ()  # the ids of the nodes to try without


class Question(NamedTuple):
    sources: Sequence[Source]
    packages: dict[str, list[str]]  # to try on their own, with their modules
    absent: Sequence[str] = ()  # the app's modules, if its code is not to be found
    overlay: Overlay = Overlay()
    required: Mapping[str, Sequence[str]] = {}  # for each node's id, the modules of what its requirements ask for


@dataclass
class Answers:
    by_part: dict[str, Answer] = field(default_factory=dict)
    seen: Any = None  # the files and folders that the answers depend on; None unless one process gave them all
    fault: str | None = None


def _asked(question: Question) -> list[dict[str, Any]]:
    parts = [
        {**source._asdict(), "id": source.id, "modules": (), "required": question.required.get(source.id, ())}
        for source in question.sources
    ]
    nothing = {"kind": "package", "folder": None, "files": (), "paths": (), "helpers": (), "late_imports": ()}
    return parts + [{**nothing, "id": f"package:{name}", "modules": found} for name, found in question.packages.items()]


def _records(raw: bytes) -> list[dict[str, Any]]:
    records = []
    for line in raw.splitlines():
        with contextlib.suppress(ValueError):  # the last line of a probe that died
            records.append(json.loads(line))
    return records


def _take(raw: bytes, answers: Answers) -> tuple[str | None, str | None, bool]:
    """Adds the answers. Returns the part and the import that were under way, and whether it got to the end."""
    part = step = None
    records = _records(raw)
    for record in records:
        part = record.get("part", part)
        step = record.get("begin")
        if "outcome" in record and part:
            answers.by_part[part] = codec.from_plain(Answer, record["outcome"])
            part = None
    return part, step, bool(records and "end" in records[-1])


def _as_failure(ended: runner.Ended) -> Failure:
    if isinstance(ended.status, Failure):
        return ended.status
    said = f"Python ended with {children.describe_exit(ended.status)}.{runner.last_words(ended.printed)}"
    return Failure("", "crash", said)


def try_parts(request: Request, question: Question) -> Answers:
    answers = Answers()
    pending = _asked(question)
    overlay = question.overlay
    originals = {str(mirror.copy): mirror.original for mirror in overlay.mirrors.values()}
    fatal: dict[str, tuple[str, str]] = {}
    environment = request.environment
    asked = {
        "own": sorted({*(source.folder for source in question.sources), *originals.values()}),
        "originals": originals,
        "installed": [environment.site_packages, os.path.dirname(SCRIPT)],
        "paths": [path for source in question.sources if source.kind == "app" for path in source.paths],
        "only": {str(folder): module for source in question.sources for folder, module in source.only},
        "outlines": paths.bytecode_folder(environment.id) / "outlines",
        "absent": question.absent,
        "overlay": [files.ordinary(site) for site in overlay.sites],
        "hidden": overlay.hidden,
        "fatal": fatal,
    }
    for restarts in range(_MOST_RESTARTS + 1):
        folder = paths.new_scratch()
        try:
            places = {"output": folder / "answers", "seen": folder / "seen"}
            ended = runner.run_script(request, SCRIPT, codec.dumps({**asked, **places, "parts": pending}), folder)
            part, step, has_ended = _take(ended.answers, answers)
            answers.seen = files.read_json(folder / "seen") if has_ended and not restarts else None
        finally:
            own_files.remove_tree(folder)
        failure = _as_failure(ended)
        if has_ended or part is None:
            answers.fault = None if has_ended or answers.by_part else failure.message
            return answers
        if step and failure.kind != "flood" and ended.status not in children.ENDED_FROM_OUTSIDE:
            fatal[step] = failure.kind, failure.message
        elif ended.status not in children.ENDED_FROM_OUTSIDE or restarts >= 2:
            answers.by_part[part] = Answer(unread=failure.message)
            pending = [item for item in pending if item["id"] != part]
        # The app goes first each time, as the nodes take names from it.
        pending = [item for item in pending if item["kind"] == "app" or item["id"] not in answers.by_part]
    answers.fault = f"It was stopped after {_MOST_RESTARTS} crashes or hangs."
    return answers
