"""Puts in a batch file's %variables% and !variables!."""

import re

from torchkeeper.observe.launch.scripts.state import UNKNOWN, State, Unreadable

DELAYED = "delayed expansion"
_LONGEST_LINE = 8191  # cmd's own limit
_PERCENT = re.compile(r"%(?:(%)|(~[a-zA-Z]{0,12}(?:\$\w{1,99}:)?\d|[\d*])|([^%]+)%|)")
_EXCLAMATION = re.compile(r"\^(.?)|!+(?:([^!]+)!)?")


def _value(reference: str, state: State) -> str:
    """Of NAME, NAME:old=new or NAME:~start,length."""
    name, _, edit = reference.partition(":")
    value = state[name.upper()].value if " " not in name else UNKNOWN
    state.budget.spend(len(value or "") * (1 + len(edit)))
    if not edit:
        return value or ""
    if not value or UNKNOWN in value + edit:  # cmd makes a mess of editing an unset variable
        return UNKNOWN
    if found := re.fullmatch(r"~(0|-?[1-9]\d{0,4})(?:,(0|-?[1-9]\d{0,4}))?", edit):
        return value[int(found[1]) :][: int(found[2]) if found[2] else None]
    old, has_new, new = edit.partition("=")
    if not has_new or not old.lstrip("*") or old.startswith("~") or not (old + value).isascii():
        return UNKNOWN
    if old.startswith("*"):
        at = value.lower().find(old[1:].lower())
        return value if at < 0 else new + value[at + len(old) - 1 :]
    return re.sub(re.escape(old), lambda _: new, value, flags=re.I)


def with_percents(text: str, state: State, folder: str) -> str:
    def replacement(found: re.Match[str]) -> str:
        if found[2]:
            return folder + "\\" if found[2].lower() == "~dp0" else UNKNOWN
        return _value(found[3], state) if found[3] else found[1] or ""

    text = _PERCENT.sub(replacement, text)
    state.budget.spend(5 * len(text))
    if len(text) > _LONGEST_LINE:
        raise Unreadable
    return text


def with_exclamations(text: str, state: State) -> str:
    is_delayed = state[DELAYED].value
    if "!" not in text or is_delayed is None:
        return text
    if is_delayed == UNKNOWN:
        return _EXCLAMATION.sub(UNKNOWN, text)
    return _EXCLAMATION.sub(lambda found: _value(found[2], state) if found[2] else found[1] or "", text)
