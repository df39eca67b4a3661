"""The one rule of an older ComfyUI for a node's schema that newer nodes often break."""

from __future__ import annotations

import ast
from typing import Any

from . import outlines
from .packages import Stop
from .values import Method


def _ids(listed: Any) -> set[str]:
    """Of the calls in a list such as [io.Image.Input("image"), ...], as far as they are written out."""
    found = set()
    for call in getattr(listed, "elts", ()):
        if isinstance(call, ast.Call):
            given = [*call.args[:1], *(each.value for each in call.keywords if each.arg == "id")]
            found |= {each.value for each in given if isinstance(each, ast.Constant) and isinstance(each.value, str)}
    return found


def require_distinct_ids(define_schema: Any) -> None:
    """No output may have the id of an input."""
    if not isinstance(define_schema, Method):
        return
    function = define_schema.function
    file = str(function.scope.module.file)
    last = outlines.definition(file, *function.lines).body[-1]
    if not (isinstance(last, ast.Return) and isinstance(last.value, ast.Call)):
        return
    named = {each.arg: each.value for each in last.value.keywords}
    shared = _ids(named.get("inputs")) & _ids(named.get("outputs"))
    if shared:
        stop = Stop.like("app-name", ValueError(f"{min(shared)!r} is the id of both an input and an output"))
        stop.where = f"{file}, line {last.lineno}"
        raise stop
