"""Follows every way through a shell script, up to the start of the app."""

import re
from dataclasses import dataclass, field
from itertools import takewhile

from torchkeeper.observe.launch.scripts import shell_builtins as builtins
from torchkeeper.observe.launch.scripts import shell_syntax as syntax
from torchkeeper.observe.launch.scripts.shell_syntax import ASSIGNMENT, Command, Parser, Word
from torchkeeper.observe.launch.scripts.shell_words import EXPORT_ALL, SEPARATORS, Expander, has_braces, holds, matches
from torchkeeper.observe.launch.scripts.starts import Start, Starts, is_utility, program_name
from torchkeeper.observe.launch.scripts.state import (
    DEEPEST,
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

_NEW_SHELL = {EXPORT_ALL: UNSET, "IFS": Variable(SEPARATORS, False)}
# Login scripts return early unless the shell is a terminal's, which is where people start apps.
_INTERACTIVE = {"-": Variable("himBHs", False), "PS1": Variable("$ ", False)}
_SETUP_TOOLS = r"conda|mamba|pyenv|direnv|brew|dircolors|ssh-agent"
_KEEP_PREFIXES = (*builtins.DECLARING, ":", ".", "source", "eval", "exec", "set", "shift", "trap", "unset")  # in sh


@dataclass
class _Exits:
    """Where the ways end up that leave a shell, a function or a loop early."""

    left: State | None = None
    continued: State | None = None


@dataclass
class _Scope:
    shell: _Exits = field(default_factory=_Exits)
    function: _Exits = field(default_factory=_Exits)
    loops: list[_Exits] = field(default_factory=list)
    calls: tuple[str, ...] = ()


def _test(words: list[Word], state: State) -> NextStates:
    """For [[ ... ]], in which the right side of a comparison is a pattern."""
    expander = Expander(state)
    is_compared = len(words) > 2 and words[-2].source in ("=", "==", "!=")
    texts = [expander.pattern(word) if is_compared and word is words[-1] else expander.text(word) for word in words]
    for word, text in zip(words, texts, strict=True):
        if text in ("!", "-n", "-z") and word.source != text:  # it is an operator only if it is written out
            return next_states(expander.state, None)
    return next_states(expander.state, holds(texts, with_patterns=True))


def _any_holds(answers: set[bool | None]) -> bool | None:
    if True in answers:
        return True
    return None if None in answers else False


class _Shell:
    def __init__(self, starts: Starts) -> None:
        self.starts = starts
        self.scope = _Scope()
        self.depth = 0
        self.functions: dict[str, dict[str, Command]] = {}

    def run(self, command: Command, state: State | None) -> NextStates:
        if state is None:
            return None, None
        state.budget.spend(STEP)
        self.depth += 1
        if self.depth > 2 * DEEPEST:
            raise Unreadable
        result = self._run(command, state)
        self.depth -= 1
        return result

    def _run(self, command: Command, state: State) -> NextStates:
        result: NextStates = (state, None)
        match command:
            case syntax.Simple(words):
                result = self._simple(words, state)
            case syntax.Block(commands):
                for inner in commands:
                    result = self.run(inner, join(*result))
            case syntax.Chain(links):
                result = self._chain(links, state)
            case syntax.Not(inner):
                good, bad = self.run(inner, state)
                result = bad, good
            case syntax.Subshells(commands):
                goes_on = [self._in_subshell(inner, state) for inner in commands]
                result = next_states(state if all(goes_on) else None, None)
            case syntax.If():
                result = next_states(self._if(command, state), None)
            case syntax.Loop():
                result = next_states(self._loop(command, state), None)
            case syntax.Case():
                result = next_states(self._case(command, state), None)
            case syntax.Test(words):
                result = _test(words, state)
            case syntax.Function(name, body):
                self.functions.setdefault(name, {})[str(id(body))] = body
                result = state.changed({f"function {name}": Variable(str(id(body)))}), None
            case syntax.Sets(names):
                state.budget.spend(len(names))
                result = next_states(state.forget(names), None)
        return result

    def _chain(self, links: list[tuple[str, Command]], state: State) -> NextStates:
        good, bad = next_states(state, True)
        for operator, command in links:
            if operator == "&&":
                good, failed = self.run(command, good)
                bad = join(bad, failed)
            else:
                succeeded, bad = self.run(command, bad)
                good = join(good, succeeded)
        return good, bad

    def _in_subshell(self, command: Command, state: State) -> bool:
        """False if every way through it starts the app."""
        outer, exits = self.scope, _Exits()
        self.scope = _Scope(exits, exits, [], outer.calls)
        result = self.run(command, state)
        self.scope = outer
        return any((*result, exits.left))

    def _if(self, command: syntax.If, state: State | None) -> State | None:
        after = None
        for condition, body in command.branches:
            met, state = self.run(condition, state)
            after = join(after, *self.run(body, met))
        return join(after, *self.run(command.otherwise, state))

    def _loop(self, command: syntax.Loop, state: State | None) -> State | None:
        exits, before = _Exits(), None
        self.scope.loops.append(exits)
        while state != before:  # each round can only make more values unknown, so this ends
            met, unmet = self.run(command.condition, state)
            after = self.run(command.body, met)
            exits.left = join(exits.left, unmet)
            before = state
            state = join(state, *after, exits.continued)
        self.scope.loops.pop()
        return exits.left

    def _case(self, command: syntax.Case, state: State) -> State | None:
        expander = Expander(state)
        subject = expander.text(command.subject)
        unmatched: State | None = expander.state
        after = falling = None
        for patterns, body, ending in command.branches:
            state.budget.spend(STEP)
            met = None
            if unmatched:
                expander = Expander(unmatched)
                state.budget.spend(10 * STEP * len(patterns))
                found = {matches(subject, expander.pattern(pattern)) for pattern in patterns}
                met, unmatched = next_states(join(unmatched, expander.state), _any_holds(found))
            done = join(*self.run(body, join(met, falling)))
            falling = None
            if ending == ";&":
                falling = done
            elif ending == ";;&":
                unmatched = join(unmatched, done)
            else:
                after = join(after, done)
        return join(after, falling, unmatched)

    def _expand_assignment(self, word: Word, state: State) -> tuple[State, str]:
        name = re.split(r"[\[+=]", word.source, maxsplit=1)[0]
        if isinstance(word.parts[-1], syntax.Parameter) and word.parts[-1].operator == "(":
            state = builtins.as_typed(state, name)
        expander = Expander(state)
        text = expander.text(word)
        return expander.state, text

    def _simple(self, words: list[Word], state: State) -> NextStates:
        prefixes = list(takewhile(lambda word: ASSIGNMENT.match(word.source), words))
        rest = words[len(prefixes) :]
        fields = []
        for word in rest:
            if rest[0].source in builtins.DECLARING and ASSIGNMENT.match(word.source):
                state, text = self._expand_assignment(word, state)
                fields.append(text + UNKNOWN if has_braces(word) else text)
            else:
                expander = Expander(state)
                fields += expander.fields(word)
                state = expander.state
        earlier: dict[str, Variable] = {}
        is_plain = not rest
        for word in prefixes:
            state, text = self._expand_assignment(word, state)
            name = re.split(r"[\[+=]", text, maxsplit=1)[0]
            earlier.setdefault(name, state[name])
            state = builtins.store(state, text, word.line)
            if UNKNOWN in text:
                is_plain = False
        if not fields:
            return next_states(state, True if is_plain else None)
        if not prefixes:
            return self._call(fields, rest, state)
        hidden = [key for name in earlier if (key := f"outside 0 {name}") not in state.variables]
        during = state.changed({name: state[name]._replace(exported=True) for name in earlier}).forget(hidden)
        # Whether a prefix outlasts a function or a builtin differs between shells.
        may_last = fields[0] in (*_KEEP_PREFIXES, *self.functions) or not fields[0].strip(UNKNOWN)

        def restored(after: State | None) -> State | None:
            if after is None:
                return None
            kept = {name: was for name, was in earlier.items() if after[name] == during[name] and not may_last}
            return after.forget(earlier).changed(kept, without=hidden)

        good, bad = self._call(fields, rest, during)
        if good is bad:
            return next_states(restored(good), None)
        return restored(good), restored(bad)

    def _call(self, fields: list[str], words: list[Word], state: State) -> NextStates:
        name = fields[0]
        if name in self.functions:
            bodies = self.functions[name]
            if (current := state[f"function {name}"].value) in bodies:
                return next_states(self._function(name, bodies[current], state), None)
            after = [self._function(name, body, state) for body in list(bodies.values())]
            return next_states(join(*after, *self._builtin(fields, words, state)), None)
        result = self._builtin(fields, words, state)
        if name == UNKNOWN and any(result):  # it could be any function's name
            idle = [(key, body) for key, all_of in self.functions.items() for body in all_of.values()]
            state.budget.spend(len(idle))
            after = [self._function(key, body, state) for key, body in idle if key not in self.scope.calls]
            return next_states(join(*result, *after), None)
        return result

    def _function(self, name: str, body: Command, state: State) -> State | None:
        outer, exits = self.scope, _Exits()
        self.scope = _Scope(outer.shell, exits, [], (*outer.calls, name))
        result = self.run(body, state)
        self.scope = outer
        after = join(*result, exits.left)
        return builtins.leave_function(after, len(outer.calls) + 1) if after else None

    def _builtin(self, fields: list[str], words: list[Word], state: State) -> NextStates:
        if fields[0] == "command" and fields[1:2] in (["-v"], ["-V"]):
            return state, state
        if fields[0] in ("command", "builtin") and len(fields) > 1:
            fields = fields[1:]
        name = fields[0]
        line = words[0].line
        depth = len(self.scope.calls)
        try:
            if name in builtins.DECLARING:
                is_valid = name == "export" and all(ASSIGNMENT.match(word) for word in fields[1:])
                return next_states(builtins.declare(state, fields, line, depth), True if is_valid else None)
            if name == "unset":
                return next_states(builtins.unset(state, fields, line, depth), None)
            if name in ("read", "readarray", "mapfile", "getopts", "let", "printf"):
                return next_states(builtins.read_into(state, fields, line), None)
        except builtins.UnknownName:
            return next_states(self._after_unseen(words, state), None)
        if name == "set":
            return next_states(builtins.set_options(state, fields), None)
        if name == "test":
            return next_states(state, holds(fields[1:]))
        if name == "[":
            return next_states(state, holds(fields[1:-1]) if fields[-1] == "]" else None)
        if name in ("exit", "return", "break", "continue"):
            return next_states(self._jump(fields, state), None)
        if name == "eval":
            return self._eval(fields, words, state)
        if name in (".", "source") and fields[1:]:
            is_app = self.starts.is_entry(fields[1]) and self.starts.note(fields[1:], state)
            return next_states(None if is_app else self.starts.after_unread(fields[1], state), None)
        is_hook = name == "trap" and {"DEBUG", "ERR", "RETURN"}.intersection(fields) and re.search("=|unset", fields[1])
        if is_hook or (name == "shopt" and {"lastpipe", "nocasematch"}.intersection(fields)):
            raise Unreadable
        if name == "echo":
            return state, None
        return next_states(self._program(fields, line, state), None)

    def _jump(self, fields: list[str], state: State) -> State | None:
        name, scope = fields[0], self.scope
        if name in ("exit", "return"):
            exits = scope.shell if name == "exit" else scope.function
            exits.left = join(exits.left, state)
            # Outside a function, `return` works only if another script reads this one.
            return state if name == "return" and not scope.calls and not self.starts.context.only_prepares else None
        for loop in scope.loops if fields[1:] else scope.loops[-1:]:
            if name == "break" or fields[1:]:
                loop.left = join(loop.left, state)
            if name == "continue":
                loop.continued = join(loop.continued, state)
        return None if scope.loops else state

    def _after_unseen(self, words: list[Word], state: State) -> State:
        """After a command that can change any variable."""
        source = " ".join(word.source for word in words)
        state.budget.spend(len(source))
        if self.starts.context.only_prepares or (words[0].source == "eval" and re.search(_SETUP_TOOLS, source)):
            return state.forget_named_in(source)
        return state.forget_all()

    def _eval(self, fields: list[str], words: list[Word], state: State) -> NextStates:
        text = " ".join(fields[1:])
        if UNKNOWN not in text:
            state.budget.spend(len(text) * STEP // 5)
            return self.run(syntax.Block(list(Parser(text, words[0].line).commands())), state)
        after = self._after_unseen(words, state).forget_named_in(text)
        if not re.search(_SETUP_TOOLS, " ".join(word.source for word in words)):
            self.starts.note([UNKNOWN], after)
        return after, after

    def _program(self, fields: list[str], line: int, state: State) -> State | None:
        replaces_shell = fields[0] == "exec" and len(fields) > 1
        if fields[0] == "exec":
            fields = fields[1:]
        given = state
        if replaces_shell and fields[0].startswith("-"):
            given = state.forget_all()
            fields = ["env", *fields]
        if fields and not is_utility(program_name(fields[0])):
            given, fields = builtins.through_env(given, fields, line)
        names = [program_name(word) for word in fields]
        inner = next((at + 2 for at, name in enumerate(names[:-2]) if _runs_text(name, names[at + 1])), None)
        if inner and not is_utility(names[0]):
            goes_on = self._new_shell(fields[inner], line, given if inner == 2 else given.forget_all())
        else:
            goes_on = not self.starts.note(fields, given)
        if goes_on and replaces_shell:
            return self._jump(["exit"], state)
        if names[:1] == [UNKNOWN]:  # it could be `export`
            state = state.forget(found[1] for word in fields if (found := ASSIGNMENT.match(word)))
        if names[1:2] == ["activate"] and names[0] in ("conda", "mamba", "micromamba"):
            state = self.starts.activate(state)
        return state if goes_on else None

    def _new_shell(self, text: str, line: int, state: State) -> bool:
        if UNKNOWN in text:
            self.starts.note([UNKNOWN], state.forget_all())
            return True
        state.budget.spend(len(text) * STEP // 5)
        unshared = [name for name in state.names() if not state[name].exported and state[name].value is not None]
        state = state.forget([*unshared, *(f"function {name}" for name in self.functions)]).changed(_NEW_SHELL)
        return self._in_subshell(syntax.Block(list(Parser(text, line).commands())), state)


def _runs_text(program: str, option: str) -> bool:
    return program in ("sh", "bash", "dash", "zsh") and option.startswith("-") and option.endswith("c")


def follow(text: str, starts: Starts) -> Start:
    shell = _Shell(starts)
    parser = Parser(text)
    unread_from = 0
    state = starts.first.changed(_NEW_SHELL | _INTERACTIVE if starts.context.only_prepares else _NEW_SHELL)
    try:
        for command in parser.commands():
            after = join(*shell.run(command, state))
            if after is None:
                return starts.result(shell.scope.function.left or shell.scope.shell.left)
            state = after
            if not shell.functions:  # a function that was read may yet be called from what cannot be
                unread_from = parser.at
        return starts.result(join(state, shell.scope.function.left))
    except (Unreadable, RecursionError):
        starts.give_up(state, text if shell.scope.function.left else text[unread_from:])
        return starts.result(None)
