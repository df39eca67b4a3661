"""What the commands that set variables do to them: export, declare, unset, read, set, env and their like."""

import re
from itertools import takewhile

from torchkeeper.observe.launch.scripts.shell_syntax import ASSIGNMENT, set_by_arithmetic
from torchkeeper.observe.launch.scripts.shell_words import EXPORT_ALL, assign
from torchkeeper.observe.launch.scripts.starts import is_python, program_name
from torchkeeper.observe.launch.scripts.state import DOUBTFUL, NAME, UNKNOWN, UNSET, State, Unreadable, Variable

DECLARING = ("export", "declare", "typeset", "local", "readonly")


class UnknownName(Exception):
    """The command changes a variable, and we cannot tell which."""


def _options_and_rest(words: list[str]) -> tuple[str, str, list[str]]:
    """The letters after a minus, those after a plus, and the other words."""
    options = list(takewhile(lambda word: word.startswith(("-", "+")), words))
    on, off = ("".join(word[1:] for word in options if word[0] == sign) for sign in "-+")
    return on, off, words[len(options) :]


def store(state: State, word: str, line: int) -> State:
    """Carries out NAME=value or NAME+=value."""
    found = ASSIGNMENT.match(word)
    if found is None:
        return state
    name, index, appends = found.groups()
    if index:
        state = as_typed(state, name)
    value = word[found.end() :]
    if appends:
        value = (state[name].value or "") + value
    return assign(state, name, value, line)


def as_typed(state: State, name: str) -> State:
    """An array, a number or the like, whose value is not simply the text assigned to it."""
    return state.changed({f"typed {name}": DOUBTFUL, name: DOUBTFUL})


def leave_function(state: State, depth: int) -> State:
    state.budget.spend(4 * len(state.variables))
    saved = [key for key in state.variables if key.startswith(f"outside {depth} ")]
    return state.changed({key.rpartition(" ")[2]: state[key] for key in saved}, without=saved)


def declare(state: State, words: list[str], line: int, depth: int) -> State:
    """`depth` counts the functions that are running."""
    command = words[0]
    on, off, operands = _options_and_rest(words[1:])
    if command == "export":  # export is declare -x, and export -n is declare +x
        off = "x" if "n" in on else ""
        on = on.replace("n", "") + "x"
    if "n" in on or UNKNOWN in on + off:  # after declare -n, one name stands for another
        raise Unreadable
    if set(on) & set("fFp") or (command == "local" and not depth):
        return state.forget_named_in(" ".join(operands)) if "p" in on else state
    for word in operands:
        found = ASSIGNMENT.match(word)
        name = found[1] if found else word
        if UNKNOWN in word.partition("=")[0]:
            raise UnknownName
        if not re.fullmatch(NAME, name):
            continue
        if depth and command not in ("export", "readonly") and "g" not in on:
            if f"outside {depth} {name}" not in state.variables:
                state = state.changed(
                    {f"outside {depth} {name}": state[name], name: state[name]._replace(value=UNKNOWN)}
                )
        elif "g" in on and _hiding(state, name, depth):
            raise Unreadable
        if set(on) - set("grx-"):
            state = as_typed(state, name)
        state = store(state, word, line)
        exported: bool | None = "x" not in off
        if "x" in on + off and state[name].exported != exported:
            if not exported and _hiding(state, name, depth):
                exported = None  # with a local variable not exported, programs get the one that it hides
            state = state.changed({name: Variable(state[name].value, exported, line)})
        if "r" in on or command == "readonly":
            state = state.changed({f"readonly {name}": DOUBTFUL})
    return state


def _hiding(state: State, name: str, depth: int) -> list[str]:
    """The keys of the values that `local` hides, or at level 0 a command's prefix."""
    state.budget.spend(4 * depth)
    return [key for level in range(depth + 1) if (key := f"outside {level} {name}") in state.variables]


def unset(state: State, words: list[str], line: int, depth: int) -> State:
    on, _, names = _options_and_rest(words[1:])
    for name in names:
        if UNKNOWN in name and "f" not in on:
            raise UnknownName
        if f"function {name}" in state.variables:
            state = state.forget([f"function {name}"])
        if "f" in on or " " in name:
            continue
        if f"readonly {name}" in state.variables:
            state = state.forget([name])
        elif (hidden := _hiding(state, name, depth)) or "n" in on or "[" in name:
            state = state.forget([name.partition("[")[0], *hidden])
        else:
            state = state.changed({name: Variable(None, False, line)})
    return state


def read_into(state: State, words: list[str], line: int) -> State:
    """For the commands that fill variables with what they read or work out."""
    command, arguments = words[0], words[1:]
    if command == "let":
        names = set_by_arithmetic(" ".join(arguments))
    elif command == "printf":
        names = []
        if arguments and arguments[0].startswith("-v"):
            names = [word.removeprefix("-v") for word in arguments[:2]]
    elif command == "getopts":
        names = arguments[1:2]
    else:
        pairs = zip(words, arguments, strict=False)
        names = [word for before, word in pairs if not re.fullmatch(r"-[a-z]*[dinNptu]", before)]
    if UNKNOWN in names:
        raise UnknownName
    is_array = command in ("mapfile", "readarray") or any(re.match(r"-\w*a", word) for word in arguments)
    for word in names:
        if found := re.match(NAME, word):
            state = as_typed(state, found[0]) if is_array else assign(state, found[0], UNKNOWN, line)
    return state


def set_options(state: State, words: list[str]) -> State:
    for before, word in zip(words, takewhile(lambda word: word != "--", words[1:]), strict=False):
        if UNKNOWN in word:
            return state.forget([EXPORT_ALL])
        if word == "allexport" or (re.fullmatch(r"[-+][a-zA-Z]+", word) and "a" in word):
            is_on = (before if word == "allexport" else word).startswith("-")
            state = state.changed({EXPORT_ALL: Variable("", is_on)})
        elif not word.startswith(("-", "+")) and not before.endswith("o"):
            break
    return state


def through_env(state: State, words: list[str], line: int) -> tuple[State, list[str]]:
    """The variables that the program gets from any `env` before it, and the command without that."""
    kept: list[str] = []
    rest = words[::-1]
    in_env = False
    while rest and not is_python(program_name(rest[-1])) and not rest[-1].endswith((".py", ".sh")):
        word = rest.pop()
        if program_name(word) == "env":
            in_env = True
        elif in_env and (found := re.fullmatch(rf"({NAME})=(.*)", word, re.S)):
            state = state.changed({found[1]: Variable(found[2], True, line)})
        elif in_env and word.startswith(("-u", "--unset")) and rest:
            name = re.sub(r"^(--unset=?|-u)", "", word) or rest.pop()
            state = state.forget_all() if UNKNOWN in name else state.changed({name: UNSET._replace(line=line)})
        elif in_env and word in ("-", "-i", "--ignore-environment"):
            state = state.changed(dict.fromkeys(state.names(), UNSET._replace(line=line)))
        elif in_env and word != "--" and (word.startswith("-") or UNKNOWN in word.partition("=")[0]):
            is_program = UNKNOWN in word and (not rest or rest[-1].endswith(".py") or rest[-1].startswith("-"))
            if is_program:
                kept.append(word)
                in_env = False
            else:
                state = state.forget_all()
        elif word != "--":
            kept.append(word)
            in_env = False
    return state, [*kept, *reversed(rest)]
