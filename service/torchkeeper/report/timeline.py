"""What happened to an environment, as moments in time."""

from bisect import bisect_right
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from datetime import datetime

from torchkeeper import wording
from torchkeeper.model import AppJob, Event, RestorePoint, Result
from torchkeeper.model.shown import Moment, MomentKind


def in_order(moments: Iterable[Moment]) -> list[Moment]:
    """Oldest first."""
    return sorted(moments, key=lambda moment: datetime.fromisoformat(moment.at))


def changes(results: Sequence[Result], events: Iterable[Event]) -> list[Moment]:
    """The updates and what torchkeeper did, oldest first."""
    checked = sorted(datetime.fromisoformat(result.checked_at) for result in results)
    found = []
    for result in results:
        if result.changes:
            first, *others = map(wording.change_line, result.changes)
            found.append(Moment(result.checked_at, "change", first, tuple(others)))
    for event in events:
        # A fix is recorded once a check has proved it, so the check just before its record already shows its effect.
        earlier = bisect_right(checked, datetime.fromisoformat(event.at))
        at = checked[earlier - 1].isoformat() if earlier and event.kind == "fixed" else event.at
        kind: MomentKind = "stop" if event.kind == "stopped" else "fix"
        found.append(Moment(at, kind, f"{wording.EVENT_WORDS[event.kind]}: {event.summary}", event.lines))
    return in_order(found)


def problems(results: Iterable[Result]) -> Iterator[Moment]:
    """Each at the first of the checks that found it."""
    known: set[str] = set()
    for result in results:
        for finding in result.problems:
            if finding.title not in known:
                yield Moment(result.checked_at, "failure", finding.title, (finding.effect,))
        known = {finding.title for finding in result.findings}


def failed_jobs(jobs: Iterable[AppJob]) -> Iterator[Moment]:
    """Those that failed at the same node on one day are one moment."""
    alike: dict[tuple[str, str | None], list[AppJob]] = {}
    for job in jobs:
        if job.outcome == "error":
            alike.setdefault((job.ended_at[:10], job.node_type), []).append(job)
    for (_, node_type), group in alike.items():
        text = f"{wording.counted(len(group), 'job')} failed" + (f" at {node_type}" if node_type else "")
        yield Moment(group[0].ended_at, "failure", text, wording.nonempty(wording.one_line(group[0].error or "")))


def saved(point: RestorePoint) -> Moment:
    text = "You saved a restore point" if point.by_user else "A restore point was saved"
    nodes = (item.version for item in point.code or () if item.version.is_on and not item.version.is_app)
    loaded = set(point.loaded)
    if loaded and (failing := [node.part for node in nodes if node.part not in loaded]):
        text += f", in which {wording.part_names(failing, 3)} did not load"
    brief = replace(point, packages={}, others=None, loaded=(), code=None, differences=())  # a page needs no lists
    return Moment(point.saved_at, "point", text, point.differences, brief)
