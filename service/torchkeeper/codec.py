"""Dataclasses to and from JSON. msgspec converts; json reads and writes, since a path may not be valid UTF-8."""

import json
import os
from collections.abc import Iterable
from typing import Any, TypeVar

import msgspec

T = TypeVar("T")


def dumps(value: Any) -> str:
    return json.dumps(msgspec.to_builtins(value, enc_hook=os.fspath), separators=(",", ":"))


def to_plain(value: Any) -> Any:
    return json.loads(dumps(value))


def loads(kind: type[T], text: str) -> T:
    return from_plain(kind, json.loads(text))


def loads_all(kind: type[T], texts: Iterable[str]) -> list[T]:
    """Several times as fast as `loads` for each. Raises ValueError also for a path that is not valid UTF-8."""
    decoder = msgspec.json.Decoder(kind, dec_hook=_path)
    return list(map(decoder.decode, texts))


def _path(path_type: type, text: str) -> Any:
    return path_type(text)


def from_plain(kind: type[T], data: Any) -> T:
    """Builds a `kind` from JSON values.

    Unknown keys are ignored and missing ones take their defaults. Raises ValueError for any other misfit.
    """
    try:
        return msgspec.convert(data, kind, dec_hook=_path)
    except msgspec.ValidationError as error:
        raise ValueError(f"not a valid {kind.__name__}: {error}") from error
