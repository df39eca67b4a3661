"""Reads variables and Python flags out of launcher scripts, without running them.

Only what a script does unconditionally counts, and a value that cannot be worked out is left alone:
guessing would check the environment in a way that the app never runs.
"""

import re
import shlex
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import lru_cache

from torchkeeper.knowledge.app_options import OTHER_DEVICE, READERS, SLOW_SWITCHES, ZLUDA

_NAME = r"[A-Za-z_][A-Za-z0-9_]*"
_PYTHON = re.compile(r"(^|[\\/])pythonw?[\d.]*(\.exe)?$", re.IGNORECASE)


@dataclass
class Script:
    variables: dict[str, tuple[str | None, int]] = field(default_factory=dict)  # value (None: unset), line number
    flags: tuple[str, ...] = ()
    app_options: tuple[str, ...] = ()

    def note_command(self, words: list[str]) -> None:
        start = next((index for index, word in enumerate(words) if _PYTHON.search(word)), None)
        if start is not None and "pip" not in words:
            self.flags = interpreter_flags(words[start + 1 :])
            self.note_options(words)

    def note_options(self, words: Iterable[str]) -> None:
        self.app_options = tuple(dict.fromkeys((*self.app_options, *app_options(words))))


def interpreter_flags(arguments: Iterable[str]) -> tuple[str, ...]:
    """The flags that change where Python finds packages."""
    letters = ""
    for word in arguments:
        if not re.fullmatch(r"-[bBdEiIOPqsSuv]+", word):
            break
        letters += word
    return tuple(f"-{letter}" for letter in "sEI" if letter in letters)


def app_options(words: Iterable[str]) -> tuple[str, ...]:
    """The options among these words that a rule reads. Others are left out, as they can hold a password."""
    given, known = list(words), {*OTHER_DEVICE, ZLUDA, *SLOW_SWITCHES}
    options: list[str] = []
    for index, word in enumerate(given, 1):
        if word in known:
            options += READERS[word](given[index : index + 8]) if word in READERS else [word]
    return tuple(options)


def _expand(value: str, pattern: str, known: Mapping[str, str], own_name: str) -> str | None:
    """Puts in the values of variables. None if the value needs something that only running the script would tell."""
    unknown = []

    def look_up(found: re.Match[str]) -> str:
        name = found[found.lastindex or 0]
        if name not in known and name != own_name:  # X=dir:$X with no X yet is plain enough
            unknown.append(name)
        return known.get(name, "")

    expanded = re.sub(pattern, look_up, value)
    return None if unknown or len(expanded) > 32_000 or "\0" in expanded else expanded


def parse_batch(text: str, known: Mapping[str, str], folder: str) -> Script:
    script, values, depth = Script(), {name.upper(): value for name, value in known.items()}, 0
    for number, raw in enumerate(text.splitlines(), 1):
        line = raw.strip().lstrip("@")
        if re.match(r"rem\b|::|echo\b", line, re.IGNORECASE):
            continue
        if re.match(r":\w|(if\b.*\s)?goto\b", line, re.IGNORECASE) or (not depth and re.match(r"exit\b", line, re.I)):
            break  # from here on, which lines run depends on the jumps
        inside, depth = depth, max(depth + line.endswith("(") - line.startswith(")"), 0)
        if inside or re.match(r"(if|for)\b", line, re.IGNORECASE):
            continue
        setting = re.match(rf'set\s+(?:"({_NAME})=(.*)"|({_NAME})=([^&|]*))', line, re.IGNORECASE)
        if setting is None:
            script.note_command([word.strip('"') for word in re.findall(r'"[^"]*"|\S+', line)])
            continue
        name = (setting[1] or setting[3]).upper()
        value = (setting[2] or setting[4] or "").strip().replace("%~dp0", folder + "\\")
        upper = re.sub(rf"%{_NAME}%", lambda found: found[0].upper(), value)
        expanded = _expand(upper, rf"%({_NAME})%", values, name)
        if expanded is not None:
            values[name] = expanded
            script.variables[name] = (expanded or None, number)
            script.note_options(expanded.split() if name == "COMMANDLINE_ARGS" else ())
    return script


@lru_cache(maxsize=500)  # every venv's activate script has the same lines, and each rescan reads them all
def _shell_words(line: str) -> tuple[str, ...]:
    """A line's words, with a closing semicolon. None at all if its quotes do not close."""
    lexer = shlex.shlex(line, posix=True, punctuation_chars=";&|")
    lexer.whitespace_split = True
    try:
        return (*lexer, ";")
    except ValueError:
        return ()


def _unconditional_commands(text: str) -> Iterator[tuple[int, list[str]]]:
    depth, pending = 0, ""
    for number, raw in enumerate(text.splitlines(), 1):
        line, pending = pending + raw, ""
        if line.endswith("\\") and len(line) < 32_000:
            pending = line[:-1]
            continue
        command: list[str] = []
        guarded = False
        for word in _shell_words(line[:32_000]):
            if word not in (";", "&&", "||", "|", "&", ";;"):
                command.append(word)
                continue
            lead = next((item for item in command if item not in ("then", "else", "do")), "")
            opens = lead in ("if", "case", "for", "while", "until") or "{" in command or lead.endswith("(){")
            if command and not (depth or opens or guarded):
                yield number, command
            depth = max(depth + opens - (lead in ("fi", "esac", "done", "}")), 0)
            guarded = word == "||" or (word == "&&" and (guarded or lead not in ("cd", "source", ".", "export")))
            command = []


def parse_shell(text: str, known: Mapping[str, str]) -> Script:
    script, values = Script(), dict(known)
    for number, words in _unconditional_commands(text):
        if words[0] == "exit":
            break
        if words[0] == "unset":
            script.variables.update(dict.fromkeys(words[1:], (None, number)))
            values = {name: value for name, value in values.items() if name not in words}
            continue
        exporting = words[0] == "export"
        words = words[1:] if words[0] in ("export", "env", "exec") else words
        count = next((i for i, word in enumerate(words) if not re.match(rf"{_NAME}=", word)), len(words))
        runs_app = any(_PYTHON.search(word) or word.endswith((".py", ".sh")) for word in words[count:])
        for word in words if exporting else words[:count]:
            name, assigns, value = word.partition("=")
            plain = re.sub(rf"\$\{{({_NAME}):\+:\$\{{?\1\}}?\}}|\$\{{({_NAME}):-\}}", _plain_reference, value)
            if "$(" in plain or "`" in plain or re.search(r"\$\{\w*[^\w}]|\$[^A-Za-z_{]", plain):
                values.pop(name, None)
                continue
            plain = re.sub(r"^~(?=/)", "$HOME", plain)
            expanded = _expand(plain, rf"\$\{{({_NAME})\}}|\$({_NAME})", values, name) if assigns else values.get(name)
            if expanded is None or (count < len(words) and not exporting and not runs_app):
                continue
            values[name] = expanded
            if exporting or runs_app or name in script.variables:
                script.variables[name] = (expanded, number)
            script.note_options(expanded.split() if name == "COMMANDLINE_ARGS" else ())
        script.note_command(words[count:])
    return script


def _plain_reference(found: re.Match[str]) -> str:
    """${X:+:$X} and ${X:-} are the careful ways to write :$X and $X."""
    return f":${{{found[1]}}}" if found[1] else f"${{{found[2]}}}"
