"""Dataclasses to and from JSON, guided by their annotations."""

import dataclasses
import json
from collections.abc import Callable
from functools import cache
from pathlib import Path
from types import UnionType
from typing import Any, Literal, TypeVar, Union, get_args, get_origin, get_type_hints

T = TypeVar("T")


def _encode(value: Any) -> Any:
    return str(value) if isinstance(value, Path) else vars(value)


def dumps(value: Any) -> str:
    return json.dumps(value, default=_encode, separators=(",", ":"))


def to_plain(value: Any) -> Any:
    return json.loads(dumps(value))


def loads(kind: type[T], text: str) -> T:
    return from_plain(kind, json.loads(text))


def from_plain(kind: type[T], data: Any) -> T:
    """Unknown keys are ignored and missing ones take their defaults. Raises ValueError for any other misfit."""
    try:
        value: T = _reader(kind)(data)  # type: ignore[arg-type]
    except (TypeError, AttributeError) as error:
        raise ValueError(f"not a valid {kind.__name__}: {error}") from error
    return value


def _checked(accepts: Callable[[Any], bool], kind: Any) -> Callable[[Any], Any]:
    def read(data: Any) -> Any:
        if not accepts(data):
            raise TypeError(f"{data!r:.40} is not {kind}")
        return data

    return read


@cache
def _reader(kind: Any) -> Callable[[Any], Any]:
    origin, arguments = get_origin(kind), get_args(kind)
    if origin in (Union, UnionType):
        present = _reader(next(argument for argument in arguments if argument is not type(None)))
        return lambda data: None if data is None else present(data)
    if origin is tuple:
        item, is_list = _reader(arguments[0]), _checked(lambda data: isinstance(data, list), "a list")
        if arguments[-1] is not ...:
            is_list = _checked(lambda data: isinstance(data, list) and len(data) == len(arguments), kind)
        return lambda data: tuple(map(item, is_list(data)))
    if origin is dict:
        entry = _reader(arguments[1])
        return lambda data: {key: entry(value) for key, value in data.items()}
    if origin is Literal:
        return _checked(lambda data: data in arguments, kind)
    if isinstance(kind, type) and dataclasses.is_dataclass(kind):
        fields = {name: _reader(hint) for name, hint in get_type_hints(kind).items()}
        return lambda data: kind(**{name: fields[name](value) for name, value in data.items() if name in fields})
    if kind is Path:
        return Path
    return _checked(lambda data: isinstance(data, (int, float) if kind is float else kind), kind)
