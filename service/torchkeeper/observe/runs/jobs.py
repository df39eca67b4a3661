"""Makes each finished job into what is stored and compared."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from torchkeeper.diagnose.runs import symptoms
from torchkeeper.knowledge import accelerators
from torchkeeper.model import AppError, AppJob, Crash, NodeType, SeenJob, digest
from torchkeeper.observe.runs import console, errors, pictures
from torchkeeper.observe.runs.graphs import Graph
from torchkeeper.observe.runs.history import Finished, Queued
from torchkeeper.wording import one_line, time_at

ENDED_DURING_JOB = "The app was closed or crashed during this job."


def _name(graph: Graph) -> str:
    """For a workflow whose family of models the log has not told."""
    if graph.models:
        return graph.models[0].rpartition(".")[0][:60]
    of_nodes = [name for name, kind in graph.node_types.items() if kind.part]
    return one_line(min(of_nodes or graph.node_types, default="ComfyUI"), 60)


class Setting(NamedTuple):
    folders: Mapping[str, Path]  # of the app's pictures: input, output and temp
    is_on_trial: Callable[[], bool] = lambda: False


class JobReader:
    """For the jobs of one start, in their order."""

    def __init__(self, app: str | None, types: Mapping[str, NodeType], setting: Setting, words: Sequence[str]) -> None:
        """`words` are the app's arguments."""
        self._app = app
        self._types = types
        self._setting = setting
        self._has_no_cache = "--cache-none" in words
        self._looked_at: set[str | None] = set()  # the workflows whose pictures were
        self._previous: Graph | None = None
        self._last_worked = False
        self._families: dict[tuple[str, ...], str] = {}  # the log names a model only as it is loaded

    def _graph(self, queued: Queued) -> Graph:
        return Graph(queued.nodes, queued.outputs, self._types, self._setting.folders["input"])

    def _plain(self, key: str, graph: Graph, job: AppJob, log: str = "") -> SeenJob:
        models = graph.models or (graph.id,)
        if family := console.model_family(log):
            self._families[models] = family
        job = replace(job, workflow=graph.id, name=self._families.get(models), models=graph.models)
        parts = tuple(sorted({kind.part for kind in graph.node_types.values() if kind.part}))
        texts = digest(sorted(graph.free_texts()))[:4]
        seen = SeenJob(key, job, graph.node_types, graph.settings, texts, parts=parts, other_name=_name(graph))
        return replace(seen, accelerators=accelerators.asked_for(graph.chosen()))

    def _work(self, graph: Graph, cached: frozenset[str]) -> tuple[str | None, set[str]]:
        """A hash of what the job had to do, and the nodes that it ran besides.

        It goes by the inputs, and not by what the app took from its cache: an update may be what emptied that. The
        first job of a start depends on what the disk has cached, and is like no other.
        """
        if self._previous is None or not self._last_worked:
            return None, set()
        if self._previous.id != graph.id:
            return digest(self._previous.id, graph.places(cached)), set()
        needed = graph.had_to_run(self._previous)
        if not needed or needed & cached:
            return None, set()
        return digest(graph.places(needed)), graph.nodes.keys() - needed - cached

    def _timed(self, seen: SeenJob, graph: Graph, finished: Finished, log: str, pace_s: float | None) -> SeenJob:
        work, repeated = self._work(graph, finished.cached)
        types = tuple(sorted({one_line(graph.nodes[key].class_type, 80) for key in repeated}))
        sample = replace(console.sample(seen.job.seconds, log), repeated=types[:20], pace_s=pace_s or 0)
        if pace_s is None or any(graph.type_of(key).is_remote for key in graph.nodes):
            work = None
        elif work and sample.sampling_s is None:  # speech and language models take longer for a longer text
            work = digest(work, round(math.log(1 + sum(map(len, graph.free_texts())), 1.15)))
        job = replace(seen.job, sampling_s=sample.sampling_s)
        symptom = symptoms.of_finished(log, sample, self._has_no_cache)
        return replace(seen, job=job, work=work, sample=sample, symptom=symptom)

    def _are_blank(self, workflow: str | None, finished: Finished) -> bool | None:
        """Outside a trial, one job of each workflow is enough to know what is usual."""
        if not finished.pictures or (workflow in self._looked_at and not self._setting.is_on_trial()):
            return None
        self._looked_at.add(workflow)
        return pictures.are_blank(finished.pictures, self._setting.folders)

    def _failed(self, seen: SeenJob, graph: Graph, finished: Finished) -> SeenJob:
        said = finished.last
        raised = errors.raised(said.exception_type, said.exception_message, said.traceback)
        in_nodes = [frame for frame in raised.frames if frame.owner == "node"]
        text = "\n".join((*(entry[:1000] for entry in said.traceback[-30:]), raised.line, raised.more))
        crash = Crash((raised,), "job", in_nodes[-1] if in_nodes else None, text)
        typed = (*graph.free_texts(), *said.input_texts(), *finished.queued.secrets())
        error, source, names = errors.classified(self._app, crash, typed)

        key = str(said.node_id)
        kind = graph.type_of(key) if key in graph.nodes else None
        if source == "text" and kind and not kind.takes_text:
            source = "inputs"
        # Many nodes wrap the sampler for every job, so those that the workflow uses come first.
        in_traceback = [f"node:{name}" for name in names]
        is_raised_in_node = bool(raised.code) and raised.code[-1].owner == "node"
        likeliest = [*in_traceback[:1]] if is_raised_in_node else []
        likeliest += (part for part in in_traceback if part in seen.parts)
        if kind and kind.part:
            likeliest.append(kind.part)
        parts = tuple(dict.fromkeys((*likeliest, *in_traceback)))
        job = replace(seen.job, node_type=one_line(said.node_type, 80), error=error.message)
        seen = replace(seen, symptom=symptoms.of_error(raised.line, text))
        return replace(seen, job=job, error=error, source=source, parts=parts, switches=graph.switches)

    def read(self, finished: Finished, log: str, pace_s: float | None) -> SeenJob:
        """`log` is what the app printed meanwhile. `pace_s` is as in Sample, and None on a busy computer."""
        graph = self._graph(finished.queued)
        job = AppJob(time_at(finished.ended), round(finished.ended - finished.began, 3), finished.outcome)
        seen = self._plain(finished.key, graph, job, log)
        if finished.outcome == "ok":
            seen = self._timed(seen, graph, finished, log, pace_s)
            seen = replace(seen, is_blank=self._are_blank(graph.id, finished))
        elif finished.outcome == "error":
            seen = self._failed(seen, graph, finished)
        self._previous = graph
        self._last_worked = finished.outcome == "ok"
        return seen

    def unfinished(self, queued: Queued, began: float, ended: float, fatal: AppError | None) -> SeenJob:
        """The job that was at work when the app went away. With no word of a crash, the user may have closed it."""
        job = AppJob(time_at(ended), round(ended - began, 3), "interrupted", error=ENDED_DURING_JOB)
        if fatal:
            job = replace(job, outcome="error", error=fatal.message)
        seen = self._plain(digest(queued.id), self._graph(queued), job)
        return replace(seen, error=fatal, source="inputs", parts=())
