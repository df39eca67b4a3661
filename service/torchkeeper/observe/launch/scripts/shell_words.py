"""Expands a shell command's words, and works out the tests that need nothing but their words."""

import re
from collections.abc import Sequence
from fnmatch import fnmatchcase
from typing import Literal

from torchkeeper.observe.launch.scripts.shell_syntax import ASSIGNMENT, Parameter, Part, Text, Word
from torchkeeper.observe.launch.scripts.state import LONGEST_VALUE, STEP, UNKNOWN, State, Unreadable, Variable

EXPORT_ALL = "set -a"
SEPARATORS = " \t\n"
_SET_BY_BASH = ("_", "LINENO", "OLDPWD", "OPTARG", "OPTIND", "PWD", "RANDOM", "REPLY", "SECONDS")
_Piece = tuple[str, Literal["quoted", "bare", "split"]]


def assign(state: State, name: str, value: str, line: int) -> State:
    if f"readonly {name}" in state.variables:  # bash then drops the rest of the line
        raise Unreadable
    if f"typed {name}" in state.variables or len(value) > LONGEST_VALUE:
        value = UNKNOWN
    exported, exports_all = state[name].exported, state[EXPORT_ALL].exported
    if not exported and exports_all is not False:
        exported = exports_all
    return state.changed({name: Variable(value, exported, line)})


class Expander:
    """Expanding can set variables, as ${A:=1} does, so take `state` back afterwards."""

    def __init__(self, state: State) -> None:
        self.state = state

    def text(self, word: Word) -> str:
        """As one string, as in an assignment."""
        return "".join(text for text, _ in self._pieces(word))

    def pattern(self, word: Word) -> str:
        pieces = self._pieces(word)
        if any(re.search(r"[\[\\]", text) for text, kind in pieces if kind != "quoted"):
            return UNKNOWN
        return "".join(re.sub(r"[*?\[]", r"[\g<0>]", text) if kind == "quoted" else text for text, kind in pieces)

    def fields(self, word: Word) -> list[str]:
        fields: list[list[str]] = [[]]
        for text, kind in self._pieces(word):
            if kind != "quoted":
                text = re.sub(r"[*?]|\[(?=.)" if kind == "split" else r"[*?]|\[(?=.)|\{(?!\})", UNKNOWN, text)
            if kind != "split":
                fields[-1].append(text)
                continue
            chunks = re.split(f"[{SEPARATORS}]+", text) if self.state["IFS"].value in (None, SEPARATORS) else [UNKNOWN]
            self.state.budget.spend(len(chunks) * STEP // 10)
            for place, chunk in enumerate(chunks):
                if place > 0:
                    fields.append([])
                if chunk:
                    fields[-1].append(chunk)
        return ["".join(field) for field in fields if field]

    def _pieces(self, word: Word) -> list[_Piece]:
        pieces: list[_Piece] = []
        is_assignment = ASSIGNMENT.match(word.source)
        for place, part in enumerate(word.parts):
            self.state.budget.spend(STEP // 5 + len(part[0]))
            if isinstance(part, Parameter):
                pieces += self._parameter(part, word.line)
            elif part.quoted or "~" not in part.text:
                pieces.append((part.text, "quoted" if part.quoted else "bare"))
            else:
                first = None  # where the word or the assigned value begins, if that is in this part
                if place == 0:
                    first = is_assignment.end() if is_assignment else 0
                pieces += self._with_home(part.text, first, bool(is_assignment), place == len(word.parts) - 1)
        return pieces

    def _with_home(self, text: str, first: int | None, is_assignment: bool, ends_word: bool) -> list[_Piece]:
        pieces: list[_Piece] = []
        done = 0
        for found in re.finditer(r"~[^/:]*", text):
            if found.start() == first or (is_assignment and text.endswith(":", 0, found.start())):
                home = self.state["HOME"].value if found[0] == "~" and (ends_word or found.end() < len(text)) else None
                self.state.budget.spend(len(home or ""))
                pieces += [(text[done : found.start()], "bare"), (home or UNKNOWN, "quoted")]
                done = found.end()
        return [*pieces, (text[done:], "bare")]

    def _operand(self, parts: Sequence[Part], quoted: bool, line: int) -> list[_Piece]:
        pieces = self._pieces(Word(tuple(parts), "", line))
        return [(text, "quoted" if quoted or kind == "quoted" else "split") for text, kind in pieces]

    def _parameter(self, part: Parameter, line: int) -> list[_Piece]:
        value = UNKNOWN if part.name in _SET_BY_BASH else self.state[part.name].value
        self.state.budget.spend(len(value or "") + len(part.may_set))
        is_missing = not value if part.operator.startswith(":") else value is None
        if value and UNKNOWN in value:
            self.state = self.state.forget(part.may_set)
            if part.operator:
                value = UNKNOWN
        elif part.operator.endswith("+"):
            value = ""
            if not is_missing:
                return self._operand(part.operand, part.quoted, line)
        elif is_missing and part.operator.endswith("-"):
            return self._operand(part.operand, part.quoted, line)
        elif is_missing and part.operator.endswith("="):
            value = "".join(text for text, _ in self._operand(part.operand, True, line))
            self.state = assign(self.state, part.name, value, line)
        return [(value or "", "quoted" if part.quoted else "split")]


def has_braces(word: Word) -> bool:
    return any(isinstance(part, Text) and not part.quoted and "{" in part.text for part in word.parts)


def matches(text: str, pattern: str) -> bool | None:
    if pattern == "*":
        return True
    return None if UNKNOWN in text + pattern or len(text) + len(pattern) > 200 else fnmatchcase(text, pattern)


def holds(words: Sequence[str], with_patterns: bool = False) -> bool | None:
    """Whether `test` succeeds; None if it depends on files, or on anything else that we cannot see."""
    if any(UNKNOWN in word for word in words) or len(words) > 4:
        return None
    if len(words) == 3 and words[1] in ("=", "==", "!="):
        same = matches(words[0], words[2]) if with_patterns else words[0] == words[2]
        return None if same is None else same == (words[1] != "!=")
    if len(words) > 1 and words[0] == "!" and words[1] not in ("-a", "-o"):
        opposite = holds(words[1:], with_patterns)
        return None if opposite is None else not opposite
    if len(words) == 2 and words[0] in ("-n", "-z"):
        return bool(words[1]) == (words[0] == "-n")
    return any(words) if len(words) < 2 else None
