"""What the tray shows for a view of the service: icon, tooltip and menu. Labels are plain text."""

import textwrap
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from torchkeeper import wording
from torchkeeper.protocol import requests
from torchkeeper.protocol.changes import SwitchNode, Tune, UndoChange, Update
from torchkeeper.protocol.messages import Activity, Entry, NodeSwitch, Offer, Point, Problem, State, View
from torchkeeper_tray import offers
from torchkeeper_tray.actions import Action, GoBack, ShowReport, StartAtLogin, UpdateTorch
from torchkeeper_tray.offers import short_name

# With these limits no menu has more than 24 rows, however many environments there are.
MOST_PROBLEMS = 3
MOST_ENVIRONMENTS = 5
GROUP_SIZE = 15
LABEL_LENGTH = 80
INDENT = "\N{EN SPACE}" * 2


@dataclass(frozen=True)
class Item:
    """With neither an action nor children it is a line of text; with no label, a separator."""

    label: str = ""
    action: Action | None = None
    children: tuple["Item", ...] = ()
    checked: bool | None = None
    key: str = ""  # lets a row change its label in place; screen readers miss that, so it is for progress only

    @property
    def enabled(self) -> bool:
        return bool(self.action or self.children)


@dataclass(frozen=True)
class Face:
    state: State
    tooltip: str  # never holds a user's text, because panels differ in what they take for markup
    menu: tuple[Item, ...]


SEPARATOR = Item()
_EXPLAIN = Item(
    "Explain an error…",
    children=(Item("From the clipboard", "explain-clipboard"), Item("From a file…", "explain-file")),
)


def without_service(failed: bool) -> Face:
    status = "The service is not running. Trying again…" if failed else "Waiting for the service…"
    menu = _sections([Item(status)], [Item("Logs", "logs"), Item("Quit", "quit")])
    return Face("problem" if failed else "checking", f"torchkeeper: {status}", menu)


def face(view: View, starts_at_login: bool) -> Face:
    status = _status(view)
    menu = _sections(
        _progress(view.activity) if view.activity else [Item(status)],
        _problems(view),
        _found(view.found),
        _environments(view.watched),
        [Item("Add a folder…", "add-folder"), Item("Look for installs", requests.Scan()), _EXPLAIN],
        [
            Item("Pause", requests.Resume() if view.paused else requests.Pause(), checked=view.paused),
            Item("Start at login", StartAtLogin(not starts_at_login), checked=starts_at_login),
            Item("Settings", "settings"),
            Item("Logs", "logs"),
            Item("Quit", "quit"),
        ],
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


def _offer_row(entry: Entry, offer: Offer, lead: str) -> Item:
    label = f"{INDENT}{lead}: {offers.describe(offer, 60)}{'' if offer.safety == 'safe' else '…'}"
    return Item(label, offers.take(entry, offer))


def _problem_rows(entry: Entry, problem: Problem, title: str, with_others: bool = False) -> Iterator[Item]:
    yield Item(_line(title), ShowReport(entry.prefix))
    if problem.offer:
        yield _offer_row(entry, problem.offer, "Show the steps" if problem.offer.safety == "manual" else "Fix")
    if with_others:
        for offer in problem.other_offers:
            yield _offer_row(entry, offer, "Or")


def _point_row(entry: Entry, point: Point) -> Item:
    label = wording.local_time(point.saved_at)
    if point.by_user:
        label += ", kept"
    label += f": {point.differences}"
    return Item(f"{_line(label)}…", GoBack(entry.id, short_name(entry), point.id))


def _node_row(entry: Entry, node: NodeSwitch) -> Item:
    label = f"{node.name} ({node.label})" if node.label else node.name
    return Item(_line(label), requests.ApplyChange(entry.id, SwitchNode(node.name, not node.is_on)), checked=node.is_on)


def _problems(view: View) -> list[Item]:
    problems = [(entry, problem) for entry in view.watched for problem in entry.problems]
    problems.sort(key=lambda pair: pair[1].severity != "error")
    rows: list[Item] = []
    for entry, problem in problems[:MOST_PROBLEMS]:
        rows += _problem_rows(entry, problem, wording.titled(short_name(entry), problem.title))
    if more := len(problems[MOST_PROBLEMS:]):
        rows.append(Item(f"See {wording.counted(more, 'more problem')}", ShowReport()))
    return rows


def _choice(entry: Entry) -> Item:
    answers = [Item("Watch", requests.Accept((entry.id,))), Item("Ignore", requests.Unwatch(entry.id))]
    return Item(short_name(entry), children=_sections(_about(entry), answers))


def _found(found: Sequence[Entry]) -> list[Item]:
    if not found:
        return []
    choices = [_choice(entry) for entry in found]
    everything = requests.Accept(tuple(entry.id for entry in found))
    label = f"Found {wording.counted(len(found), 'PyTorch install')}: watch {'them all' if len(found) > 1 else 'it'}"
    return [Item(label, everything), Item(f"{INDENT}Choose", children=tuple(_grouped(choices, GROUP_SIZE)))]


def _about(entry: Entry) -> list[Item]:
    # A long path is told from its neighbours by its end.
    place = entry.prefix if len(entry.prefix) <= 50 else "…" + entry.prefix[-49:]
    if entry.torch:
        return [Item(_line(f"torch {entry.torch}")), Item(_line(place))]
    if entry.checked_at:
        return [Item("No torch installed"), Item(_line(place))]
    return [Item(_line(place))]


def _facts(entry: Entry) -> list[Item]:
    lines = [f"Checked {wording.local_time(entry.checked_at)}" if entry.checked_at else "Not checked yet"]
    for sentence in (entry.app, entry.speed, entry.fault, *entry.unchecked[:2]):
        if sentence:  # cut short, "35% of its rated speed" would lose the half that says why that is fine
            lines += textwrap.wrap(sentence, LABEL_LENGTH, max_lines=2)
    if entry.waiting:
        lines.append(entry.waiting)
    return [*_about(entry), *(Item(_line(line)) for line in lines)]


def _commands(entry: Entry) -> list[Item]:
    commands = [Item("Check now", requests.CheckNow(entry.id)), Item("Details", ShowReport(entry.prefix))]
    if entry.fix_waits:
        commands.append(Item("Cancel the fix", requests.Cancel(entry.waiting_task)))
    if entry.undo:
        undo = requests.ApplyChange(entry.id, UndoChange(entry.undo.id))
        commands.append(Item(_line(f"Undo: {entry.undo.summary}"), undo))
    if entry.last_good:
        label = _line(f"Go back to last good (torch {entry.last_good})…")
        commands.append(Item(label, GoBack(entry.id, short_name(entry))))
    if entry.points:
        commands.append(Item("Go back to a point", children=tuple(_point_row(entry, point) for point in entry.points)))
    commands.append(Item("Save a restore point", requests.SavePoint(entry.id)))
    if entry.nodes:
        switches = [_node_row(entry, node) for node in entry.nodes]
        commands.append(Item(f"Switch {entry.noun}s off or on", children=tuple(_grouped(switches, GROUP_SIZE))))
    if entry.has_clones:
        commands.append(Item("Update safely…", requests.ApplyChange(entry.id, Update())))
    if entry.torch:
        commands.append(Item("Make it faster…", requests.ApplyChange(entry.id, Tune())))
        commands.append(Item("Update torch…", UpdateTorch(entry.id, short_name(entry))))
    if entry.torch or entry.is_guarded:
        switch = offers.set_guard(entry, not entry.is_guarded)
        commands.append(Item("Guard torch from other installs", switch, checked=entry.is_guarded))
    if entry.problems:
        dismissals = (Item(_line(each.title), requests.Dismiss(entry.id, each.rule)) for each in entry.problems)
        commands.append(Item("Dismiss", children=tuple(dismissals)))
    return commands


def _environment(entry: Entry) -> Item:
    problems: list[Item] = []
    for problem in (*entry.problems, *entry.notes):
        problems += _problem_rows(entry, problem, problem.title, with_others=True)
    label = short_name(entry)
    if entry.problems:
        label += f" ({wording.counted(len(entry.problems), 'problem')})"
    unwatch = Item("Stop watching", requests.Unwatch(entry.id))
    return Item(label, children=_sections(_facts(entry), problems, _commands(entry), [unwatch]))


def _environments(watched: Sequence[Entry]) -> list[Item]:
    items = [_environment(entry) for entry in watched]
    if len(items) <= MOST_ENVIRONMENTS:
        return items
    return [Item(f"{len(items)} environments", children=tuple(_grouped(items, GROUP_SIZE)))]


def _grouped(items: list[Item], size: int) -> list[Item]:
    """A list too long for a screen becomes submenus named like the volumes of a dictionary."""
    if len(items) <= size:
        return items
    submenus = []
    for start in range(0, len(items), size):
        group = items[start : start + size]
        first, last = (wording.one_line(item.label.split(" (")[0], 24) for item in (group[0], group[-1]))
        submenus.append(Item(first if first == last else f"{first} to {last}", children=tuple(group)))
    return submenus
