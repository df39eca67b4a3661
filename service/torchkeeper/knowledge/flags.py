"""Reckons with launch flags: what a change of them is called, whether it still holds, and how it is taken back."""

from collections.abc import Sequence

from torchkeeper.model import Flags, FlagTrial, Words, digest
from torchkeeper.payload.launch_flags import taken_back
from torchkeeper.wording import listing


def text(flag: Words) -> str:
    return " ".join(flag)


def as_option(flag: Sequence[str]) -> str:
    """As a Moment has it."""
    return f"{flag[0]}={digest(list(flag[1:]))[:3]}" if flag[1:] else flag[0]


def without(present: Flags, before: Flags, after: Flags) -> Flags:
    added = taken_back(present.added, before.added, after.added)
    return Flags(tuple(added), tuple(taken_back(present.masked, before.masked, after.masked)))


def holds(present: Flags, before: Flags, after: Flags) -> bool:
    """Whether all that changed from `before` to `after` is still so."""
    if (set(before.added) ^ set(after.added)) & (set(present.added) ^ set(after.added)):
        return False
    return not (set(before.masked) ^ set(after.masked)) & (set(present.masked) ^ set(after.masked))


def arriving(before: Flags, after: Flags) -> list[Words]:
    unmasked = [(name,) for name in before.masked if name not in after.masked]
    return [flag for flag in after.added if flag not in before.added] + unmasked


def leaving(before: Flags, after: Flags) -> list[Words]:
    """Those that another value replaces are not among them."""
    replaced = {flag[0] for flag in arriving(before, after)}
    return [flag for flag in arriving(after, before) if flag[0] not in replaced]


def with_and_without(given: Sequence[str], not_given: Sequence[str]) -> str:
    """Such as "with --fast and without --lowvram"."""
    sides = (("with", given), ("without", not_given))
    return " and ".join(f"{word} {listing(names, 6)}" for word, names in sides if names)


def phrase(before: Flags, after: Flags) -> str:
    return with_and_without(list(map(text, arriving(before, after))), list(map(text, leaving(before, after))))


def names_in(trial: FlagTrial) -> set[str]:
    return {flag[0] for flag in (*arriving(trial.before, trial.after), *leaving(trial.before, trial.after))}
