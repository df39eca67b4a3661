"""Searches for the largest set of updates that breaks nothing. Parts go by their ids.

A failure mostly shows whose update to hold back. Where it does not, halving finds out.
"""

from bisect import bisect_left
from collections.abc import Callable, Collection, Sequence
from typing import NamedTuple

from torchkeeper.model import Part

Parts = frozenset[str]
Losers = tuple[Part, ...]  # those that work now, as a trial found them


class Choice(NamedTuple):
    moving: Parts
    held: dict[str, Losers]  # each update that stays out, and what it would break
    given_up: Losers  # the expendable nodes that break all the same


def _culprit(order: Sequence[str], losers: Losers, losers_with: Callable[[Parts], Losers]) -> str:
    ids = {part.id for part in losers}

    def breaks_one(last: int) -> bool:
        return any(part.id in ids for part in losers_with(frozenset(order[: last + 1])))

    return order[bisect_left(range(len(order) - 1), True, key=breaks_one)]


def largest(updates: Sequence[str], losers_with: Callable[[Parts], Losers], expendable: Collection[str]) -> Choice:
    """Of two updates that break something only together, the earlier is kept. `losers_with` is asked repeatedly."""
    app = next((part for part in updates if part.startswith("app:")), None)
    held: dict[str, Losers] = {}
    by_own: dict[str, Losers] = {}  # the nodes that break with their own update
    while order := [part for part in updates if part not in held and part not in by_own]:
        lost = losers_with(frozenset(order))
        own = {part.id: (part,) for part in lost if part.id in order and part.id != app}
        others = tuple(part for part in lost if part.id not in own and part.id not in expendable)
        if own:  # first, so that it is known how their present versions fare
            by_own |= own
            continue
        if app in order and any(part.failure and part.failure.is_in_code for part in others):
            culprit = str(app)
        elif others:
            culprit = _culprit(order, others, losers_with)
            ids = {part.id for part in others}
            up_to_it = frozenset(order[: order.index(culprit) + 1])
            others = tuple(part for part in losers_with(up_to_it) if part.id in ids)
        else:
            return Choice(frozenset(order), held | by_own, lost)
        held[culprit] = others
        by_own = {}  # without the culprit, those may do well
    return Choice(frozenset(), held | by_own, ())
