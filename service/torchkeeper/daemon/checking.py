"""The service's checks: when they are due, when they wait, and what is said afterwards."""

import logging
import time
from collections.abc import Callable

from torchkeeper.app import schedule
from torchkeeper.app.check import NoTorch, examine_settled, record
from torchkeeper.app.job import Job, app_launch, exclusive
from torchkeeper.daemon import notices
from torchkeeper.daemon.board import Board
from torchkeeper.daemon.protocol import Activity, Notice
from torchkeeper.daemon.worker import Later, Task
from torchkeeper.environments import activity, locate
from torchkeeper.errors import Cancelled, InUse, RecoveryNeeded, TorchkeeperError
from torchkeeper.fingerprint import hardware
from torchkeeper.fingerprint.reader import is_unfinished
from torchkeeper.model import Check, Depth, Environment
from torchkeeper.progress import Progress
from torchkeeper.store import history
from torchkeeper.store.settings import Settings

log = logging.getLogger(__name__)


class _CheckProgress(Progress):
    """Steps aside instead of waiting, so that one environment never holds up the others."""

    def __init__(self, task: Task, environment: Environment, board: Board, yields_to_app: bool) -> None:
        self._task, self._environment, self._board, self._yields = task, environment, board, yields_to_app
        self._looked = time.monotonic()

    def say(self, text: str, fraction: float | None = None) -> None:
        self._board.set_activity(Activity("check", f"{self._environment.name}: {text}", self._environment.id, fraction))

    def wait_for(self, what: str) -> None:
        raise Later(f"Waiting for {what}.", 1)

    def tick(self) -> None:
        self._task.stop_if_cancelled()
        if time.monotonic() - self._looked > 0.5:
            if self._yields and (process := activity.app_process(self._environment)):
                raise Later(f"The speed test waits: {activity.describe(process)} is running.")
            self._looked = time.monotonic()


class Checker:
    def __init__(self, board: Board, settings: Callable[[], Settings], is_stirred: Callable[[str], bool]) -> None:
        self._board, self._settings, self._is_stirred = board, settings, is_stirred
        self.cards = ""  # the hardware's identity when it was last read
        self.on_new_hardware: Callable[[], None] = lambda: None
        self.to_announce: set[str] = set()
        self._told: set[str] = set()
        self._without_torch: dict[str, str] = {}  # id -> trigger

    def is_due(self, environment: Environment, trigger: str) -> bool:
        known_empty = self._without_torch.get(environment.id) == trigger
        return not known_empty and schedule.is_due(environment, trigger, self._settings())

    def task(self, environment: Environment, by_user: bool = False) -> Task:
        key = f"{'asked-check' if by_user else 'check'} {environment.id}"
        return Task(key, lambda task: self._run(task, environment), by_user)

    def _check(self, task: Task, environment: Environment, depth: Depth, only_if_due: bool = False) -> Check | None:
        progress = _CheckProgress(task, environment, self._board, yields_to_app=not task.by_user)
        job = Job(environment, app_launch(environment), self._settings(), progress)
        with exclusive(job):
            # The command line may have held the lock for a check or a fix of its own.
            if only_if_due and not self.is_due(environment, schedule.current_trigger(environment, self.cards)):
                return None
            log.info("Checking %s (%s)", environment.prefix, depth)
            check = examine_settled(job, depth)
            if check.facts.fingerprint.damage and self._is_stirred(environment.id) and is_unfinished(environment):
                raise Later("Waiting for an installer to finish.", 1)
            record(job, check, announced=task.by_user)
        self.to_announce.add(environment.id)
        if check.facts.hardware and hardware.identity(check.facts.hardware) != self.cards:
            self.cards = hardware.identity(check.facts.hardware)
            self.on_new_hardware()
        return check

    def _automatic(self, task: Task, environment: Environment) -> None:
        settings, trigger = self._settings(), schedule.current_trigger(environment, self.cards)
        if self._is_stirred(environment.id) or not self.is_due(environment, trigger):
            return  # if it is being changed, the monitor will call again
        latest, is_watched = history.latest_result(environment.id), environment.id in self._board.listed.watched
        reason = schedule.reason_to_wait(environment, settings) if is_watched else None
        busy = schedule.reason_card_is_busy(environment) if is_watched and not reason else None
        try:
            if is_watched and not (reason or busy):
                check = self._check(task, environment, "full", only_if_due=True)
                torch_changed = check and any(c.kind == "package" and c.name == "torch" for c in check.result.changes)
                if check and torch_changed and settings.notify_healthy and not check.result.alarms:
                    notices.post(notices.about_health(environment, check.result))
                return
            if latest is None or latest.trigger != trigger:
                self._check(task, environment, "quick")
        except NoTorch:
            self._without_torch[environment.id] = trigger
            return
        if is_watched:  # asking the card costs a process, so that is done less and less often
            raise Later(f"The speed test waits: {reason or busy}.", min(3 * 1.5**task.attempts, 120 if busy else 15))

    def _asked(self, task: Task, environment: Environment) -> None:
        try:
            check = self._check(task, environment, "full")
        except Cancelled:
            raise
        except TorchkeeperError as error:
            notices.post(Notice("failed", f"{environment.name} was not checked", str(error), environment.id))
            return
        assert check
        problems = check.result.problems
        notices.post(
            notices.about_problem(environment, problems)
            if problems
            else notices.about_health(environment, check.result)
        )

    def _run(self, task: Task, listed: Environment) -> None:
        environment, waiting = locate.refreshed(listed), None
        try:
            if environment:
                (self._asked if task.by_user else self._automatic)(task, environment)
        except (Later, InUse) as held:
            waiting = str(held)
            raise held if isinstance(held, Later) else Later(waiting) from None
        except RecoveryNeeded as error:
            if str(error) not in self._told:
                self._told.add(str(error))
                notices.post(Notice("failed", f"{listed.name}: a change was interrupted", str(error), listed.id))
                self._board.announce()
        finally:
            self._board.update(environment or listed)
            self._board.set_waiting(listed.id, "check", waiting)
            self._board.set_activity(None)
            if task.by_user:
                self._board.announce()
