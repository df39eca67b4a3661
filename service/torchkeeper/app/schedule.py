"""Whether an environment is due for a check, and whether now is a good moment to time it."""

from dataclasses import replace
from datetime import datetime, timedelta, timezone

from torchkeeper.app import busy_card
from torchkeeper.app.check import LastRun, trigger_of
from torchkeeper.app.job import app_launch, launch_digest
from torchkeeper.app.probing import expected_card
from torchkeeper.environments import activity
from torchkeeper.environments.idleness import AppWatch
from torchkeeper.fingerprint import hardware
from torchkeeper.fingerprint.stamp import stamp
from torchkeeper.knowledge import derive
from torchkeeper.model import Environment, Facts, Gpu, Launch
from torchkeeper.store import history
from torchkeeper.store.settings import Settings
from torchkeeper.system import processes

_RETRY_INCONCLUSIVE = timedelta(hours=6)


def age(timestamp: str) -> timedelta:
    return datetime.now(timezone.utc) - datetime.fromisoformat(timestamp)


def current_trigger(environment: Environment, cards: str, of_user: Launch | None = None) -> str:
    return trigger_of(stamp(environment), launch_digest(app_launch(environment, of_user)), cards)


def is_due(environment: Environment, trigger: str, settings: Settings) -> bool:
    last = history.memo(LastRun, "run", environment.id)
    if last is None or last.trigger != trigger:
        return True
    return age(last.at) > min(
        timedelta(settings.recheck_days), _RETRY_INCONCLUSIVE if last.inconclusive else timedelta.max
    )


def reason_to_wait(environment: Environment, settings: Settings, app: AppWatch | None = None) -> str | None:
    """With `app`, which has just looked, an open app is no reason for as long as it does no work."""
    process = app.process if app else activity.app_process(environment)
    if process and not (app and app.quiet_s()):
        return f"{activity.describe(process)} is running"
    if not settings.benchmark_on_battery and processes.on_battery():
        return "the laptop is on battery"
    return None


def look_at_card(environment: Environment, ignore_load: bool = False) -> tuple[Gpu | None, str | None]:
    """The card that would be timed, and the reason to leave it alone."""
    with hardware.observe(ignore_load) as observer:
        facts = replace(history.memo(Facts, "facts", environment.id) or Facts(), hardware=observer.hardware)
        card = expected_card(environment, facts) or derive.best_usable_card(facts)
        return card, busy_card.reason_to_leave(observer, card) if card else None


def reason_card_is_busy(environment: Environment) -> str | None:
    return look_at_card(environment)[1]
