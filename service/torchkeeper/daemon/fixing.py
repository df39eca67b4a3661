"""Changes that the user asked the service for. Each ends in a notice."""

import logging
from collections.abc import Callable
from typing import Literal

from torchkeeper import api
from torchkeeper.api import Job, Outcome, overview, schedule, watch_list
from torchkeeper.daemon import notices
from torchkeeper.daemon.protocol import Activity, Notice, Offer, Undo
from torchkeeper.daemon.status_board import StatusBoard
from torchkeeper.daemon.worker import Later, Task
from torchkeeper.errors import BadInput, TorchkeeperError
from torchkeeper.model import Environment, Finding, Fix, Plan, digest
from torchkeeper.progress import Progress
from torchkeeper.store import history
from torchkeeper.store.settings import Settings
from torchkeeper.system import paths
from torchkeeper.wording import app_line, saved_lines

log = logging.getLogger(__name__)
Kind = Literal["check", "fix", "undo"]


class _ChangeProgress(Progress):
    def __init__(self, task: Task, kind: Kind, environment: Environment, board: StatusBoard) -> None:
        self._task, self._kind, self._environment, self._board = task, kind, environment, board

    def say(self, text: str, fraction: float | None = None) -> None:
        rounded = None if fraction is None else round(fraction * 20) / 20  # each new value redraws the client's menu
        self._board.set_activity(
            Activity(self._kind, f"{self._environment.name}: {text}", self._environment.id, rounded, self._task.id)
        )

    def tick(self) -> None:
        self._task.stop_if_cancelled()


def _consent(plan: Plan) -> str:
    return digest(plan.summary, plan.details, plan.cautions)


def _asking(offer_id: str, plan: Plan) -> Offer:
    return Offer(f"{offer_id}+{_consent(plan)}", plan.summary, "ask", (*plan.cautions, *plan.details))


def _going_back_id(point: str | None) -> str:
    return f"{notices.GO_BACK}:{point}" if point else notices.GO_BACK


def way_back(environment: Environment, point: str | None = None) -> Offer:
    return _asking(_going_back_id(point), overview.going_back(watch_list.present(environment), point))


def _offered(environment: Environment) -> dict[str, tuple[Finding, Fix]]:
    result = history.latest_result(environment.id)
    findings = [item for item in (result.findings if result else ()) if item.is_alarm or item.parts]
    return {notices.offer_id(item, fix): (item, fix) for item in findings for fix in item.fixes}


def _present_id(environment: Environment, clicked: str, finding: Finding, shown: Fix) -> str:
    """Planning checks again, which can give the same offer new steps and so a new id."""
    offers = _offered(environment).items()
    return next(
        (key for key, (item, fix) in offers if (item.rule, fix.summary) == (finding.rule, shown.summary)), clicked
    )


def _needs_consent(environment: Environment, offer_id: str, plan: Plan) -> Notice:
    told = [f"{line.rstrip('.')}." for line in plan.cautions[:3] or (plan.summary,)]
    more = [f"And {len(plan.cautions) - 3} more."] * bool(plan.cautions[3:])
    body = "\n".join(("Nothing has changed yet. Before it does:", *told, *more))
    return Notice("problem", f"{environment.name}: this needs your OK", body, environment.id, _asking(offer_id, plan))


def _done(environment: Environment, outcome: Outcome) -> Notice:
    assert outcome.change_id
    result = outcome.check.result if outcome.check else None
    left = (f"Still open: {item.title}." for item in (result.problems[:1] if result else ()))
    is_dead = result and result.app and result.app.starts is False
    body = (f"{outcome.plan.summary}: done.", *([] if is_dead else [app_line(result)]), *outcome.lines[:2], *left)
    title = f"{environment.name}: {'still will not start' if is_dead else 'fixed'}"
    undo = Undo(outcome.change_id, outcome.plan.summary)
    return Notice("fixed", title, "\n".join(body), environment.id, undo=undo)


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
        offered = _offered(environment)
        if offer_id not in offered:
            raise BadInput("That fix is out of date: the problem has changed or is gone.")
        finding, shown = offered[offer_id]

        def work(job: Job) -> Notice:
            try:
                with api.plan(job, finding.rule, shown) as planned:
                    if planned.has_surprises and _consent(planned.plan) != confirmed:
                        return _needs_consent(
                            environment, _present_id(environment, offer_id, finding, shown), planned.plan
                        )
                    return _done(environment, api.apply(planned))
            except api.NothingToFix:
                title = f"{environment.name}: nothing to fix"
                return Notice("healthy", title, "That problem is gone already.", environment.id)

        offer = Offer(clicked, shown.summary, shown.safety, shown.steps, shown.download_bytes)
        return self._task("fix", environment, work, wait, offer)

    def restore(
        self, environment: Environment, confirmed: str = "", wait: bool = False, point: str | None = None
    ) -> Task:
        def work(job: Job) -> Notice:
            with api.plan_restore(job, to=point) as planned:
                if (confirmed or planned.cautions) and _consent(planned.plan) != confirmed:
                    return _needs_consent(environment, _going_back_id(point), planned.plan)
                return _done(environment, api.apply(planned))

        offer = Offer(f"{_going_back_id(point)}+{confirmed}", "Go back", "ask") if confirmed else None
        return self._task("fix", environment, work, wait, offer)

    def keep(self, environment: Environment) -> Task:
        """Linking changes no file, so the app may stay open."""

        def run(task: Task) -> None:
            progress = _ChangeProgress(task, "check", environment, self._board)
            try:
                present = watch_list.present(environment)
                point = api.keep(Job(present, schedule.app_launch(present), self._settings(), progress))
                notice = Notice(
                    "healthy", f"{environment.name}: point saved", " ".join(saved_lines(point)), environment.id
                )
            except TorchkeeperError as error:
                notice = Notice("failed", f"{environment.name}: not saved", str(error), environment.id)
            finally:
                self._board.set_activity(None)
            self._board.update(environment)
            notices.post(notice)
            self._board.announce()

        return Task(f"keep {environment.id}", run, by_user=True)

    def undo(self, environment: Environment, change_id: str, confirmed: str = "") -> Task:
        def work(job: Job) -> Notice:
            with api.plan_undo(job, change_id) as planned:
                if planned.cautions and _consent(planned.plan) != confirmed:
                    return _needs_consent(environment, notices.UNDO + change_id, planned.plan)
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
    ) -> Task:
        def attempt(task: Task) -> Notice:
            present = watch_list.present(environment)
            if user := overview.user_of(present):
                if wait:
                    self._board.set_waiting(environment.id, "fix", f"The fix waits for {user} to exit.", task.id)
                    task.stop_if_cancelled()
                    raise Later(user, 1)
                advice = "Close it, or let torchkeeper go ahead when it exits." if offer else "Close it and try again."
                title, body = f"{environment.name} is in use", f"{user} is using it. {advice}"
                return Notice("in-use" if offer else "failed", title, body, environment.id, offer)
            self._board.set_waiting(environment.id, "fix", None, task.id)
            # The settings of the check that found the problem, which may have been run from a terminal.
            latest = history.latest_result(environment.id)
            launch = latest.launch if latest else schedule.app_launch(present)
            progress = _ChangeProgress(task, kind, environment, self._board)
            progress.say("starting")
            return work(Job(present, launch, self._settings(), progress))

        def run(task: Task) -> None:
            failed = f"{environment.name}: not {'undone' if kind == 'undo' else 'fixed'}"
            try:
                notice = attempt(task)
            except Later:
                raise
            except TorchkeeperError as error:
                notice = Notice("failed", failed, str(error), environment.id)
            except Exception:
                log.exception("A change failed")
                notice = Notice("failed", failed, f"Something went wrong. The log in {paths.log_folder()} says more.")
            log.info("%s. %s", notice.title, notice.body)
            self._board.set_waiting(environment.id, "fix", None, task.id)
            try:
                self._board.update(environment)
                notices.post(notice)
            finally:
                self._board.set_activity(None)
                self._board.announce()

        return Task(f"{kind} {environment.id} {offer.id if offer else ''}", run, by_user=True)
