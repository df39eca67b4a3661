"""Syntax trees without the functions' bodies, which are parsed only when loading calls them.

What is kept on disk is where the bodies lie, and nothing of the text: a node's file may hold a key.
"""

from __future__ import annotations

import ast
import contextlib
import functools
import hashlib
import io
import json
import os
import re
import sys
import tokenize
import warnings
from typing import Any, Iterator

_FORMAT = f"2 {sys.version}".encode()


def lines_of(source: bytes) -> list[str]:
    encoding, _ = tokenize.detect_encoding(io.BytesIO(source).readline)
    return re.split(r"\r\n|\r|\n", source.decode(encoding, "replace"))


def parsed(code: str | bytes, file: str = "") -> ast.Module:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return ast.parse(code, file)


def _bodies(body: list[Any], lines: list[str]) -> Iterator[tuple[int, int, int]]:
    """Each function body's first line, last line and indent."""
    for node in body:
        if isinstance(node, (ast.ClassDef, ast.If, ast.Try)):
            yield from _bodies(node.body, lines)
        elif isinstance(node, (ast.FunctionDef, ast.AsyncFunctionDef)):
            first = node.body[0]
            has_own_line = not lines[first.lineno - 1][: first.col_offset].strip()
            if has_own_line and not getattr(first, "decorator_list", None):
                yield first.lineno, node.end_lineno or first.lineno, first.col_offset


def _without(bodies: list[list[int]], lines: list[str]) -> str:
    for first, last, indent in bodies:
        lines[first - 1 : last] = [""] * (last - first) + [lines[first - 1][:indent] + "pass"]
    return "\n".join(lines)


@functools.lru_cache(maxsize=16)
def _lines_in(file: str) -> list[str]:
    with open(file, "rb") as stream:
        return lines_of(stream.read())


def definition(file: str, first: int, last: int) -> Any:
    """The function on those lines, whole and with its own line numbers."""
    lines = _lines_in(file)[first - 1 : last]
    if not lines[0][0].isspace():
        return parsed("\n" * (first - 1) + "\n".join(lines)).body[0]
    block: Any = parsed("\n" * (first - 2) + "if 1:\n" + "\n".join(lines)).body[0]
    return block.body[0]


class Outlines:
    def __init__(self, folder: str, originals: dict[str, str]) -> None:
        """`originals` has the folder that each copy was made of. Most of their files are the same."""
        self._folder = folder
        self._originals = originals

    def _place_of(self, file: str) -> str:
        for copy, original in self._originals.items():
            if file.startswith(copy):
                file = original + file[len(copy) :]
                break
        return os.path.join(self._folder, hashlib.sha256(os.fsencode(file)).hexdigest()[:24])

    def of(self, file: str, source: bytes) -> list[ast.stmt]:
        """Raises the SyntaxError that Python would."""
        place = self._place_of(file)
        key = hashlib.sha256(_FORMAT + source).hexdigest()
        # A killed probe leaves half a file.
        with contextlib.suppress(OSError, ValueError, LookupError, SyntaxError), open(place, "rb") as kept:
            return parsed(_without(json.load(kept)[key], lines_of(source))).body
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            tree = ast.parse(source, file)
            compile(tree, file, "exec", dont_inherit=True)  # only the compiler sees a stray `return`; nothing is run
        with contextlib.suppress(OSError, SyntaxError):
            bodies = list(_bodies(tree.body, lines_of(source)))
            os.makedirs(self._folder, exist_ok=True)
            with open(place, "w", encoding="ascii") as stream:
                json.dump({key: bodies}, stream)
        return tree.body
