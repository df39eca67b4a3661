"""Changes that the user asked the service for. Each ends in a notice."""

import logging
from collections.abc import Callable
from dataclasses import replace
from typing import Literal

from torchkeeper import api
from torchkeeper.api import Job
from torchkeeper.daemon import notices
from torchkeeper.daemon.outcomes import as_upgrade, asking, consent, done, needs_consent
from torchkeeper.daemon.status_board import StatusBoard
from torchkeeper.daemon.worker import Later, Task
from torchkeeper.errors import BadInput, Cancelled, TorchkeeperError
from torchkeeper.model import Environment, Finding, Fix, Plan
from torchkeeper.observe.environments import locate
from torchkeeper.progress import Progress
from torchkeeper.protocol.messages import GUARD_OFF, GUARD_ON, UPGRADE, Activity, Notice, Offer
from torchkeeper.store import history
from torchkeeper.store.settings import Settings
from torchkeeper.system import paths
from torchkeeper.wording import saved_lines
from torchkeeper.workflows import locking, status
from torchkeeper.workflows.launch_settings import app_launch

log = logging.getLogger(__name__)
Kind = Literal["check", "fix", "undo"]


def _failure(title: str, error: Exception, environment: Environment) -> Notice:
    if isinstance(error, TorchkeeperError):
        return Notice("failed", title, str(error), environment.id)
    log.error("A change failed", exc_info=error)
    return Notice("failed", title, f"Something went wrong. The log in {paths.log_folder()} says more.")


class _ChangeProgress(Progress):
    def __init__(
        self, task: Task, kind: Kind, environment: Environment, board: StatusBoard, doing: str | None = None
    ) -> None:
        self._task, self._kind, self._environment, self._board, self._doing = task, kind, environment, board, doing

    def say(self, text: str, fraction: float | None = None) -> None:
        rounded = None if fraction is None else round(fraction * 20) / 20  # each new value redraws the client's menu
        line = f"{self._environment.name}: {text}"
        self._board.set_activity(Activity(self._kind, line, self._environment.id, rounded, self._task.id, self._doing))

    def tick(self) -> None:
        self._task.stop_if_cancelled()


def _going_back_id(point: str | None) -> str:
    return f"{notices.GO_BACK}:{point}" if point else notices.GO_BACK


def way_back(environment: Environment, point: str | None = None) -> Offer:
    return asking(_going_back_id(point), status.going_back(locate.present(environment), point))


def _offered(environment: Environment) -> dict[str, tuple[Finding, Fix]]:
    result = history.latest_result(environment.id)
    findings = [item for item in (result.findings if result else ()) if item.is_alarm or item.parts or item.is_reminder]
    return {notices.offer_id(item, fix): (item, fix) for item in findings for fix in item.fixes}


def _present_id(environment: Environment, clicked: str, finding: Finding, shown: Fix) -> str:
    """Planning checks again, which can give the same offer new steps and so a new id."""
    offers = _offered(environment).items()
    return next(
        (key for key, (item, fix) in offers if (item.rule, fix.summary) == (finding.rule, shown.summary)), clicked
    )


class Fixer:
    def __init__(self, board: StatusBoard, settings: Callable[[], Settings]) -> None:
        self._board, self._settings = board, settings

    def fix(self, environment: Environment, clicked: str, wait: bool) -> Task:
        """The task for an offer that was clicked.

        After a plus sign, `clicked` has the hash of the plan that the user has confirmed.
        """
        offer_id, _, confirmed = clicked.partition("+")
        if offer_id.partition(":")[0] == notices.GO_BACK:
            return self.restore(environment, confirmed, wait, offer_id.partition(":")[2] or None)
        if offer_id.startswith(notices.UNDO):
            return self.undo(environment, offer_id.removeprefix(notices.UNDO), confirmed)
        if offer_id in (GUARD_ON, GUARD_OFF):
            return self._guard(environment, offer_id, wait)
        if offer_id.startswith(UPGRADE):
            return self._upgrade(environment, clicked, wait)
        offered = _offered(environment)
        if offer_id not in offered:
            raise BadInput("That fix is out of date: the problem has changed or is gone.")
        finding, shown = offered[offer_id]

        def work(job: Job) -> Notice:
            try:
                with api.plan(job, finding.rule, shown) as planned:
                    if planned.has_surprises and consent(planned.plan) != confirmed:
                        return needs_consent(
                            environment, _present_id(environment, offer_id, finding, shown), planned.plan
                        )
                    before = history.latest_result(environment.id)
                    return notices.offering_guard(done(environment, api.apply(planned)), before)
            except api.NothingToFix:
                title = f"{environment.name}: nothing to fix"
                return Notice("healthy", title, "That problem is gone already.", environment.id)

        offer = Offer(clicked, shown.summary, shown.safety, shown.steps, shown.download_bytes)
        return self._task("fix", environment, work, wait, offer)

    def _guard(self, environment: Environment, offer_id: str, wait: bool) -> Task:
        word = "on" if offer_id == GUARD_ON else "off"

        def work(job: Job) -> Notice:
            with api.plan_guard(job, word == "on") as planned:
                return done(environment, api.apply(planned), f"the guard is {word}")

        offer = Offer(offer_id, f"Turn the guard {word}", "safe")
        return self._task("fix", environment, work, wait, offer, f"Turning the guard {word}")

    def _upgrade(self, environment: Environment, clicked: str, wait: bool) -> Task:
        offer_id, _, confirmed = clicked.partition("+")

        def work(job: Job) -> Notice:
            present: list[Offer] = []

            def is_as_shown(fix: Fix) -> bool:
                present.append(as_upgrade(fix))
                return present[0].id == offer_id

            try:
                with api.plan_upgrade(job, None, api.PlanOptions(confirm_download=is_as_shown)) as planned:
                    if planned.has_surprises and consent(planned.plan) != confirmed:
                        return needs_consent(environment, offer_id, planned.plan)
                    return done(environment, api.apply(planned), "torch is updated")
            except Cancelled:
                if not present or present[0].id == offer_id:
                    raise
            asked = needs_consent(environment, offer_id, Plan(present[0].summary, (), ()))
            return replace(asked, offer=present[0])

        return self._task("fix", environment, work, wait, Offer(clicked, "Update torch", "ask"), "Updating torch")

    def restore(
        self, environment: Environment, confirmed: str = "", wait: bool = False, point: str | None = None
    ) -> Task:
        def work(job: Job) -> Notice:
            with api.plan_restore(job, to=point) as planned:
                if (confirmed or planned.cautions) and consent(planned.plan) != confirmed:
                    return needs_consent(environment, _going_back_id(point), planned.plan)
                return done(environment, api.apply(planned))

        offer = Offer(f"{_going_back_id(point)}+{confirmed}", "Go back", "ask") if confirmed else None
        return self._task("fix", environment, work, wait, offer)

    def keep(self, environment: Environment) -> Task:
        """Linking changes no file, so the app may stay open."""

        def run(task: Task) -> None:
            progress = _ChangeProgress(task, "check", environment, self._board)
            try:
                present = locate.present(environment)
                point = api.keep(Job(present, app_launch(present), self._settings(), progress))
                notice = Notice(
                    "healthy", f"{environment.name}: point saved", " ".join(saved_lines(point)), environment.id
                )
            except Exception as error:
                notice = _failure(f"{environment.name}: not saved", error, environment)
            finally:
                self._board.set_activity(None)
            self._board.update(environment)
            notices.post(notice)
            self._board.announce()

        return Task(f"keep {environment.id}", run, by_user=True)

    def undo(self, environment: Environment, change_id: str, confirmed: str = "") -> Task:
        def work(job: Job) -> Notice:
            with api.plan_undo(job, change_id) as planned:
                if planned.cautions and consent(planned.plan) != confirmed:
                    return needs_consent(environment, notices.UNDO + change_id, planned.plan)
                outcome = api.apply(planned)
            body = "\n".join((f'"{outcome.plan.summary}" was taken back.', *outcome.lines))
            return Notice("undone", f"{environment.name}: undone", body, environment.id)

        return self._task("undo", environment, work)

    def _task(
        self,
        kind: Kind,
        environment: Environment,
        work: Callable[[Job], Notice],
        wait: bool = False,
        offer: Offer | None = None,
        doing: str | None = None,
    ) -> Task:
        """`doing` names a change that mends nothing."""

        def attempt(task: Task) -> Notice:
            present = locate.present(environment)
            if user := locking.user_of(present):
                if wait:
                    self._board.set_waiting(
                        environment.id, "fix", f"{doing or 'The fix'} waits for {user} to exit.", task.id
                    )
                    task.stop_if_cancelled()
                    raise Later(user, 1)
                advice = "Close it, or let torchkeeper go ahead when it exits." if offer else "Close it and try again."
                title, body = f"{environment.name} is in use", f"{user} is using it. {advice}"
                return Notice("in-use" if offer else "failed", title, body, environment.id, offer)
            self._board.set_waiting(environment.id, "fix", None, task.id)
            # The settings of the check that found the problem, which may have been run from a terminal.
            latest = history.latest_result(environment.id)
            launch = latest.launch if latest else app_launch(present)
            progress = _ChangeProgress(task, kind, environment, self._board, doing)
            progress.say("starting")
            return work(Job(present, launch, self._settings(), progress))

        def run(task: Task) -> None:
            failed = f"{environment.name}: not {'undone' if kind == 'undo' else 'changed' if doing else 'fixed'}"
            try:
                notice = attempt(task)
            except Later:
                raise
            except api.AlreadySo as already:
                notice = Notice("healthy", f"{environment.name}: nothing to do", str(already), environment.id)
            except Exception as error:
                notice = _failure(failed, error, environment)
            log.info("%s. %s", notice.title, notice.body)
            self._board.set_waiting(environment.id, "fix", None, task.id)
            try:
                self._board.update(environment)
                notices.post(notice)
            finally:
                self._board.set_activity(None)
                self._board.announce()

        return Task(f"{kind} {environment.id} {offer.id if offer else ''}", run, by_user=True)
