"""Syntax trees without the functions that hold no import. They are kept on disk, as the app keeps its bytecode."""

from __future__ import annotations

import ast
import bisect
import contextlib
import hashlib
import os
import pickle
import sys
from typing import Any, Callable

_FORMAT = f"1 {sys.version}".encode()


def has_import(function: ast.stmt, import_lines: list[int]) -> bool:
    return bisect.bisect(import_lines, function.lineno) < bisect.bisect(import_lines, function.end_lineno or 0)


def _prune(body: list[Any], import_lines: list[int]) -> list[ast.stmt]:
    for node in body:
        if isinstance(node, (ast.FunctionDef, ast.AsyncFunctionDef)) and not has_import(node, import_lines):
            node.body = []
        elif isinstance(node, (ast.ClassDef, ast.If, ast.Try)):
            _prune(node.body, import_lines)
    return body


class Outlines:
    def __init__(self, folder: str) -> None:
        self._folder = folder

    def of(self, file: str, source: bytes, import_lines: list[int], parse: Callable[[], list[ast.stmt]]) -> Any:
        place = os.path.join(self._folder, hashlib.sha256(os.fsencode(file)).hexdigest()[:24])
        key = hashlib.sha256(_FORMAT + source).digest()
        with contextlib.suppress(Exception), open(place, "rb") as kept:  # a killed probe leaves half a file
            if kept.read(len(key)) == key:
                return pickle.load(kept)
        body = _prune(parse(), import_lines)
        with contextlib.suppress(OSError, RecursionError):
            os.makedirs(self._folder, exist_ok=True)
            with open(place, "wb") as stream:
                stream.write(key + pickle.dumps(body))
        return body
