"""Searches for the least to put back, by trying the app with it. A name is a package's, or a part's for its code."""

from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

Names = frozenset[str]
MOST_TRIALS = 16  # each takes as long as the app's start


class Tried(NamedTuple):
    failing: Names  # the parts that should load, and do not
    suspects: Names  # what has changed, and their failures point to


def _grow(
    seeds: Names,
    fallbacks: Iterator[Names],
    completed: Callable[[Names], Names],
    tried: Callable[[Names], Tried],
    may_follow_suspects: Callable[[], bool],
) -> list[Names]:
    """The ever larger sets that were tried, up to the first with which nothing fails."""
    grown = []
    while True:
        more: Names = frozenset()
        if seeds:
            grown.append(seeds)
            if not tried(seeds).failing:
                return grown
            if may_follow_suspects():
                more = tried(seeds).suspects - completed(seeds)
        if not more:
            more = next((names for names in fallbacks if names - completed(seeds)), frozenset())
        if not more:
            return grown
        seeds |= more


def search(
    suspects: Names, wider: Iterable[Names], completed: Callable[[Names], Names], try_out: Callable[[Names], Tried]
) -> Names:
    """Adds names until nothing fails or none is left, and then drops those that made no difference.

    `wider` are the sets to fall back on when no failure points to another name.
    """
    known: dict[Names, Tried] = {}

    def tried(seeds: Names) -> Tried:
        choice = completed(seeds)
        if choice not in known:
            known[choice] = try_out(choice)
        return known[choice]

    grown = _grow(suspects, iter(wider), completed, tried, lambda: len(known) < MOST_TRIALS // 2)
    if not grown:
        return frozenset()

    # Drops ever smaller slices of the best set, as long as nothing more fails without them.
    best = min(grown, key=lambda names: len(tried(names).failing))
    size = max(len(best) // 2, 1)
    while True:
        ordered = sorted(best)
        for start in range(0, len(ordered), size):
            fewer = best - set(ordered[start : start + size])
            is_affordable = len(known) < MOST_TRIALS or completed(fewer) in known
            if fewer and is_affordable and tried(fewer).failing <= tried(best).failing:
                best = fewer
        if size == 1:
            return completed(best)
        size = max(min(size, len(best)) // 2, 1)
