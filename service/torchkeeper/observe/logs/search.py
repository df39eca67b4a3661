"""Looks values up in cleaned text."""

import re

VERSION = r"[0-9]{1,4}(?:\.[0-9]{1,9}){1,3}(?:[a-z.+][\w.+]{0,70}\w)?"


def every(text: str, *patterns: str) -> list[str]:
    """Each pattern's first group wherever it matches, the earlier pattern's first."""
    return [found[1] for pattern in patterns for found in re.finditer(pattern, text, re.M)]


def first(text: str, *patterns: str) -> str | None:
    return next((found[1] for pattern in patterns if (found := re.search(pattern, text, re.M))), None)


def has(text: str, pattern: str) -> bool:
    return re.search(pattern, text, re.M) is not None
