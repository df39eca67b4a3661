"""For the service's own checks: whether one is due, and whether now is a good moment to time the card."""

from dataclasses import replace
from datetime import timedelta

from torchkeeper.knowledge import fact_queries
from torchkeeper.model import Environment, Facts, Gpu
from torchkeeper.observe.apps.whole_app import app_stamp
from torchkeeper.observe.environments import activity
from torchkeeper.observe.environments.idleness import AppWatch
from torchkeeper.observe.hardware import monitor
from torchkeeper.observe.launch.draft import LaunchDraft
from torchkeeper.observe.packages.stamp import stamp
from torchkeeper.store import history
from torchkeeper.store.memos import LAST_APP_CHECK, LAST_RUN, RUN_NEWS, RUNS_CHECKED
from torchkeeper.store.settings import Settings
from torchkeeper.system import locks, processes
from torchkeeper.wording import age
from torchkeeper.workflows.check import busy_card
from torchkeeper.workflows.launch_settings import app_launch, launch_digest, trigger_of

# A host is often busy just after an install, and only for minutes. The wait doubles with each inconclusive run.
_FIRST_RETRY = timedelta(minutes=10)
_LATEST_RETRY = timedelta(hours=6)


def current_trigger(environment: Environment, cards: str, of_user: LaunchDraft | None = None) -> str:
    return trigger_of(stamp(environment), launch_digest(app_launch(environment, of_user)), cards)


def is_due(environment: Environment, trigger: str, settings: Settings) -> bool:
    last = LAST_RUN.load(environment.id)
    if last is None or last.trigger != trigger:
        return True
    wait = timedelta(settings.recheck_days)
    if last.inconclusive:
        wait = min(wait, _LATEST_RETRY, _FIRST_RETRY * 2 ** min(last.tries - 1, 10))
    return age(last.at) > wait


def keep_due(environment: Environment, trigger: str) -> None:
    """Before a check that does not run torch. Even if the change then goes away, a run has to follow that result."""
    last = LAST_RUN.load(environment.id)
    if last and last.trigger != trigger:
        LAST_RUN.forget(environment.id)


def is_app_due(environment: Environment, of_user: LaunchDraft | None = None) -> bool:
    """Whether a package, a requirements file, a node or the app's code has changed since the last app check."""
    return LAST_APP_CHECK.load(environment.id) != app_stamp(environment, app_launch(environment, of_user))


def has_run_news(environment: Environment) -> bool:
    """Whether a real start or job has shown something since the last app check."""
    return (RUN_NEWS.load(environment.id) or 0) != (RUNS_CHECKED.load(environment.id) or 0)


def reason_to_wait(settings: Settings, app: AppWatch) -> str | None:
    """Why the speed test should not start now. An open app is a reason, unless `app` has just seen it idle."""
    if app.process and not app.quiet_s():
        return f"{activity.describe(app.process)} is running"
    if not settings.benchmark_on_battery and processes.on_battery():
        return "the laptop is on battery"
    return None


def look_at_card(environment: Environment, ignore_load: bool = False) -> tuple[Gpu | None, str | None]:
    """The card that would be timed, and the reason to leave it alone."""
    with monitor.observe(ignore_load) as observer:
        facts = replace(history.latest_facts(environment.id) or Facts(), hardware=observer.hardware)
        card = fact_queries.torch_card(facts) or fact_queries.best_usable_card(facts)
        if card is None:
            return None, None
        return card, busy_card.reason_to_leave(observer, card)


class _Locked(Exception):
    pass


def is_locked(name: str) -> bool:
    """Whether another process holds this lock, for longer than it takes to ask this same question."""

    def give_up() -> None:
        raise _Locked

    try:
        with locks.hold(name, give_up, patience_s=0.05):
            return False
    except _Locked:
        return True


def is_another_timing() -> bool:
    """Whether another process is running a speed test, which heavy work beside it would falsify."""
    return is_locked("benchmark")
