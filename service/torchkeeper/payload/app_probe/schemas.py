"""What ComfyUI asks of a node's schema, as far as a newer node often breaks it on an older ComfyUI."""

from __future__ import annotations

import ast
import functools
import re
from typing import Any, Iterator

from . import modules, outlines
from .packages import Stop
from .values import Method

_PROSE = re.compile(r"""(?s)(\"{3}|\'{3}).*?\1|#[^\n]*""")


@functools.lru_cache(maxsize=1)
def _words_in(file: str) -> frozenset[str]:
    """Those of the code that defines the schemas. Empty if some of that is elsewhere."""
    code = _PROSE.sub("", modules.read(file).decode(errors="replace"))
    is_whole = "class Schema" in code and "class Input" in code and "import *" not in code
    return frozenset(re.findall(r"\w+", code) if is_whole else ())


def _ids(listed: Any) -> set[str]:
    """Of the calls in a list such as [io.Image.Input("image"), ...], as far as they are written out."""
    found = set()
    for call in getattr(listed, "elts", ()):
        if isinstance(call, ast.Call):
            given = [*call.args[:1], *(each.value for each in call.keywords if each.arg == "id")]
            found |= {each.value for each in given if isinstance(each, ast.Constant) and isinstance(each.value, str)}
    return found


def _dotted(node: ast.expr) -> list[str]:
    if isinstance(node, ast.Attribute):
        return [*_dotted(node.value), node.attr]
    return [getattr(node, "id", "")]


def _calls(node: ast.expr) -> Iterator[ast.Call]:
    """Those that are sure to be made."""
    if isinstance(node, ast.Call):
        yield node
        for each in node.keywords:
            yield from _calls(each.value)
    for item in getattr(node, "elts", ()):
        yield from _calls(item)


def _unknown_word(schema: ast.Call, file: str, known: frozenset[str]) -> tuple[Exception, int] | None:
    """A type or a keyword that this version of the app has never heard of."""
    root = _dotted(schema.func)[0]
    is_the_apps = re.search(rf"(?m)^from comfy_api\.latest import .*\b{root}\b".encode(), modules.read(file))
    for call in _calls(schema) if known and root and is_the_apps else ():
        name = _dotted(call.func)
        if name[0] == root and name[1:]:
            if name[1] not in known:
                return AttributeError(f"{root} has no {name[1]!r}"), call.lineno
            for each in call.keywords:
                if each.arg and each.arg not in known:
                    return TypeError(f"{'.'.join(name)} does not take the argument {each.arg!r}"), call.lineno
    return None


def require_fit(define_schema: Any, definitions: str, needs_distinct_ids: bool) -> None:
    """`definitions` is the app's file that defines the schemas."""
    if not isinstance(define_schema, Method):
        return
    function = define_schema.function
    file = str(function.scope.module.file)
    *first, last = outlines.definition(file, *function.lines).body
    has_other_end = any(isinstance(node, ast.Return) for statement in first for node in ast.walk(statement))
    if has_other_end or not (isinstance(last, ast.Return) and isinstance(last.value, ast.Call)):
        return
    fault = _unknown_word(last.value, file, _words_in(definitions))
    named = {each.arg: each.value for each in last.value.keywords}
    shared = _ids(named.get("inputs")) & _ids(named.get("outputs"))
    if needs_distinct_ids and shared and not fault:
        fault = ValueError(f"{min(shared)!r} is the id of both an input and an output"), last.lineno
    if fault:
        stop = Stop.like("app-name", fault[0])
        stop.where = f"{file}, line {fault[1]}"
        raise stop
