"""Takes passwords and tokens out of text. All that is stored, logged or shown passes through here first."""

import dataclasses
import logging
import os
import re
from collections.abc import Mapping
from typing import Any

import msgspec

HIDDEN = "REDACTED"
TOKEN_START = (
    r"(?:hf_|gh[pousr]_|github_pat_|glpat-|sk[-_]|pypi-|xox[abp]-|A[KS]IA|eyJ|AIza|ya29\.|gsk_|r8_|xai-|pplx-|nvapi-"
    r"|rpa_|comfyui-(?=[0-9a-f]{32}))"
)
_NAME = (
    r"(?:(?:(?<!mon)(?<!hot)(?<!tur)key|auth|authorization|cookie|pwd|[_-]pass|_pat)(?:_?\d{1,3})?"
    r"|(?:token|secret|passw(?:or)?d|passphrase|credentials?)(?:_\w{1,30}|\d{1,3})?)"
)
_QUOTE = r"""\\?["']"""  # with a backslash where one message quotes another
_QUOTED = r"""b?(?:\\?"[^"\n]{1,2000}"|\\?'[^'\n]{1,2000}')"""
_BRACKETED = r"\([^)\n]{1,2000}\)|\[[^\]\n]{1,2000}\]"  # ComfyUI wraps each input of a failed node in a list
_WORD = rf"""(?:b?{_QUOTE}|[\[(]{_QUOTE})?(?:(?:bearer|basic|token) )?[^\s"']{{1,2000}}"""
_VALUE = rf"(?! ?{HIDDEN})(?:{_QUOTED}|{_BRACKETED}|{_WORD})"
# Each keeps its first group.
_PATTERNS = (
    r"(://)[^/\s]{1,500}(?=@)",
    r"(://)[^/\s:@]{1,200}:(?!\d{1,5}/)[^\s@]{1,500}(?=@)",  # a password with a slash
    r"(://[^/\s:]{1,200}:)[^/\s]{1,500}(?=\.\.\.$)",  # a long message that was cut before the @
    r"(://[^\s?]{1,500}\?)[^\s\"']{1,2000}",
    # Not inside a path, where a folder called hf_models_for_tests is no token.
    rf"()(?<![\w/\\.-]){TOKEN_START}(?=[\w-]{{0,99}}?[^\W_]{{12}})[\w.-]+",
    r"(\b(?i:bearer|basic) )(?![a-z]+\b)[\w.~+/=-]{12,2000}",  # not "basic functionality"
    rf"(?i)({_NAME}(?:{_QUOTE})?(?: ?= ?|: |:(?![/$]|\\\w))){_VALUE}",  # not /opt/auth:/usr/lib
    rf"(?i)((?:password|token|secret|api key) ){_QUOTED}",
    rf"(?i)((?:key|token) provided: |(?:illegal|invalid) header value:? ){_VALUE}",
    rf"(?i)(--[a-z-]{{0,30}}(?:token|secret|password|key|auth|ngrok) )(?!-){_VALUE}",
)
_MAY_HOLD_ONE = re.compile(rf"[=: ]|{TOKEN_START}")  # spares names and versions the search
# The fields that hold paths, in JSON. They stay whole, as they identify things.
_PATHS = {"prefix", "python", "site_packages", "app_dir", "folder", "libraries", "torch_file", "other_torch", "preload"}

_known: set[str] = set()


def _secret_values(variables: Mapping[str, str]) -> set[str]:
    values = (value for name, value in variables.items() if re.search(rf"(?i){_NAME}$", name))
    return {value for value in values if len(value) >= 12 and not (os.path.isabs(value) or value.startswith("/"))}


def learn(variables: Mapping[str, str]) -> None:
    """Notes variables that packages will see besides this process's own. They may quote one with no name beside it."""
    _known.update(_secret_values(variables))


def _own_values() -> list[str]:
    return sorted(_secret_values(os.environ) | _known, key=len, reverse=True)


def _hide(text: str, values: list[str]) -> str:
    for value in values:
        text = text.replace(value, HIDDEN)
    if not _MAY_HOLD_ONE.search(text):
        return text
    for pattern in _PATTERNS:
        text = re.sub(pattern, rf"\1{HIDDEN}", text)
    return text


def hide(text: str) -> str:
    return _hide(text, _own_values())


def overwritten(raw: bytes) -> bytes:
    """The bytes of any file with stars over the secrets, so that all else stays at its place."""
    text = raw.decode("latin-1")
    for pattern in _PATTERNS:
        text = re.sub(pattern, lambda found: found[1].ljust(len(found[0]), "*"), text)
    return text.encode("latin-1")


def hide_within(value: Any) -> Any:
    """A value as dicts and lists, with every text in it redacted."""
    values = _own_values()

    def named(name: object, item: Any) -> Any:
        if name in _PATHS:
            return item
        is_variable = isinstance(name, str) and name.isupper() and isinstance(item, str)
        return HIDDEN if is_variable and re.search(rf"(?i){_NAME}$", str(name)) else walk(item)

    def walk(item: Any) -> Any:
        if isinstance(item, str):
            return _hide(item, values)
        if isinstance(item, (list, tuple)):
            return [walk(each) for each in item]
        if isinstance(item, dict):
            return {key: named(key, each) for key, each in item.items()}
        if isinstance(item, msgspec.Struct):
            return walk(msgspec.to_builtins(item, enc_hook=os.fspath))  # which keeps its tag
        if dataclasses.is_dataclass(item):
            return {field.name: walk(getattr(item, field.name)) for field in dataclasses.fields(item)}
        return item

    return walk(value)


class LogFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        return hide(super().format(record))
