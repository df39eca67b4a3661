"""The service's checks: when they are due, when they wait, and what is said afterwards."""

import contextlib
import logging
import time
from collections.abc import Callable

from torchkeeper.api import Job, NoTorch
from torchkeeper.daemon import notices
from torchkeeper.daemon.status_board import StatusBoard
from torchkeeper.daemon.worker import Later, Task
from torchkeeper.errors import Cancelled, InUse, RecoveryNeeded, RecoveryWaits, TorchkeeperError
from torchkeeper.model import Check, Depth, Environment, Launch
from torchkeeper.observe.environments import activity, locate
from torchkeeper.observe.environments.idleness import AppWatch
from torchkeeper.observe.hardware import monitor
from torchkeeper.observe.packages.fingerprinting import is_unfinished
from torchkeeper.progress import Progress
from torchkeeper.protocol.messages import Activity, Notice
from torchkeeper.store import history
from torchkeeper.store.settings import Settings
from torchkeeper.workflows import locking, schedule
from torchkeeper.workflows.check import busy_card, pipeline
from torchkeeper.workflows.launch_settings import app_launch

_LOOK_S = 0.1
log = logging.getLogger(__name__)


class _NoLongerDue(Exception):
    pass


class _CheckProgress(Progress):
    """Shows a check's progress. Where it would have to wait, it requeues the check, so the others can go on."""

    def __init__(self, task: Task, environment: Environment, board: StatusBoard, app: AppWatch | None) -> None:
        self._task, self._environment, self._board, self._app = task, environment, board, app
        self._looked = time.monotonic()

    def say(self, text: str, fraction: float | None = None) -> None:
        self._board.set_activity(Activity("check", f"{self._environment.name}: {text}", self._environment.id, fraction))

    def wait_for(self, what: str) -> None:
        raise Later(f"Waiting for {what}.", 1)

    def tick(self) -> None:
        self._task.stop_if_cancelled()
        if time.monotonic() - self._looked > _LOOK_S:
            self.yield_to_app()

    def yield_to_app(self) -> None:
        if self._app and self._app.look() and self._app.process:
            self._app.interruptions += 1
            raise Later(f"The speed test waits: {activity.describe(self._app.process)} is running.")
        self._looked = time.monotonic()


class Checker:
    def __init__(self, board: StatusBoard, settings: Callable[[], Settings], is_stirred: Callable[[str], bool]) -> None:
        self._board, self._settings, self._is_stirred = board, settings, is_stirred
        self.cards = ""  # the hardware's identity when it was last read
        self.on_new_hardware: Callable[[], None] = lambda: None
        self.to_announce: set[str] = set()
        self._told: set[str] = set()
        self._without_torch: dict[str, str] = {}  # id -> trigger
        self._apps: dict[str, AppWatch] = {}  # of the environments whose speed test is due

    def is_due(self, environment: Environment, trigger: str) -> bool:
        known_empty = self._without_torch.get(environment.id) == trigger
        return not known_empty and schedule.is_due(environment, trigger, self._settings())

    def is_app_due(self, environment: Environment, of_user: Launch | None = None) -> bool:
        is_watched = environment.id in self._board.listed.watched
        return is_watched and environment.id not in self._without_torch and schedule.is_app_due(environment, of_user)

    def task(self, environment: Environment, by_user: bool = False) -> Task:
        key = f"{'asked-check' if by_user else 'check'} {environment.id}"
        return Task(key, lambda task: self._run(task, environment), by_user)

    def _check(self, task: Task, environment: Environment, depth: Depth, only_if_due: bool = False) -> Check | None:
        progress = _CheckProgress(
            task, environment, self._board, self._apps.get(environment.id) if only_if_due else None
        )

        def before_start() -> None:
            # The command line may have held the lock for a check or a fix of its own.
            if only_if_due and not self.is_due(environment, schedule.current_trigger(environment, self.cards)):
                raise _NoLongerDue
            log.info("Checking %s (%s)", environment.prefix, depth)

        def before_recording(found: Check) -> None:
            progress.yield_to_app()
            if depth == "quick" and self._is_stirred(environment.id) and found.facts.app_check:
                raise Later("Waiting for the installs to finish.", 1)
            if found.facts.fingerprint.damage and self._is_stirred(environment.id) and is_unfinished(environment):
                raise Later("Waiting for an installer to finish.", 1)

        job = Job(environment, app_launch(environment), self._settings(), progress)
        try:
            check = pipeline.check(
                job,
                depth,
                announced=task.by_user,
                with_app=environment.id in self._board.listed.watched,
                before_start=before_start,
                before_recording=before_recording,
            )
        except _NoLongerDue:
            return None
        self.to_announce.add(environment.id)
        self._without_torch.pop(environment.id, None)
        if check.facts.hardware and monitor.identity(check.facts.hardware) != self.cards:
            self.cards = monitor.identity(check.facts.hardware)
            self.on_new_hardware()
        return check

    def _tell_once(self, title: str, body: str, environment: Environment) -> None:
        if body not in self._told:
            self._told.add(body)
            notices.post(Notice("failed", title, body, environment.id))
            self._board.announce()

    def _hold_up(self, task: Task, environment: Environment) -> Later | None:
        """Why the speed test cannot run now, and when to look again."""
        settings, pause_s = self._settings(), 3 * 1.5 ** min(task.attempts, 10)
        app = self._apps.setdefault(environment.id, AppWatch(environment))
        app.look()
        soon = min(pause_s, 15, settings.app_idle_s)
        if reason := schedule.reason_to_wait(environment, settings, app):
            return Later(f"The speed test waits: {reason}.", soon)
        card, busy = schedule.look_at_card(environment, settings.ignore_card_load)
        if card and busy:
            app.start_over()
            if card.vendor == "amd" and (advice := busy_card.stuck_advice(card)):  # elsewhere it is a long job
                self._tell_once("The card always looks busy", f"{card.name} cannot be timed. {advice}.", environment)
            # Asking the card costs a process, so that is done less and less often.
            return Later(f"The speed test waits: {busy}.", min(pause_s, 120))
        if app.process and app.quiet_s() < settings.app_idle_s * 2 ** min(app.interruptions, 3):
            return Later(f"The speed test waits: {activity.describe(app.process)} is running.", soon)
        return None

    def _time(self, task: Task, environment: Environment) -> None:
        check = self._check(task, environment, "full", only_if_due=True)
        del self._apps[environment.id]
        if check is None or check.result.alarms or not self._settings().notify_healthy:
            return
        measurement = check.result.measurement
        is_rated = measurement and measurement.rating and measurement.rating.verdict == "normal"
        torch_changed = any(change.kind == "package" and change.name == "torch" for change in check.result.changes)
        if torch_changed or check.result.replaced or (is_rated and check.facts.baseline is None):
            notices.post(notices.about_health(environment, check.result))

    def _let_installs_end(self, task: Task, environment: Environment) -> None:
        """A node manager pauses between its installs, and the states in between are often broken."""
        left_s = task.made_at + self._settings().installs_over_s - time.monotonic()
        if left_s > 0 and self.is_app_due(environment) and history.latest_result(environment.id):
            raise Later("Waiting for the installs to finish.", left_s)

    def _automatic(self, task: Task, environment: Environment) -> None:
        trigger = schedule.current_trigger(environment, self.cards)
        is_stirred = self._is_stirred(environment.id)  # then the rest detector will call again
        if not is_stirred:
            self._let_installs_end(task, environment)
        if is_stirred or not self.is_due(environment, trigger):
            self._apps.pop(environment.id, None)
            if not is_stirred and self.is_app_due(environment):
                self._check(task, environment, "quick")
            return
        latest, is_watched = history.latest_result(environment.id), environment.id in self._board.listed.watched
        later = self._hold_up(task, environment) if is_watched else None
        try:
            if is_watched and not later:
                self._time(task, environment)
            elif latest is None or latest.trigger != trigger or self.is_app_due(environment):
                self._check(task, environment, "quick")
        except NoTorch:
            self._without_torch[environment.id] = trigger
            return
        if later:
            raise later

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
            notices.offering_guard(notices.about_problem(environment, problems), check.result)
            if problems
            else notices.about_health(environment, check.result)
        )

    def _run(self, task: Task, listed: Environment) -> None:
        environment, waiting, fault = locate.refreshed(listed), None, None
        try:
            if environment:
                locking.recover(environment)
                (self._asked if task.by_user else self._automatic)(task, environment)
        except (Later, InUse) as held:
            waiting = str(held)
            raise held if isinstance(held, Later) else Later(waiting) from None
        except RecoveryNeeded as error:
            fault = str(error)
            self._tell_once(f"{listed.name}: a change is unfinished", fault, listed)
            if isinstance(error, RecoveryWaits):
                raise Later(fault) from None
        except Cancelled:
            raise
        except Exception as error:
            fault = f"The last check failed: {error}"
            raise
        finally:
            with contextlib.suppress(TorchkeeperError):  # the history may be what failed
                self._board.update(environment or listed)
            self._board.set_fault(listed.id, fault)
            self._board.set_waiting(listed.id, "check", waiting)
            self._board.set_activity(None)
            if task.by_user:
                self._board.announce()
