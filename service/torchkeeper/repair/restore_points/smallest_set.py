"""Searches for the fewest packages to put back, by trying the app with them."""

from collections.abc import Callable, Iterable
from typing import NamedTuple

Names = frozenset[str]
MOST_TRIALS = 16  # each takes as long as the app's start


class Tried(NamedTuple):
    failing: Names  # the parts that should load, and do not
    suspects: Names  # the changed packages that their failures point to


def search(
    suspects: Names, wider: Iterable[Names], completed: Callable[[Names], Names], try_out: Callable[[Names], Tried]
) -> Names:
    """Adds packages until nothing fails or none is left, and then drops those that made no difference.

    `wider` are the sets to fall back on when no failure points to another package.
    """
    known: dict[Names, Tried] = {}

    def tried(seeds: Names) -> Tried:
        choice = completed(seeds)
        if choice not in known:
            known[choice] = try_out(choice)
        return known[choice]

    seeds, grown, fallbacks = suspects, [], iter(wider)
    while True:
        grown += [seeds] if seeds else []
        if seeds and not tried(seeds).failing:
            break
        more = tried(seeds).suspects - completed(seeds) if seeds and len(known) < MOST_TRIALS // 2 else frozenset()
        more = more or next((names for names in fallbacks if names - completed(seeds)), frozenset())
        if not more:
            break
        seeds |= more
    if not grown:
        return frozenset()
    best = min(grown, key=lambda names: len(tried(names).failing))
    size = max(len(best) // 2, 1)
    while size:
        ordered = sorted(best)
        for start in range(0, len(ordered), size):
            fewer = best - set(ordered[start : start + size])
            is_affordable = len(known) < MOST_TRIALS or completed(fewer) in known
            if fewer and is_affordable and tried(fewer).failing <= tried(best).failing:
                best = fewer
        size = 0 if size == 1 else max(min(size, len(best)) // 2, 1)
    return completed(best)
