"""Parses a bash script into commands, in one pass that never goes back."""

import re
from bisect import bisect_left
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import groupby
from typing import NamedTuple

from torchkeeper.observe.launch.scripts.state import DEEPEST, NAME, UNKNOWN, Unreadable


class Text(NamedTuple):
    text: str
    quoted: bool


class Parameter(NamedTuple):
    """$NAME or ${NAME:-operand}. With no name, any expansion whose result we do not work out."""

    name: str
    quoted: bool
    operator: str = ""
    operand: "tuple[Text | Parameter, ...]" = ()
    may_set: tuple[str, ...] = ()


Part = Text | Parameter


class Word(NamedTuple):
    parts: tuple[Part, ...]
    source: str
    line: int


class Simple(NamedTuple):
    words: list[Word]


class Test(NamedTuple):
    words: list[Word]  # between [[ and ]]


class Block(NamedTuple):
    commands: "list[Command]"


class Chain(NamedTuple):
    links: "list[tuple[str, Command]]"  # each with the && or || before it


class Not(NamedTuple):
    command: "Command"


class Subshells(NamedTuple):
    commands: "list[Command]"  # in parentheses, in a pipeline or in the background


class If(NamedTuple):
    branches: "list[tuple[Block, Block]]"
    otherwise: Block


class Loop(NamedTuple):
    condition: "Command"
    body: "Command"


class Case(NamedTuple):
    subject: Word
    branches: list[tuple[list[Word], Block, str]]  # patterns, commands, and the ;; or ;& or ;;& after them


class Function(NamedTuple):
    name: str
    body: "Command"


class Sets(NamedTuple):
    """Gives these variables values that we cannot tell, and may fail."""

    names: list[str]


Command = Simple | Test | Block | Chain | Not | Subshells | If | Loop | Case | Function | Sets

ASSIGNMENT = re.compile(rf"({NAME})(\[[^=]*\])?(\+?)=")
_MOST_PIECES = 20_000  # of words, in one command with all that it encloses; this bounds the memory
_BLANKS = re.compile(r"(?:[ \t]+|\\\n)*(?:#[^\n]*)?")
_TOKEN = re.compile(r";;&|;;|;&|&&|\|\||\|&|[;&|()\n]|[a-z!{}\[\]]{1,8}(?=[ \t\n;&|()<>]|\Z)|")
_REDIRECTION = re.compile(r"(?:\d{1,4}|\{\w{1,99}\})?(<<<|<<-|<<|<[&>]|>[>&|]|[<>](?!\())|&>>?")
_PLAIN = {
    "": re.compile(r"""[^ \t\n;&|()<>'"\\$`]+"""),
    '"': re.compile(r'[^"\\$`]+'),
    "}": re.compile(r"""[^}'"\\$`]+"""),
}
_CLOSERS = ("then", "elif", "else", "fi", "do", "done", "esac", "}", ")", ";;", ";&", ";;&")
_PARAMETER = re.compile(rf"{NAME}|[-\d@*#?$!]")
_BRACED = re.compile(rf"({NAME}|-)(:?[-+=?]|(?=\}}))")
_EMPTY_PARENTHESES = re.compile(r"\([ \t]*\)")
_ESCAPED = {"`": re.compile(r"`((?:[^`\\]|\\.)*)`", re.S), "'": re.compile(r"\$'((?:[^'\\]|\\.)*)'", re.S)}


def set_by_arithmetic(expression: str) -> list[str]:
    changes = re.search(r"\+\+|--|<<=|>>=|(?<![=!<>])=(?!=)", expression)
    return re.findall(NAME, expression) if changes else []


def _set_by_expanding(text: str) -> list[str]:
    arithmetic = (name for line in text.split("\n") for name in set_by_arithmetic(line.partition("$((")[2]))
    return [*re.findall(rf"\$\{{({NAME}):?=", text), *arithmetic]


def _merged(parts: list[Part]) -> tuple[Part, ...]:
    merged: list[Part] = []
    for quoted, run in groupby(parts, lambda part: part.quoted if isinstance(part, Text) else None):
        if quoted is None:
            merged += run
        else:
            merged.append(Text("".join(part[0] for part in run), quoted))
    return tuple(merged)


class Parser:
    def __init__(self, text: str, line: int = 0) -> None:
        """With `line`, the text is an `eval`'s, and all of it counts as that line."""
        self.text = text
        self.at = 0
        self._depth = 0
        self._first_line = line or 1
        self._pieces = 0
        self._line_ends = [] if line else [found.start() for found in re.finditer("\n", text)]
        self._documents: list[tuple[str, Word, Sets]] = []  # here-documents, whose bodies follow this line

    def commands(self) -> Iterator[Command]:
        """One by one, since bash runs what comes before a syntax error."""
        yield from self._commands()
        if self.at < len(self.text):
            raise Unreadable

    def _commands(self) -> Iterator[Command]:
        while self._skip_lines() not in _CLOSERS and self.at < len(self.text):
            if not self._depth:
                self._pieces = 0
            command = self._chain()
            if self._take("&"):
                command = Subshells([command])
            else:
                self._take(";")
            self._skip_lines()
            yield command

    @contextmanager
    def _nested(self) -> Iterator[None]:
        self._depth += 1
        if self._depth > DEEPEST:
            raise Unreadable
        yield
        self._depth -= 1

    def _match(self, pattern: re.Pattern[str]) -> re.Match[str] | None:
        found = pattern.match(self.text, self.at)
        if found:
            self.at = found.end()
        return found

    def _peek(self) -> str:
        """The operator or keyword that comes next, if one does."""
        self._match(_BLANKS)
        found = _TOKEN.match(self.text, self.at)
        return found[0] if found else ""

    def _take(self, *tokens: str) -> str:
        token = self._peek()
        if token not in tokens:
            return ""
        self.at += len(token)
        return token

    def _expect(self, token: str) -> None:
        if not self._take(token):
            raise Unreadable

    def _skip_lines(self) -> str:
        while self._take("\n"):
            for document in self._documents:
                self._skip_document(*document)
            self._documents = []
        return self._peek()

    def _skip_document(self, operator: str, marker: Word, effects: Sets) -> None:
        last = re.sub(r"""\\(.)|["']""", r"\1", marker.source)
        is_expanded = last == marker.source
        is_continued = False
        start = self.at
        while self.at < len(self.text):
            end = self.text.find("\n", self.at)
            if end < 0:
                end = len(self.text)
            line = self.text[self.at : end]
            self.at = min(end + 1, len(self.text))
            if (line.lstrip("\t") if operator == "<<-" else line) == last and not is_continued:
                break
            is_continued = is_expanded and (len(line) - len(line.rstrip("\\"))) % 2 == 1
        if is_expanded:
            effects.names.extend(_set_by_expanding(self.text[start : self.at]))

    def _block(self, closer: str = "") -> Block:
        block = Block(list(self._commands()))
        if closer:
            self._expect(closer)
        return block

    def _chain(self) -> Command:
        links = [("&&", self._pipeline())]
        while operator := self._take("&&", "||"):
            self._skip_lines()
            links.append((operator, self._pipeline()))
        return Chain(links) if len(links) > 1 else links[0][1]

    def _pipeline(self) -> Command:
        is_negated = False
        while keyword := self._take("!", "time"):
            if keyword == "!":
                is_negated = not is_negated
        commands = [self._command()]
        while self._take("|", "|&"):
            self._skip_lines()
            commands.append(self._command())
        command = Subshells(commands) if len(commands) > 1 else commands[0]
        return Not(command) if is_negated else command

    def _command(self) -> Command:
        effects: list[Command] = []
        with self._nested():
            command = self._compound()
            if command is None:
                command = self._simple(effects)
            while self._redirection(effects):
                pass
        return Block([*effects, command]) if effects else command

    def _redirection(self, effects: list[Command]) -> bool:
        self._match(_BLANKS)
        if found := self._match(_REDIRECTION):
            target = self._word()
            sets = Sets(_set_by_expanding(target.source))
            effects.append(sets)
            if found[1] in ("<<", "<<-"):
                self._documents.append((found[1], target, sets))
        return found is not None

    def _simple(self, effects: list[Command]) -> Command:
        words: list[Word] = []
        while True:
            if self._redirection(effects):
                continue
            if len(words) == 1 and self._match(_EMPTY_PARENTHESES):
                return self._function(words[0])
            if self.text[self.at : self.at + 1] in ";&|()\n":
                break
            words.append(self._word())
        if not words and not effects:
            raise Unreadable
        return Simple(words)

    def _function(self, name: Word) -> Function:
        self._skip_lines()
        return Function(name.source, self._command())

    def _compound(self) -> Command | None:
        keyword = self._take("(", "{", "[[", "if", "while", "until", "for", "select", "case", "function", "coproc")
        if keyword == "(" and self.text.startswith("(", self.at):
            self.at -= 1
            return Sets(set_by_arithmetic(self._parenthesised()))
        if keyword == "(":
            return Subshells([self._block(")")])
        if keyword == "{":
            return self._block("}")
        if keyword in ("while", "until"):
            condition = self._block("do")
            return Loop(condition if keyword == "while" else Not(condition), self._block("done"))
        if keyword == "function":
            name = self._word()
            self._match(_BLANKS)
            self._match(_EMPTY_PARENTHESES)
            return self._function(name)
        if keyword == "coproc":
            raise Unreadable
        if keyword in ("for", "select"):
            return self._for()
        if keyword == "case":
            return self._case()
        if keyword == "if":
            return self._if()
        if keyword == "[[":
            return self._test()
        return None

    def _test(self) -> Test:
        words = []
        while self._skip_lines() != "]]":
            character = self.text[self.at : self.at + 1]
            if character and character in "&|()<>":
                self.at += 1
                words.append(Word((Text(UNKNOWN, True),), character, 0))
            else:
                words.append(self._word())
        self._expect("]]")
        return Test(words)

    def _if(self) -> If:
        branches = [(self._block("then"), self._block())]
        while self._take("elif"):
            branches.append((self._block("then"), self._block()))
        otherwise = self._block() if self._take("else") else Block([])
        self._expect("fi")
        return If(branches, otherwise)

    def _for(self) -> Command:
        if self._peek() == "(":
            each_time = before = Sets(re.findall(NAME, self._parenthesised()))
        else:
            each_time = Sets([self._word().source])
            before = Sets([])
            if self._skip_lines() == "in":
                while self._peek() not in (";", "\n"):
                    before.names.extend(_set_by_expanding(self._word().source))
        self._take(";")
        self._skip_lines()
        body = self._block("done") if self._take("do") else self._command()
        return Block([before, Loop(each_time, body)])

    def _case(self) -> Case:
        case = Case(self._word(), [])
        self._skip_lines()
        self._expect("in")
        while self._skip_lines() != "esac":
            self._take("(")
            patterns = [self._word()]
            while self._take("|"):
                patterns.append(self._word())
            self._expect(")")
            case.branches.append((patterns, self._block(), self._take(";;", ";&", ";;&")))
        self._expect("esac")
        return case

    def _parenthesised(self) -> str:
        start, depth = self.at, 0
        for found in re.compile(r"[()]").finditer(self.text, start):
            depth += 1 if found[0] == "(" else -1
            if not depth:
                self.at = found.end()
                return self.text[start : self.at]
        raise Unreadable

    def _word(self) -> Word:
        self._match(_BLANKS)
        start = self.at
        parts = self._parts("")
        if self.text.startswith("(", self.at) and ASSIGNMENT.fullmatch(self.text, start, self.at):
            self.at += 1
            with self._nested():
                while self._skip_lines() != ")":
                    self._word()
            self.at += 1
            parts.append(Parameter("", True, "("))
        if self.at == start:
            raise Unreadable
        return Word(_merged(parts), self.text[start : self.at], self._first_line + bisect_left(self._line_ends, start))

    def _parts(self, closer: str) -> list[Part]:
        """Up to the end of the word, or to a closing quote or brace."""
        parts: list[Part] = []
        quoted = closer == '"'
        start = self.at
        while True:
            self._pieces += 1
            if self._pieces > _MOST_PIECES:
                raise Unreadable
            if found := self._match(_PLAIN[closer]):
                parts.append(Text(found[0], quoted))
            character, following = self.text[self.at : self.at + 1], self.text[self.at + 1 : self.at + 2]
            if closer and character == closer:
                self.at += 1
                return parts
            if character == "\\":
                self.at += 1 + len(following)
                keeps_backslash = not following or (quoted and following not in '$`"\\')
                if following != "\n":
                    parts.append(Text("\\" + following if keeps_backslash else following, True))
            elif character == "'":
                end = self.text.find("'", self.at + 1)
                if end < 0:
                    raise Unreadable
                parts.append(Text(self.text[self.at + 1 : end], True))
                self.at = end + 1
            elif character == '"':
                self.at += 1
                parts += [Text("", True), *self._parts('"')]
            elif character in ("$", "`") or character + following in ("<(", ">("):
                with self._nested():
                    parts.append(self._expansion(character + following, quoted))
            elif character == "(" and self.at > start and self.text[self.at - 1] in "?*+@!":
                self._parenthesised()  # an extended pattern
                parts.append(Parameter("", quoted))
            elif closer:
                raise Unreadable
            else:
                return parts

    def _expansion(self, opening: str, quoted: bool) -> Part:
        if opening[0] == "`" or (opening == "$'" and not quoted):
            found = self._match(_ESCAPED["`" if opening[0] == "`" else "'"])
            if found is None:
                raise Unreadable
            return Text(found[1], True) if opening == "$'" and "\\" not in found[1] else Parameter("", quoted)
        self.at += 1
        if opening[0] == "$" and self.text.startswith("((", self.at):
            return Parameter("", quoted, may_set=tuple(set_by_arithmetic(self._parenthesised())))
        if opening[1:] == "(":
            self.at += 1
            waiting, self._documents = self._documents, []
            self._block(")")
            self._documents = waiting
            return Parameter("", quoted)
        if opening == "${":
            return self._braced(quoted)
        if found := self._match(_PARAMETER):
            return Parameter(found[0], quoted)
        if opening in ("$[", "$\\"):
            return Parameter("", quoted)
        return Text("" if opening == '$"' and not quoted else "$", quoted)

    def _braced(self, quoted: bool) -> Parameter:
        start = self.at - 1
        self.at += 1
        found = self._match(_BRACED)
        operand_at = self.at
        operand = self._parts("}")
        if re.search(r"['\\~]", self.text[operand_at : self.at]):  # their meaning here depends on the outer quotes
            operand = [Parameter("", quoted), *operand]
        may_set = tuple(_set_by_expanding(self.text[start : self.at]))
        name, operator = found.groups() if found else ("", "")
        return Parameter(name, quoted, operator, _merged(operand), may_set)
