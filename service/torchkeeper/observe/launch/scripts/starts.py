"""Tells the command that starts the app from a launcher's other commands, and collects what the app would see."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

from torchkeeper.knowledge.app_options import read_options
from torchkeeper.knowledge.apps import APPS, profile_of
from torchkeeper.knowledge.apps.profile import App
from torchkeeper.knowledge.variables import watched_names
from torchkeeper.observe.launch.scripts.state import DOUBTFUL, UNKNOWN, UNSET, Budget, State, Variable, join

OPTIONS_VARIABLES = frozenset(app.options_variable for app in APPS if app.options_variable)
_RUNNERS = frozenset(
    {"accelerate", "deepspeed", "gradio", "ipexrun", "pdm", "pipenv", "pixi", "poetry", "streamlit", "torchrun", "uv"}
)
_WRAPPERS = r"(ba|da|z)?sh|env|gamemoderun|ionice|nice|nohup|numactl|prime-run|setsid|stdbuf|taskset|time(out)?|sudo"
# What these start does not get the script's variables, or gets others too.
_OWN_VARIABLES = r"distrobox|doas|docker|flatpak|podman|pkexec|runas|ssh|su|sudo|systemd-run|tmux|wsl|--env.*"
_UTILITIES = (
    r":|alias|complete|shopt|trap|umask|unalias|echo\..*"
    r"|\[|apt(-get)?|awk|cat|cd|chcp|chmod|choice|clear|cls|color|copy|cp|curl|date|del|dir|echo|find(str)?|git|grep"
    r"|hash|head|kill(all)?|ln|ls|md|mkdir|move|mv|nvidia-smi|pause|pgrep|ping|pip[\d.]*|pkill|popd|printf|pushd|pwd"
    r"|rm(dir)?|sed|setx|shift|sleep|tail|taskkill|tee|test|title|touch|true|false|type|ulimit|wait|wget|where|which"
)
_APP_PROGRAMS = r"comfy|invokeai.*|jupyter.*|open-webui|uvicorn|vllm"
_SIDE_SCRIPTS = (
    r"check|compile|download|fetch|install|migrat|pip$|prepare|requirements|setup|update|valid|venv|virtualenv"
)
_SETS_UP_PYTHON = r"(de)?activate|_?conda|(micro)?mamba"

# app: an entry script. likely: it looks like an app. faint: it could be one, or the end of the script is what counts.
# hidden: we cannot see what runs.
Kind = Literal["app", "likely", "faint", "hidden"]


@dataclass(frozen=True)
class Context:
    """What the script is for."""

    app: App | None = None
    only_prepares: bool = False  # a login script or an activate script, which starts no app
    activated: frozenset[str] = frozenset()  # what the environment's activate scripts change


class Start(NamedTuple):
    state: State
    flags: tuple[str, ...] | None = None  # None: there is no command to take them from
    options: tuple[str, ...] = ()


def python_flags(arguments: Sequence[str]) -> tuple[str, ...]:
    """The flags that change where Python finds packages."""
    letters = ""
    words = iter(arguments)
    for word in words:
        found = re.fullmatch(r"-(?=.)([bBdEiIOPqRsSuvx]*)(?:([WXm])(.*))?", word)
        if not found:
            break
        switches, option, value = found.groups()
        letters += switches
        if option == "m":
            break
        if option and not value:
            next(words, None)  # its value is the next word
    return tuple(f"-{letter}" for letter in "sEI" if letter in letters)


def sure_options(words: Sequence[str]) -> tuple[str, ...]:
    """The options that hold whether the unknown words are there or not."""
    options = read_options([word for word in words if UNKNOWN not in word])
    others = read_options([word.replace(UNKNOWN, "x") for word in words])
    return tuple(option for option in options if option in others)


def options_in(value: str | None) -> tuple[str, ...]:
    """Of a variable such as COMMANDLINE_ARGS, which the app splits as a shell would."""
    words = re.findall(r"""(?:"[^"]*"|'[^']*'|\S)+""", value or "")
    return sure_options([re.sub(r"""(["'])(.*?)\1""", r"\2", word).strip("\"'") for word in words])


def program_name(word: str) -> str:
    return word.replace("\\", "/").rpartition("/")[2].lower().removesuffix(".exe")


def is_python(name: str) -> bool:
    return re.fullmatch(r"pyw?|pythonw?[\d.\0]*t?", name) is not None


def is_utility(name: str) -> bool:
    return re.fullmatch(_UTILITIES, name) is not None


def _as_inherited(state: State) -> State:
    """What a program gets of the variables."""
    changes = {}
    for name in state.names():
        value, exported, _ = state[name]
        if name in state.variables and not exported and value is not None:
            changes[name] = UNSET if exported is False else DOUBTFUL
    return state.changed(changes)


def _shared(one: Start | None, other: Start) -> Start:
    if one is None:
        return other
    state = join(one.state, other.state) or one.state
    if one.flags is None or other.flags is None:
        return (other if one.flags is None else one)._replace(state=state)
    flags = tuple(flag for flag in one.flags if flag in other.flags)
    return Start(state, flags, tuple(option for option in one.options if option in other.options))


class Starts:
    def __init__(self, known: Mapping[str, str], context: Context) -> None:
        self.context = context
        self._app = context.app or profile_of(None)
        apps = [self._app] if self._app.entry_scripts else APPS
        self._entries = {name for app in apps for name in (*app.entry_scripts, *app.inner_launchers)}
        self._found: dict[Kind, Start] = {}
        variables = {name: Variable(value, None if value == UNKNOWN else True) for name, value in known.items()}
        self.first = State(variables, watched_names() | OPTIONS_VARIABLES, Budget())

    def is_entry(self, path: str) -> bool:
        return program_name(path) in self._entries and not re.search(r"custom_nodes|extensions", path)

    def _kind_of_script(self, path: str) -> Kind | None:
        name = program_name(path)
        if self.is_entry(path):
            return "app"
        if re.fullmatch(r"\0+(\.py)?", name):
            return "hidden"
        if re.search(_SIDE_SCRIPTS, name):
            return None
        if name.endswith((".sh", ".bat", ".cmd")):
            return "likely" if re.match(r"run|start|launch|comfy", name) else "faint"
        return "faint" if self._app.entry_scripts else "likely"

    def _target(self, words: Sequence[str], names: Sequence[str]) -> tuple[Kind | None, int]:
        """Whether the command may start the app, and the place of the word that names the app."""
        if is_utility(names[0]) or (re.fullmatch(_SETS_UP_PYTHON, names[0]) and "run" not in names):
            return None, 0
        has_python = False
        is_wrapped = re.fullmatch(_WRAPPERS, names[0]) is not None
        for place, name in enumerate(names):
            if has_python and words[place] in ("-c", "--version", "-V", "pip", "-mpip"):
                return None, 0
            if has_python and re.fullmatch(r"-[a-zA-Z]*m", words[place - 1]):
                later = next((at for at in range(place, len(names)) if names[at].endswith(".py")), place)
                kind = None if re.search(_SIDE_SCRIPTS, name) else self._kind_of_script(words[later])
                return kind, later
            is_run = not place or is_wrapped
            if (name.endswith(".py") and (has_python or is_run)) or (name.endswith((".sh", ".bat", ".cmd")) and is_run):
                return self._kind_of_script(words[place]), place
            if is_run and re.fullmatch(_APP_PROGRAMS, name):
                return "likely", place
            if is_python(name) or name in _RUNNERS or (is_run and not name.strip(UNKNOWN)):
                has_python = True
        plain = [name for name in names if not name.startswith("-")]
        if has_python and (not plain[-1].strip(UNKNOWN) or (names[0] == UNKNOWN and names[1].startswith("-"))):
            return "hidden", 0
        return (None, 0) if self._app.entry_scripts else ("faint", 0)

    def note(self, words: Sequence[str], state: State) -> bool:
        """Takes note of a program that the script runs. True if it is the app, after which nothing counts."""
        if self.context.only_prepares or not words:
            return False
        names = [program_name(word) for word in words]
        kind, place = self._target(words, names)
        if kind is None or (kind == "app" and {"-h", "--help"}.intersection(words[place:])):
            return False
        python = next((at for at, name in enumerate(names[:place]) if is_python(name)), None)
        if any(re.fullmatch(_OWN_VARIABLES, name) for name in names[:place]) or (python and names[0] == UNKNOWN):
            state = state.forget_all()
        if names[place].endswith((".sh", ".bat", ".cmd")):
            state = self.activate(state)
        flags = python_flags(words[(python or 0) + 1 :])
        self._add(kind, Start(state) if kind == "faint" else Start(state, flags, sure_options(words[place:])))
        return kind == "app"

    def _add(self, kind: Kind, start: Start) -> None:
        self._found[kind] = _shared(self._found.get(kind), start._replace(state=_as_inherited(start.state)))

    def activate(self, state: State) -> State:
        """The activate scripts were read first. If they run now, they undo or extend what the launcher has set."""
        return state.forget(name for name in self.context.activated if state[name].line)

    def after_unread(self, path: str, state: State) -> State:
        """After `source` or `call` of another file."""
        name = re.sub(r"\.(sh|bat|cmd)$", "", program_name(path))
        if re.fullmatch(_SETS_UP_PYTHON, name):
            return self.activate(state)
        is_read_too = name in (*self._app.scripts, ".bashrc", ".profile", ".bash_profile")
        only_sets_path = path.endswith((".local/bin/env", ".cargo/env"))  # from uv's installer
        return state if is_read_too or only_sets_path or self.context.only_prepares else state.forget_all()

    def give_up(self, state: State, unread: str) -> None:
        state.budget.refill()
        state = state.forget_named_in(unread) if self.context.only_prepares else state.forget_all()
        self._add("hidden", Start(state, flags=()))

    def result(self, end: State | None) -> Start:
        """A script with no start in it is one that another script reads, so its end is what counts."""
        self.first.budget.refill()
        if end is not None:
            self._add("faint", Start(self.activate(end)))
        found = self._found.get("app") or self._found.get("likely") or self._found.get("faint")
        if "hidden" in self._found:
            return _shared(found, self._found["hidden"])
        return found or Start(self.first)
