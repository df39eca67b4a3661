"""The apps' command-line options that change which device torch should use, or that cost speed."""

from collections.abc import Iterable
from itertools import takewhile
from typing import Any

from torchkeeper.knowledge.tables import table

OTHER_DEVICE = frozenset({"--cpu", "--use-cpu", "--always-cpu", "--directml", "--use-directml"})
ZLUDA = "--use-zluda"
FAST, AUTOTUNE = "--fast", "--fast=autotune"


def slow_switches() -> dict[str, dict[str, Any]]:
    return table("switches")


def as_fast(values: Iterable[str]) -> tuple[str, ...]:
    """ComfyUI's --fast, given the words after it. With no feature named, it turns them all on."""
    named = list(takewhile(lambda word: word[:1].isalpha(), values))
    return (FAST,) if not named else (AUTOTUNE,) if "autotune" in named else ()
