"""The service's checks: when they are due, when they wait, and what is said afterwards."""

import contextlib
import logging
import time
from collections.abc import Callable
from dataclasses import replace
from functools import partial

from torchkeeper.daemon import notices, orders
from torchkeeper.daemon.changing import ClickSupervisor
from torchkeeper.daemon.status_board import StatusBoard
from torchkeeper.daemon.supervisor import ChildFailed, Supervisor
from torchkeeper.daemon.worker import Later, Task, TaskKey, Worker
from torchkeeper.errors import Cancelled, InUse, RecoveryNeeded, RecoveryWaits, TorchkeeperError
from torchkeeper.model import Depth, Environment
from torchkeeper.observe.environments import activity, locate
from torchkeeper.observe.environments.idleness import AppWatch
from torchkeeper.observe.launch.draft import LaunchDraft
from torchkeeper.observe.packages.fingerprinting import is_unfinished
from torchkeeper.protocol.messages import Activity, Notice
from torchkeeper.protocol.requests import CheckNow
from torchkeeper.store import history
from torchkeeper.store.settings import Settings
from torchkeeper.workflows import locking, schedule
from torchkeeper.workflows.check import busy_card
from torchkeeper.workflows.errors import NoTorch

_WAITING_FOR_OTHERS = "Waiting for another check or fix to finish."
log = logging.getLogger(__name__)


class _NoLongerDue(Exception):
    pass


class _AutomaticSupervisor(ClickSupervisor):
    """Where a check would have to wait, or is in the user's way, this ends it and has it queued again."""

    def __init__(
        self,
        board: StatusBoard,
        task: Task,
        order: orders.RunCheck,
        app: AppWatch | None,
        is_due: Callable[[], bool],
        is_changing: Callable[[], bool],
    ) -> None:
        super().__init__(board, task, order.environment, Activity("check", "", order.environment.id))
        self._order = order
        self._app = app
        self._is_due = is_due
        self._is_changing = is_changing
        self._is_recording = False

    def answer(self, question: orders.Question) -> None:
        self._task.stop_if_cancelled()
        if self._is_recording:  # once it is stored it is not due again, and its restore point would be lost
            return
        self._give_way()
        match question:
            case orders.Waiting(what):
                raise Later(f"Waiting for {what}.", 1)
            case orders.Starting():
                # The command line may have held the lock for a check or a fix of its own.
                if self._order.depth == "full" and not self._is_due():
                    raise _NoLongerDue
                log.info("Checking %s (%s)", self._order.environment.prefix, self._order.depth)
            case orders.Recording():
                self._refuse_if_half_installed(question)
                self._is_recording = True

    def _give_way(self) -> None:
        if self._task.is_preempted:
            raise Later(_WAITING_FOR_OTHERS)
        if self._order.depth == "quick" and schedule.is_another_timing():
            raise Later(_WAITING_FOR_OTHERS)
        if self._app and self._app.look() and self._app.process:
            self._app.interruptions += 1
            raise Later(f"The speed test waits: {activity.describe(self._app.process)} is running.")

    def _refuse_if_half_installed(self, found: orders.Recording) -> None:
        if not self._is_changing():
            return
        if self._order.depth == "quick" and found.has_tried_app:
            raise Later("Waiting for the installs to finish.", 1)
        if found.has_damage and is_unfinished(self._order.environment):
            raise Later("Waiting for an installer to finish.", 1)


def _is_worth_telling(checked: orders.Checked) -> bool:
    """Good news is told after a new torch, and for a first timing that could be rated."""
    result = checked.result
    if result.replaced or any(change.kind == "package" and change.name == "torch" for change in result.changes):
        return True
    rating = result.measurement.rating if result.measurement else None
    return rating is not None and rating.verdict == "normal" and not checked.had_baseline


class Checker:
    def __init__(
        self, board: StatusBoard, worker: Worker, settings: Callable[[], Settings], is_changing: Callable[[str], bool]
    ) -> None:
        self._board = board
        self._worker = worker
        self._settings = settings
        self._is_changing = is_changing
        self.cards = ""  # the hardware's identity when it was last read
        self.on_new_hardware: Callable[[], None] = lambda: None
        self.to_announce: set[str] = set()
        self._told: set[str] = set()
        self._without_torch: dict[str, str] = {}  # id -> trigger
        self._apps: dict[str, AppWatch] = {}  # of the environments whose speed test is due

    def is_due(self, environment: Environment, trigger: str) -> bool:
        known_empty = self._without_torch.get(environment.id) == trigger
        return not known_empty and schedule.is_due(environment, trigger, self._settings())

    def is_app_due(self, environment: Environment, of_user: LaunchDraft | None = None) -> bool:
        if not self._is_watched(environment) or environment.id in self._without_torch:
            return False
        return schedule.is_app_due(environment, of_user) or schedule.has_run_news(environment)

    def task(self, environment: Environment, by_user: bool = False) -> Task:
        return Task(TaskKey(CheckNow(environment.id), by_user), partial(self._run, environment))

    def _is_watched(self, environment: Environment) -> bool:
        return environment.id in self._board.listed.watched

    def _check(self, supervisor: Supervisor, order: orders.RunCheck) -> orders.Checked:
        checked = supervisor.ask(order, orders.Checked)
        self.to_announce.add(order.environment.id)
        self._without_torch.pop(order.environment.id, None)
        if checked.cards is not None and checked.cards != self.cards:
            self.cards = checked.cards
            self.on_new_hardware()
        return checked

    def _check_unasked(self, task: Task, environment: Environment, depth: Depth) -> orders.Checked:
        # The child would find these out too, but each try would cost a process.
        if schedule.is_locked(environment.id) or schedule.is_another_timing():
            raise Later(_WAITING_FOR_OTHERS, 1)
        if installer := activity.installer(environment):
            raise Later(f"Waiting for {installer} to finish.", 1)
        order = orders.RunCheck(environment, depth, by_user=False, with_app=self._is_watched(environment))
        supervisor = _AutomaticSupervisor(
            self._board,
            task,
            order,
            app=self._apps.get(environment.id) if depth == "full" else None,
            is_due=lambda: self.is_due(environment, schedule.current_trigger(environment, self.cards)),
            is_changing=lambda: self._is_changing(environment.id),
        )
        supervisor.say("starting", None)
        return self._check(supervisor, order)

    def _tell_once(self, title: str, body: str, environment: Environment) -> None:
        if body not in self._told:
            self._told.add(body)
            notices.post(Notice("failed", title, body, environment.id))
            self._board.announce()

    def _delay_of_timing(self, task: Task, environment: Environment) -> Later | None:
        """Why the speed test cannot run now, and when to look again."""
        if self._worker.is_serving_a_click():
            return Later("The speed test waits: another check or fix is running.")
        settings = self._settings()
        back_off_s = 3 * 1.5 ** min(task.attempts, 10)
        soon_s = min(back_off_s, 15, settings.app_idle_s)
        app = self._apps.setdefault(environment.id, AppWatch(environment))
        app.look()
        if reason := schedule.reason_to_wait(settings, app):
            return Later(f"The speed test waits: {reason}.", soon_s)
        card, busy = schedule.look_at_card(environment, settings.ignore_card_load)
        if card and busy:
            app.start_over()
            if card.vendor == "amd" and (advice := busy_card.stuck_advice(card)):  # elsewhere it is a long job
                self._tell_once("The card always looks busy", f"{card.name} cannot be timed. {advice}.", environment)
            # Asking the card costs a process, so that is done less and less often.
            return Later(f"The speed test waits: {busy}.", min(back_off_s, 120))
        if app.process and app.quiet_s() < settings.app_idle_s * 2 ** min(app.interruptions, 3):
            return Later(f"The speed test waits: {activity.describe(app.process)} is running.", soon_s)
        return None

    def _time(self, task: Task, environment: Environment) -> None:
        with contextlib.suppress(_NoLongerDue):
            checked = self._check_unasked(task, environment, "full")
            if self._settings().notify_healthy and not checked.result.alarms and _is_worth_telling(checked):
                notices.post(notices.about_health(environment, checked.result))
        del self._apps[environment.id]

    def _let_installs_end(self, task: Task, environment: Environment) -> None:
        """A node manager pauses between its installs, and the states in between are often broken."""
        left_s = task.made_at + self._settings().installs_over_s - time.monotonic()
        if (
            left_s > 0
            and self._is_watched(environment)
            and schedule.is_app_due(environment)
            and history.latest_result(environment.id)
        ):
            raise Later("A check starts in a moment.", left_s)

    def _automatic(self, task: Task, environment: Environment) -> None:
        if self._is_changing(environment.id):  # the debouncer will call again
            self._apps.pop(environment.id, None)
            return
        self._let_installs_end(task, environment)
        trigger = schedule.current_trigger(environment, self.cards)
        if not self.is_due(environment, trigger):
            self._apps.pop(environment.id, None)
            if self.is_app_due(environment):
                self._check_unasked(task, environment, "quick")
            return
        latest = history.latest_result(environment.id)
        is_watched = self._is_watched(environment)
        delay = self._delay_of_timing(task, environment) if is_watched else None
        try:
            if is_watched and not delay:
                self._time(task, environment)
            elif latest is None or latest.trigger != trigger or self.is_app_due(environment):
                schedule.keep_due(environment, trigger)
                self._check_unasked(task, environment, "quick")
        except NoTorch:
            self._without_torch[environment.id] = trigger
            return
        if delay:
            raise delay

    def _asked(self, task: Task, environment: Environment) -> None:
        shown = Activity("check", "", environment.id, task=task.id)
        supervisor = ClickSupervisor(self._board, task, environment, shown)
        supervisor.say("starting", None)
        order = orders.RunCheck(environment, "full", by_user=True, with_app=self._is_watched(environment))
        log.info("Checking %s (as asked)", environment.prefix)
        try:
            with self._worker.precedence(environment.id):
                result = self._check(supervisor, order).result
        except Cancelled:
            raise
        except TorchkeeperError as error:
            notice = Notice("failed", f"{environment.name} was not checked", str(error), environment.id)
        else:
            if result.problems:
                notice = notices.offering_guard(notices.about_problem(environment, result.problems), result)
            else:
                notice = notices.about_health(environment, result)
        self._board.update(environment)
        self._board.finish(environment.id, replace(notice, task=task.id))

    def _attempt(self, task: Task, environment: Environment) -> None:
        locking.recover(environment)
        if task.key.by_user:
            self._asked(task, environment)
        else:
            self._automatic(task, environment)

    def _run(self, listed: Environment, task: Task) -> None:
        environment = locate.refreshed(listed)
        waiting = None
        fault = None
        try:
            if environment:
                self._attempt(task, environment)
        except Later as later:
            waiting = str(later)
            raise
        except InUse as error:
            waiting = str(error)
            raise Later(waiting) from None
        except RecoveryNeeded as error:
            fault = str(error)
            self._tell_once(f"{listed.name}: a change is unfinished", fault, listed)
            if isinstance(error, RecoveryWaits):
                raise Later(fault) from None
        except Cancelled:
            raise
        except ChildFailed as error:
            fault = f"The last check failed: {error}"
            self._tell_once(f"{listed.name} was not checked", str(error), listed)
        except Exception as error:
            fault = f"The last check failed: {error}"
            raise
        finally:
            with contextlib.suppress(TorchkeeperError):  # the history may be what failed
                self._board.update(environment or listed)
            self._board.set_fault(listed.id, fault)
            self._board.set_check_wait(listed.id, waiting)
            self._board.set_activity(task.id, None)
            if task.key.by_user:
                self._board.announce()
