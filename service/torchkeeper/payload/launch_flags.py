"""Puts an app's launch flags together as it starts. The hook holds a copy of this file, and torchkeeper imports it.

A flag is a list of words: its name, and its values. It is held against the app's own files at every start, so that no
update of the app can leave it with one that stops it.
"""

from __future__ import annotations

import argparse
import ast
import json
import os
import shlex
import sys
from typing import Any, NamedTuple, NoReturn, Sequence, TypeVar

T = TypeVar("T")
NOTE = "TORCHKEEPER_FLAGS"  # tells a restart which of its arguments are not the user's
_TYPES = {"int": int, "float": float, "str": str}
_SWITCHES = ("store_true", "store_false", "store_const", "count")


class Option(NamedTuple):
    group: str | None  # the app takes only one of those
    settings: dict[str, Any] | None  # for add_argument; None if the app's own code judges the value


def _settings(call: ast.Call, enums: dict[str, list[Any]]) -> dict[str, Any] | None:
    given = {keyword.arg: keyword.value for keyword in call.keywords}
    try:
        settings = {str(name): ast.literal_eval(given[name]) for name in ("nargs", "choices") if name in given}
    except ValueError:
        return None
    kind = getattr(given["type"], "id", "") if "type" in given else "str"
    if kind in enums:
        return {**settings, "choices": enums[kind]}
    action = getattr(given["action"], "value", None) if "action" in given else "store"
    if action in _SWITCHES:
        return {"action": "store_true"}
    return {**settings, "type": _TYPES[kind]} if kind in _TYPES and action in ("store", "append") else None


def _declared_in(tree: ast.Module) -> dict[str, Option]:
    enums: dict[str, list[Any]] = {}
    groups: set[str] = set()
    options = {}
    for statement in tree.body:  # one under a condition may not be there
        call = getattr(statement, "value", None)
        if isinstance(statement, ast.ClassDef):
            values = (line.value for line in statement.body if isinstance(line, ast.Assign))
            enums[statement.name] = [value.value for value in values if isinstance(value, ast.Constant)]
        elif isinstance(call, ast.Call) and isinstance(call.func, ast.Attribute):
            owner = getattr(call.func.value, "id", "")
            if call.func.attr == "add_mutually_exclusive_group" and isinstance(statement, ast.Assign):
                groups.add(getattr(statement.targets[0], "id", ""))
            elif call.func.attr == "add_argument":
                option = Option(owner if owner in groups else None, _settings(call, enums))
                options.update({str(name.value): option for name in call.args if isinstance(name, ast.Constant)})
    return options


def declared(files: Sequence[str]) -> dict[str, Option]:
    """The options that these files of an app give to argparse. The files are not run."""
    options = {}
    for path in files:
        try:
            with open(path, "rb") as stream:
                options.update(_declared_in(ast.parse(stream.read())))
        except (OSError, SyntaxError, ValueError):
            continue
    return options


def name_of(word: str, options: dict[str, Option]) -> str:
    """argparse takes any beginning that only one option has."""
    name = word.partition("=")[0]
    longer = [option for option in options if option.startswith(name)]
    return longer[0] if len(longer) == 1 and name.startswith("--") else name


def _feature(name: str) -> str:
    for beginning in ("--enable-", "--disable-", "--no-", "--"):
        if name.startswith(beginning):
            return name[len(beginning) :]
    return name


def rival(name: str, others: Sequence[str], options: dict[str, Option]) -> str | None:
    """The first of the other options that is the same, says the opposite, or cannot be given with it."""
    group = options[name].group if name in options else None
    for other in (name_of(word, options) for word in others if word.startswith("--")):
        if _feature(other) == _feature(name) or (group and other in options and options[other].group == group):
            return other
    return None


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise ValueError(message.partition(": ")[2])


def misfit(flag: Sequence[str], options: dict[str, Option]) -> str | None:
    """Why the app would not start with it, as the end of a sentence."""
    if flag[0] not in options:
        return "this version of the app does not have it"
    settings = options[flag[0]].settings
    if settings is None:
        return "only the app can tell which values it takes"
    parser = _Parser(add_help=False)
    parser.add_argument(flag[0], **settings)
    try:
        _, left_over = parser.parse_known_args(flag)
    except ValueError as error:
        return f"the app would refuse it ({error})"
    return f"it does not take the value {left_over[0]}" if left_over else None


def objection(flag: Sequence[str], others: Sequence[str], options: dict[str, Option]) -> str | None:
    other = rival(flag[0], others, options)
    return misfit(flag, options) or (other and f"the app is started with {other}")


def _flags_in(words: Sequence[str]) -> list[list[str]]:
    """The first has the words before any option."""
    flags: list[list[str]] = [[]]
    for word in words:
        if word.startswith("--"):
            flags.append([])
        flags[-1].append(word)
    return flags


def split(words: Sequence[str], masked: Sequence[str], options: dict[str, Option]) -> tuple[list[str], list[str]]:
    """The words that stay, and those that are masked."""
    kept, *flags = _flags_in(words)
    gone: list[str] = []
    for flag in flags:
        (gone if name_of(flag[0], options) in masked else kept).extend(flag)
    return kept, gone


def as_given(words: Sequence[str], note: str | None) -> list[str]:
    """The user's own arguments, out of those that a restart has passed on."""
    try:
        added, masked = json.loads(note or "")
    except (ValueError, TypeError):
        return list(words)
    flags = [flag for flag in _flags_in(words) if flag not in added]
    flags += [flag for flag in _flags_in(masked) if flag not in flags]
    return [word for flag in flags for word in flag]


def taken_back(present: Sequence[T], before: Sequence[T], after: Sequence[T]) -> list[T]:
    """A list without the change that led from `before` to `after`."""
    kept = [item for item in present if item in before or item not in after]
    return kept + [item for item in before if item not in after and item not in kept]


def _lacks(module: str | None) -> bool:
    from importlib.util import find_spec

    return module is not None and find_spec(module) is None


def apply(app: dict[str, Any], root: str, site: str) -> None:
    """Changes sys.argv. `root` is the folder of the app's entry script, and `site` that of the hook."""
    added, masked = app["added"], app["masked"]
    for marker, before, after in app["trials"]:
        if os.path.exists(os.path.join(site, marker)):
            added = taken_back(added, before["added"], after["added"])
            masked = taken_back(masked, before["masked"], after["masked"])
    options = declared([os.path.join(root, name) for name in app["files"]])
    words, gone = split(as_given(sys.argv[1:], os.environ.get(NOTE)), masked, options)
    in_variable, gone_there = split(shlex.split(os.environ.get(app["variable"], "")), masked, options)
    used, said = [], []
    for flag in added:
        module = app["modules"].get(flag[0])
        why = f"{module} is not installed" if _lacks(module) else objection(flag, words + in_variable, options)
        if why:
            said.append(f"left out {flag[0]}, as {why}")
        else:
            used.append(list(flag))
            words += flag
    if ignored := [flag[0].partition("=")[0] for flag in _flags_in(gone + gone_there)[1:]]:
        said.insert(0, f"ignored {' '.join(ignored)}")
    if used:
        said.insert(0, f"added {' '.join(word for flag in used for word in flag)}")
    os.environ[NOTE] = json.dumps([used, gone])
    if gone_there:
        os.environ[app["variable"]] = shlex.join(in_variable)
    sys.argv[1:] = words
    if said:
        print(f"torchkeeper {'; '.join(said)}", file=sys.stderr)
