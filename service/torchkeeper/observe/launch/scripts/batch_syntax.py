"""Parses a batch file's statements. As in cmd, each line's %variables% are put in before it is parsed."""

import re
from collections.abc import Callable, Sequence
from typing import NamedTuple

from torchkeeper.observe.launch.scripts.state import DEEPEST, UNKNOWN, Unreadable


class Simple(NamedTuple):
    text: str  # without escapes and redirections
    line: int
    is_redirected: bool


class Group(NamedTuple):
    operator: str  # one of & && || |
    commands: "list[Command]"


class If(NamedTuple):
    test: str  # defined, ==, equ, neq, or one that we do not work out
    operands: tuple[str, ...]
    is_negated: bool
    ignores_case: bool
    then: "Command"
    otherwise: "Command"


class For(NamedTuple):
    body: "Command"


Command = Simple | Group | If | For

_NOTHING = Group("&", [])
_OPERATORS = {text: re.compile(rf"[ \t]*{re.escape(text)}(?![&|])") for text in ("&", "||", "&&", "|")}
_GAP = re.compile(r"[ \t@,;=]*")
_KEYWORD = re.compile(r"(if|for|rem)(?=[ \t,;/]|$)|", re.I)
_OPERAND = re.compile(r'[ \t]*((?:"[^"]*"|\^.|[^ \t=,;&|<>"^])+)')
_IF_OPTIONS = re.compile(r"[ \t]*(/i[ \t]+)?(not[ \t]+)?(?:(defined|exist|errorlevel|cmdextversion)[ \t])?", re.I)
_COMPARISON = re.compile(r"[ \t]*(==|equ|neq|lss|leq|gtr|geq)", re.I)
_ELSE = re.compile(r"[ \t]*else(?![^ \t(])", re.I)
_FOR_IN = re.compile(r"in[ \t]*\(", re.I)
_FOR_ITEMS = re.compile(r'(?:"[^"]*"?|\^.?|[^)"^])*')
_DO = re.compile(r"\)[ \t]*do", re.I)
_PIECE = re.compile(r'"[^"]*"?|[^"^&|<>)]+|\)|')
_REDIRECTION = re.compile(r'[<>]>?(?:&\d|[ \t]*(?:"[^"]*"?|[^ \t"&|<>)])*)')


class Parser:
    """Reads the statement that starts on one line. Afterwards `next_line` is the index of the line after it."""

    def __init__(self, lines: Sequence[str], index: int, expand: Callable[[str], str], line: int = 0) -> None:
        self._line = line  # given for the command of a `cmd /c`, which has no lines of its own
        self._lines = lines
        self.next_line = index
        self._expand = expand
        self._blocks = self._depth = 0
        self._in_loop = False
        self._read_line()

    def _read_line(self) -> None:
        if self.next_line >= len(self._lines):
            raise Unreadable
        self._text = self._expand(self._lines[self.next_line])
        self._at = 0
        self.next_line += 1

    def _match(self, pattern: re.Pattern[str]) -> re.Match[str] | None:
        found = pattern.match(self._text, self._at)
        if found:
            self._at = found.end()
        return found

    def _need(self, pattern: re.Pattern[str]) -> re.Match[str]:
        found = self._match(pattern)
        if found is None:
            raise Unreadable
        return found

    def _next(self) -> str:
        self._match(_GAP)
        return self._text[self._at : self._at + 1]

    def statement(self) -> Command:
        command = self._group()
        if self._next() not in ("", ")"):
            raise Unreadable
        return command

    def _group(self, operators: Sequence[str] = tuple(_OPERATORS)) -> Command:
        """The operators are in order, from the one that binds least."""
        if not operators:
            return self._command()
        commands = [self._group(operators[1:])]
        while self._match(_OPERATORS[operators[0]]):
            commands.append(self._group(operators[1:]))
        return Group(operators[0], commands) if len(commands) > 1 else commands[0]

    def _command(self) -> Command:
        self._depth += 1
        if self._depth > DEEPEST:
            raise Unreadable
        while self._next() in ("<", ">"):
            self._match(_REDIRECTION)
        first = self._next()
        keyword = self._need(_KEYWORD)[0].lower()
        command: Command = _NOTHING
        if keyword == "rem" or first == ":" or (first == ")" and not self._blocks):
            self._at = len(self._text)
        elif keyword == "if":
            command = self._if()
        elif keyword == "for":
            command = self._for()
        elif first == "(":
            command = self._block()
        else:
            command = self._simple()
        self._depth -= 1
        return command

    def _block(self) -> Command:
        self._at += 1
        self._blocks += 1
        commands = []
        while (first := self._next()) != ")":
            if first:
                commands.append(self.statement())
            else:
                self._read_line()
        self._at += 1
        self._blocks -= 1
        while self._match(re.compile(r"[ \t]*\d?(?=[<>])")):
            self._match(_REDIRECTION)
        return Group("&", commands)

    def _with_loop_variables(self, text: str) -> str:
        return re.sub(r"%(?:~[a-zA-Z]{1,12}|[^ \t\"=])", UNKNOWN, text) if self._in_loop else text

    def _if(self) -> If:
        ignores_case, is_negated, test = self._need(_IF_OPTIONS).groups()
        operands = [self._need(_OPERAND)[1]]
        if not test:
            test = self._need(_COMPARISON)[1]
            operands.append(self._need(_OPERAND)[1])
        then = self._group()
        otherwise = self._group() if self._match(_ELSE) else _NOTHING
        texts = tuple(UNKNOWN if "^" in text else self._with_loop_variables(text) for text in operands)
        return If(test.lower(), texts, bool(is_negated), bool(ignores_case), then, otherwise)

    def _for(self) -> For:
        while self._next() and not self._match(_FOR_IN):
            self._need(_OPERAND)
        self._match(_FOR_ITEMS)
        while self._at == len(self._text):
            self._read_line()
            self._match(_FOR_ITEMS)
        self._need(_DO)
        outer, self._in_loop = self._in_loop, True
        body = self._group()
        self._in_loop = outer
        return For(body)

    def _simple(self) -> Simple:
        pieces: list[str] = []
        line = self._line or self.next_line
        is_redirected = False
        while (character := self._text[self._at : self._at + 1]) not in ("", "&", "|"):
            if character == ")" and self._blocks:
                break
            if character in "<>":
                if pieces and re.fullmatch(r'[ \t"=,;]\d', "".join(pieces[-2:])[-2:]):
                    pieces[-1] = pieces[-1][:-1]  # the number of a stream
                self._need(_REDIRECTION)
                is_redirected = True
            elif character == "^":
                self._at += 1
                if self._at == len(self._text) and self.next_line < len(self._lines):
                    self._read_line()
                    if not self._text and self.next_line < len(self._lines):  # this makes a line feed
                        self._read_line()
                        pieces.append(f" {UNKNOWN}")
                        continue
                pieces.append(self._text[self._at : self._at + 1])
                self._at += len(pieces[-1])
            else:
                pieces.append(self._need(_PIECE)[0])
        return Simple(self._with_loop_variables("".join(pieces)), line, is_redirected)
