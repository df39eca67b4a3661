"""Follows every way through a batch file, up to the start of the app."""

import re
from dataclasses import dataclass, field, replace
from heapq import heappop, heappush

from torchkeeper.observe.launch.scripts import batch_syntax as syntax
from torchkeeper.observe.launch.scripts.batch_syntax import Command, Parser
from torchkeeper.observe.launch.scripts.batch_words import DELAYED, with_exclamations, with_percents
from torchkeeper.observe.launch.scripts.starts import Start, Starts, is_python, is_utility, program_name
from torchkeeper.observe.launch.scripts.state import (
    DEEPEST,
    LONGEST_VALUE,
    NAME,
    STEP,
    UNKNOWN,
    UNSET,
    NextStates,
    State,
    Unreadable,
    Variable,
    join,
    next_states,
)

_LABEL = re.compile(r"[ \t@]*:[ \t]*([^ \t:+,;=&|<>]+)")
_BUILTIN = re.compile(r"[ \t]*(?:(set|setlocal|endlocal|goto|call|exit|echo|start)(?![^ \t:/\"(,;])[ \t]*)?", re.I)
_INNER_CMD = re.compile(r'(?:^|[ \t"\\])cmd(?:\.exe)?"?((?:[ \t]+/[abdefqsuv][:a-z]{0,4}){0,9})[ \t]+/[ck]', re.I)


@dataclass
class _Call:
    """A run of the file or of a subroutine."""

    at_labels: dict[int, State] = field(default_factory=dict)
    waiting: list[int] = field(default_factory=list)  # the labels with a new state to follow from
    end: State | None = None


def _words(text: str) -> list[str]:
    return [word.replace('"', "") for word in re.findall(r'(?:"[^"]*"?|[^ \t"])+', text)]


def _without_locals(state: State) -> State:
    while state.outer:
        state = state.outer
    return state


def _set(text: str, line: int, is_redirected: bool, state: State) -> NextStates:
    if text[:2].lower() == "/a":
        if UNKNOWN in text.partition("=")[0]:
            return next_states(state.forget_all(), None)
        return next_states(state.forget(re.findall(rf"\b({NAME})[ \t]*[-+*/%&|^<>]{{0,2}}=", text.upper())), None)
    is_asked = text[:2].lower() == "/p"
    text = text[2:].lstrip(" \t") if is_asked else text
    is_quoted = text.startswith('"')
    if is_quoted:
        text = text[1:].rpartition('"')[0] if '"' in text[1:] else text[1:]
    name, assigns, value = text.partition("=")
    name = name.lstrip(" \t").upper()
    if UNKNOWN in name:
        start = name.partition(UNKNOWN)[0]
        return next_states(state.forget(other for other in state.names() if other.startswith(start)), None)
    if not assigns or " " in name:
        return state, state
    if is_asked or len(value) > LONGEST_VALUE or (is_redirected and not is_quoted):  # it takes spaces or a digit along
        return next_states(state.forget([name]), None)
    succeeds = True if value.strip(UNKNOWN) else None
    return next_states(state.changed({name: Variable(value or None, True, line)}), succeeds)


def _setlocal(text: str, state: State) -> State:
    text = text.lower()
    inner = replace(state, outer=state)
    if "disableextensions" in text:
        raise Unreadable
    if UNKNOWN in text:
        return inner.forget([DELAYED])
    found = re.findall(r"(en|dis)abledelayedexpansion", text)
    if not found:
        return inner
    return inner.changed({DELAYED: Variable("on") if found[-1] == "en" else UNSET})


def _holds(command: syntax.If, state: State) -> bool | None:
    operands = [with_exclamations(operand, state) for operand in command.operands]
    if any(UNKNOWN in operand for operand in operands):
        return None
    if command.test == "defined":
        value = state[operands[0].upper()].value
        return None if value and UNKNOWN in value else (value is not None) != command.is_negated
    # EQU compares numbers as numbers, in several notations.
    if command.test != "==" and (command.test not in ("equ", "neq") or not operands[0].startswith('"')):
        return None
    one, other = (operand.lower() if command.ignores_case else operand for operand in operands)
    is_met = one != other if command.test == "neq" else one == other
    return is_met != command.is_negated


def _after_start_options(text: str, state: State) -> tuple[list[str], State]:
    """The command that `start` runs, without the title and options before it, and the variables that it gets."""
    rest = re.findall(r'(?:"[^"]*"?|[^ \t"])+', text)[::-1]
    has_title = False
    while rest and (rest[-1].startswith("/") or (rest[-1].startswith('"') and not has_title)):
        word = rest.pop().lower()
        if word.startswith('"'):
            has_title = True
        elif word == "/i":
            state = state.forget_all()
        elif word in ("/d", "/node", "/affinity") and rest:
            rest.pop()
    return [word.replace('"', "") for word in reversed(rest)], state


class _Batch:
    def __init__(self, text: str, folder: str, starts: Starts) -> None:
        self.lines = text.replace("\r", "").split("\n")
        self.folder = folder
        self.starts = starts
        self.labels: dict[str, list[int]] = {}
        for index, line in enumerate(self.lines):
            if found := _LABEL.match(line):
                self.labels.setdefault(found[1].lower(), []).append(index)
        self.calls: list[_Call] = []
        self.exited: State | None = None
        self.depth = 0

    def call(self, places: list[int], state: State) -> State | None:
        call = _Call()
        self.calls.append(call)
        self._go(places, state)
        while call.waiting:
            place = heappop(call.waiting)
            if place not in call.waiting[:1]:
                self._run_from(place, call.at_labels[place])
        return self.calls.pop().end

    def _go(self, places: list[int], state: State) -> None:
        call = self.calls[-1]
        for place in places:
            state.budget.spend(STEP + len(state.variables))
            before = call.at_labels.get(place)
            call.at_labels[place] = join(before, state) or state
            if call.at_labels[place] != before:
                heappush(call.waiting, place)

    def _return(self, state: State) -> None:
        # A launcher sets variables for the app's sake, even if we have not seen which command that is.
        keeps_locals = len(self.calls) == 1 and not self.starts.context.only_prepares
        self.calls[-1].end = join(self.calls[-1].end, state if keeps_locals else _without_locals(state))

    def _run_from(self, first: int, state: State) -> None:
        index = first
        while index < len(self.lines):
            if index > first and _LABEL.match(self.lines[index]):
                self._go([index], state)
                return
            parser = self._parser(self.lines, index, state)
            after = join(*self._run(parser.statement(), state))
            if after is None:
                return
            state = after
            index = parser.next_line
        self._return(state)

    def _parser(self, lines: list[str], index: int, state: State) -> Parser:
        def expand(line: str) -> str:
            state.budget.spend(STEP + len(line))
            return with_percents(line, state, self.folder)

        return Parser(lines, index, expand)

    def _run(self, command: Command, state: State | None) -> NextStates:
        if state is None:
            return None, None
        state.budget.spend(STEP)
        self.depth += 1
        if self.depth > 2 * DEEPEST:
            raise Unreadable
        result: NextStates
        if isinstance(command, syntax.Simple):
            state.budget.spend(5 * len(command.text))
            result = self._simple(command._replace(text=with_exclamations(command.text, state)), state)
        elif isinstance(command, syntax.If):
            met, unmet = next_states(state, _holds(command, state))
            result = next_states(join(*self._run(command.then, met), *self._run(command.otherwise, unmet)), None)
        elif isinstance(command, syntax.For):
            before = None
            while state != before:
                before = state
                state = join(state, *self._run(command.body, state))
            result = next_states(state, None)
        else:
            result = self._group(command, state)
        self.depth -= 1
        return result

    def _group(self, group: syntax.Group, state: State) -> NextStates:
        if group.operator == "|":
            goes_on = [self._in_child(command, state) for command in group.commands]
            return next_states(state if all(goes_on) else None, None)
        good, bad = next_states(state, {"&&": True, "||": False}.get(group.operator))
        for command in group.commands:
            if group.operator == "&&":
                good, failed = self._run(command, good)
                bad = join(bad, failed)
            elif group.operator == "||":
                succeeded, bad = self._run(command, bad)
                good = join(good, succeeded)
            else:
                good, bad = self._run(command, join(good, bad))
        return good, bad

    def _in_child(self, command: Command, state: State) -> bool:
        """False if every way through it starts the app."""
        exited, self.exited = self.exited, None
        self.calls.append(_Call())
        result = self._run(command, state)
        call = self.calls.pop()
        goes_on = any((*result, self.exited, call.end, call.waiting))
        self.exited = exited
        return goes_on

    def _places_of(self, text: str) -> list[int]:
        found = _LABEL.match(":" + text.lstrip(":"))
        label = found[1].lower() if found else ""
        if UNKNOWN not in label:
            return self.labels.get(label, [])
        self.starts.first.budget.spend(4 * len(self.labels))
        start = label.partition(UNKNOWN)[0]
        return [place for name, places in self.labels.items() if name.startswith(start) for place in places]

    def _simple(self, command: syntax.Simple, state: State, is_called: bool = False) -> NextStates:
        found = _BUILTIN.match(command.text)
        name, rest = "", command.text
        if found:
            name = (found[1] or "").lower()
            rest = command.text[found.end() :]
        if name == "set":
            return _set(rest, command.line, command.is_redirected, state)
        if name == "setlocal":
            return next_states(_setlocal(rest, state), None)
        if name == "endlocal":
            return next_states(state.outer or state, None)
        if name == "echo":
            return state, state
        if name == "exit" and "/b" not in rest.lower():
            self.exited = join(self.exited, state)
        elif name == "exit" or (name == "goto" and re.match(r":eof(?![^ \t])", rest, re.I)):
            self._return(state)
        elif name == "goto":
            self._go(self._places_of(rest), state)
            if rest.lstrip(":").startswith(UNKNOWN):
                self._return(state)
        elif name == "call" and rest.startswith(":"):
            places = self._places_of(rest)
            after = self.call(places, replace(state, outer=None)) if places else state
            return next_states(replace(after, outer=state.outer) if after else None, None)
        elif name == "call":
            if is_called:
                raise Unreadable
            text = with_percents(rest.replace("^", UNKNOWN), state, self.folder)  # call expands once more
            return self._simple(command._replace(text=text), state, is_called=True)
        else:
            return next_states(self._program(rest, command.line, state, name == "start", is_called), None)
        return None, None

    def _program(self, text: str, line: int, state: State, is_started: bool, is_called: bool) -> State | None:
        words, given = _after_start_options(text, state) if is_started else (_words(text), state)
        if not words or is_utility(name := program_name(words[0])):
            return state
        if found := _INNER_CMD.search(text):
            inner = text[found.end() :].strip()
            inner = "".join(inner[1:].rsplit('"', 1)) if inner.startswith('"') else inner
            given = given.changed({DELAYED: Variable("on") if re.search(r"(?i)/v(?!:off)", found[1]) else UNSET})
            parser = Parser([inner], 0, lambda text: re.sub(r"%[^%]*%?", UNKNOWN, text), line)
            return state if self._in_child(parser.statement(), given) else None
        if is_called and self.starts.is_entry(f"{name}.bat"):
            words[0] += ".bat"
        if self.starts.note(words, given):
            return None
        is_program = is_python(name) or words[0].lower().endswith((".exe", ".py")) or (name == UNKNOWN and words[1:2])
        if not is_started and (name.endswith((".bat", ".cmd")) or (is_called and not is_program)):
            return self.starts.after_unread(name, state)
        if name == UNKNOWN:  # it could be `set`
            return state.forget(re.findall(rf"\b({NAME})=", text.upper()))
        return state


def follow(text: str, folder: str, starts: Starts) -> Start:
    batch = _Batch(text, folder, starts)
    state = starts.first.changed({DELAYED: UNSET})
    try:
        return starts.result(batch.call([0], state) or batch.exited)
    except (Unreadable, RecursionError):
        starts.give_up(state, text.upper())
        return starts.result(None)
