"""The user's own jobs as text for a terminal: each workflow in a line, and then the latest jobs."""

from collections.abc import Iterator, Sequence
from statistics import median

import click

from torchkeeper.model import AppJob, Environment, JobList
from torchkeeper.report.terminal import command, paragraphs, plain
from torchkeeper.wording import counted, job_time, listing, local_time, one_line, workflow_name

_MOST_WORKFLOWS = 10
_MOST_JOBS = 15
_OUTCOMES = {"ok": ("done", "green"), "error": ("failed", "red"), "interrupted": ("stopped", None)}


def _name(job: AppJob) -> str:
    return plain(workflow_name(job))


def _workflow(jobs: Sequence[AppJob]) -> str:
    line = f"{counted(len(jobs), 'job')}"
    if times := [job.seconds for job in jobs if job.outcome == "ok"][-9:]:
        line += f", lately about {job_time(median(times))}"
    if failures := sum(job.outcome == "error" for job in jobs):
        line += f", {failures} failed"
    if jobs[-1].models:
        line += f"; {listing(jobs[-1].models, 2)}"
    return f"  {_name(jobs[-1])}: {plain(line)}"


def _workflows(jobs: Sequence[AppJob]) -> Iterator[str]:
    by_id: dict[str | None, list[AppJob]] = {}
    for job in jobs:
        by_id[job.workflow] = by_id.pop(job.workflow, [])  # so that the latest comes last
        by_id[job.workflow].append(job)
    yield "Workflows:"
    yield from map(_workflow, list(by_id.values())[-_MOST_WORKFLOWS:])
    if len(by_id) > _MOST_WORKFLOWS:
        yield f"  and {len(by_id) - _MOST_WORKFLOWS} earlier ones"


def _latest(jobs: Sequence[AppJob]) -> Iterator[str]:
    shown = jobs[-_MOST_JOBS:]
    width = max(len(_name(job)) for job in shown)
    yield "Latest jobs:"
    for job in shown:
        word, colour = _OUTCOMES[job.outcome]
        line = f"  {local_time(job.ended_at)}  {_name(job):<{width}}  {job_time(job.seconds):>10}  "
        line += click.style(word, fg=colour)
        if job.sampling_s is not None:
            line += f" (sampling {job_time(job.sampling_s)})"
        yield f"{line} at {plain(job.node_type)}" if job.node_type else line
        if job.error:
            yield f"      {plain(one_line(job.error, 200))}"


def render(environment: Environment, found: JobList, is_service_running: bool) -> str:
    heading = f"{click.style(plain(environment.name), bold=True)}: {counted(len(found.jobs), 'job')}"
    notes = [f"{name} adds {job_time(seconds)} to each start." for name, seconds in found.slow_nodes.items()]
    if found.not_covered:
        notes.append(found.not_covered)
    notes = list(map(plain, notes))
    if not (found.not_covered or is_service_running):
        notes.append(f"Jobs are read only while the service runs. Start it: {command('start')}")
    if not found.jobs:
        return paragraphs([heading], notes)
    return paragraphs([heading], _workflows(found.jobs), _latest(found.jobs), notes)
