"""What is known of a script's variables at one point, over all the ways of getting there."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, replace
from itertools import takewhile
from typing import NamedTuple

# Stands for text that only running the script would tell. No real value holds a NUL, and the text around it stays
# readable: "$FOLDER/main.py" still names the app.
UNKNOWN = "\0"
NAME = r"[A-Za-z_][A-Za-z0-9_]*"
LONGEST_VALUE = 32_000
DEEPEST = 50
STEP = 100  # what a command costs, where handling a character costs 1


class Unreadable(Exception):
    """The script cannot be followed from here on."""


class Budget:
    """Bounds the work, as loops and calls can make a short script endless."""

    def __init__(self) -> None:
        self.refill()

    def refill(self) -> None:
        self.left = 40_000 * STEP

    def spend(self, amount: int) -> None:
        self.left -= amount
        if self.left < 0:
            raise Unreadable


class Variable(NamedTuple):
    value: str | None  # None: unset. UNKNOWN alone may also be unset
    exported: bool | None = True  # None: not sure
    line: int = 0  # 0: as the script found it


UNSET = Variable(None, False)
DOUBTFUL = Variable(UNKNOWN, None)


@dataclass(frozen=True)
class State:
    """Keys with a space hold the shell's own settings, so that these follow branches as variables do."""

    variables: dict[str, Variable]
    tracked: frozenset[str]  # unset unless `variables` has them. Any other name may have been inherited
    budget: Budget
    outer: "State | None" = None  # what a batch file's endlocal brings back

    def __getitem__(self, name: str) -> Variable:
        return self.variables.get(name) or (UNSET if name in self.tracked else DOUBTFUL)

    def changed(self, changes: dict[str, Variable], without: Iterable[str] = ()) -> "State":
        self.budget.spend(len(self.variables) // 4 + 4 * len(changes))
        variables = self.variables | changes
        for name in without:
            del variables[name]
        return State(variables, self.tracked, self.budget, self.outer)

    def names(self) -> list[str]:
        self.budget.spend(4 * (len(self.variables) + len(self.tracked)))
        return [name for name in self.variables.keys() | self.tracked if " " not in name]

    def forget(self, names: Iterable[str]) -> "State":
        changes = dict.fromkeys(names, DOUBTFUL)
        return self.changed(changes) if changes else self

    def forget_all(self) -> "State":
        return self.forget(self.names())

    def forget_named_in(self, text: str) -> "State":
        return self.forget({*re.findall(NAME, text)}.intersection(self.names()))


NextStates = tuple[State | None, State | None]  # after a command succeeds, and after it fails; None if it cannot


def next_states(state: State | None, succeeds: bool | None) -> NextStates:
    """For a command that leaves `state`. `succeeds` is None if it may go either way."""
    if succeeds is None:
        return state, state
    return (state, None) if succeeds else (None, state)


def _either_value(one: str | None, other: str | None) -> str | None:
    """Keeps the leading words that both have, as scripts add options to a list under conditions."""
    if one == other:
        return one
    pairs = zip((one or "").split(" "), (other or "").split(" "), strict=False)
    shared = takewhile(lambda pair: pair[0] == pair[1] and UNKNOWN not in pair[0], pairs)
    return " ".join([*(word for word, _ in shared if word), UNKNOWN])


def _either(one: State, other: State) -> State:
    one.budget.spend(STEP // 4 + 2 * (len(one.variables) + len(other.variables)))
    variables = dict(one.variables)
    for name in {name for name, _ in one.variables.items() ^ other.variables.items()}:
        first, second = one[name], other[name]
        one.budget.spend(STEP // 4 + len(first.value or "") + len(second.value or ""))
        exported = first.exported if first.exported == second.exported else None
        variables[name] = Variable(_either_value(first.value, second.value), exported, min(first.line, second.line))
    outer = join(one.outer, other.outer)
    if outer and not (one.outer and other.outer):  # endlocal may bring something back, or do nothing
        outer = replace(outer.forget_all(), outer=outer.outer and outer.outer.forget_all())
    return State(variables, one.tracked, one.budget, outer)


def join(*states: State | None) -> State | None:
    """What holds whichever of these ways the script took. None stands for a way that it cannot take."""
    joined = None
    for state in states:
        if state is not None and state is not joined:
            joined = state if joined is None else _either(joined, state)
    return joined
