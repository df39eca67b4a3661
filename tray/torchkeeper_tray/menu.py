"""What the tray shows for a view of the service: icon, tooltip and menu. Labels are plain text."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from torchkeeper import wording
from torchkeeper.protocol import requests
from torchkeeper.protocol.messages import Activity, Entry, Problem, State, View
from torchkeeper_tray import actions
from torchkeeper_tray.actions import Action, OpenWindow

MOST_PROBLEMS = 3
LABEL_LENGTH = 80
INDENT = "\N{EN SPACE}" * 2


@dataclass(frozen=True)
class Item:
    """With no action it is a line of text; with no label, a separator."""

    label: str = ""
    action: Action | None = None
    checked: bool | None = None
    key: str = ""  # lets a row change its label in place; screen readers miss that, so it is for progress only

    @property
    def enabled(self) -> bool:
        return self.action is not None


@dataclass(frozen=True)
class Face:
    state: State
    tooltip: str  # never holds a user's text, because panels differ in what they take for markup
    menu: tuple[Item, ...]


SEPARATOR = Item()
_OPEN = Item("Open torchkeeper", OpenWindow())
_QUIT = Item("Quit", "quit")


def short_name(entry: Entry) -> str:
    return wording.one_line(entry.name, 40)


def without_service(failed: bool) -> Face:
    status = "The service is not running. Trying again…" if failed else "Waiting for the service…"
    menu = _sections([_OPEN], [Item(status)], [Item("Logs", "logs"), _QUIT])
    return Face("problem" if failed else "checking", f"torchkeeper: {status}", menu)


def face(view: View) -> Face:
    status = _status(view)
    pause = Item("Pause", requests.Resume() if view.paused else requests.Pause(), checked=view.paused)
    menu = _sections(
        [_OPEN],
        _progress(view.activity) if view.activity else [Item(status)],
        _problems(view),
        _found(view.found),
        [Item("Explain an error…", OpenWindow("explain")), pause, _QUIT],
    )
    return Face(view.state, f"torchkeeper: {status}", menu)


def _sections(*sections: Sequence[Item]) -> tuple[Item, ...]:
    items: list[Item] = []
    for section in sections:
        if items and section:
            items.append(SEPARATOR)
        items += section
    return tuple(items)


def _line(text: str) -> str:
    return wording.one_line(text, LABEL_LENGTH)


def _percent(activity: Activity) -> str:
    # In steps of five, because some panels redraw the whole menu for each new label.
    return "" if activity.fraction is None else f" {int(activity.fraction * 20) * 5}%"


def _status(view: View) -> str:
    if view.activity:
        doing = {"check": "Checking", "fix": "Fixing", "undo": "Undoing", "scan": "Looking for PyTorch installs"}
        return f"{view.activity.doing or doing[view.activity.kind]}…{_percent(view.activity)}"
    problems = sum(len(entry.problems) for entry in view.watched)
    if view.paused:
        return f"Paused, with {wording.counted(problems, 'problem')}" if problems else "Paused"
    if problems:
        return f"{wording.counted(problems, 'problem')} found"
    if view.fault:
        return "The watch list was lost: add your installs again"
    if failed := sum(bool(entry.fault) for entry in view.watched):
        return f"Could not check {wording.counted(failed, 'environment')}"
    if not view.watched:
        return "Nothing is watched yet"
    if unchecked := sum(bool(entry.waiting) or not entry.checked_at for entry in view.watched):
        return f"Waiting to check {wording.counted(unchecked, 'environment')}"
    if any(entry.has_old_failure for entry in view.watched):
        return "No new problem, but not everything loads"
    if partly := sum(bool(entry.unchecked) for entry in view.watched):
        return f"No problem found, but {wording.counted(partly, 'environment')} not fully checked"
    all_well = f"All is well in {wording.counted(len(view.watched), 'environment')}"
    untested = sum(entry.is_app_untested for entry in view.watched)
    if not untested:
        return all_well
    if len(view.watched) == 1:
        return f"{all_well} (app not tested)"
    return f"{all_well} (app not tested in {untested})"


def _progress(activity: Activity) -> list[Item]:
    line = Item(_line(activity.text) + _percent(activity), key="progress")
    cancel = Item(f"{INDENT}Cancel", requests.Cancel(activity.task))
    return [line, cancel] if activity.kind == "fix" else [line]


def _problem_rows(entry: Entry, problem: Problem) -> Iterator[Item]:
    yield Item(_line(wording.titled(short_name(entry), problem.title)), actions.details(entry))
    if offer := problem.offer:
        lead = "Show the steps" if offer.safety == "manual" else "Fix"
        label = f"{INDENT}{lead}: {wording.one_line(offer.summary, 60).removesuffix('.')}"
        if offer.download_bytes:  # after any shortening: it is what someone on a slow line decides by
            label += f" ({wording.size(offer.download_bytes)} download)"
        yield Item(label if offer.safety == "safe" else f"{label}…", actions.take(entry, offer))


def _problems(view: View) -> list[Item]:
    problems = [(entry, problem) for entry in view.watched for problem in entry.problems]
    problems.sort(key=lambda pair: pair[1].severity != "error")
    rows = [row for entry, problem in problems[:MOST_PROBLEMS] for row in _problem_rows(entry, problem)]
    if more := len(problems[MOST_PROBLEMS:]):
        rows.append(Item(f"See {wording.counted(more, 'more problem')}", OpenWindow()))
    return rows


def _found(found: Sequence[Entry]) -> list[Item]:
    if not found:
        return []
    label = f"Found {wording.counted(len(found), 'PyTorch install')}: watch {'them all' if len(found) > 1 else 'it'}"
    return [Item(label, requests.Accept(tuple(entry.id for entry in found)))]
