"""Whether the card is free to be timed, and noticing one that never seems to be."""

from datetime import datetime, timedelta

from torchkeeper.model import Gpu
from torchkeeper.observe.hardware.monitor import Observer
from torchkeeper.store.memos import MACHINE, Streak, busy_streak
from torchkeeper.wording import local_time, now

_LONG, _MANY_LOOKS = timedelta(days=1), 5


def stuck_advice(card: Gpu) -> str | None:
    """What to tell the user about a card that has looked busy for a day.

    Some Radeon drivers report full load for as long as any program has the card open.
    """
    streak = busy_streak(card).load(MACHINE)
    if streak is None or streak.looks < _MANY_LOOKS:
        return None
    if datetime.fromisoformat(now()) - datetime.fromisoformat(streak.since) < _LONG:
        return None
    return (
        f"It has looked busy every time since {local_time(streak.since)}. If nothing is using it, its driver is "
        "wrong: close your apps once, or set ignore_card_load = true in torchkeeper's settings"
    )


def reason_to_leave(observer: Observer, card: Gpu) -> str | None:
    reason, streak = observer.why_busy(card), busy_streak(card).load(MACHINE)
    if not (reason and observer.is_loaded(card)):
        if streak:
            busy_streak(card).forget(MACHINE)
        return reason
    busy_streak(card).save(MACHINE, Streak(streak.since, streak.looks + 1) if streak else Streak(now(), 1))
    return ". ".join(filter(None, (reason, stuck_advice(card))))
