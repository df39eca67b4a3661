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
from torchkeeper.model import Environment, Plan, digest
from torchkeeper.progress import Progress
from torchkeeper.store import history
from torchkeeper.store.settings import Settings
from torchkeeper.system import paths
from torchkeeper.wording import listing

log = logging.getLogger(__name__)
Kind = Literal["fix", "undo"]


class _ChangeProgress(Progress):
    def __init__(self, task: Task, kind: Kind, environment: Environment, board: StatusBoard) -> None:
        self._task, self._kind, self._environment, self._board = task, kind, environment, board

    def say(self, text: str, fraction: float | None = None) -> None:
        rounded = None if fraction is None else round(fraction * 20) / 20  # each new value redraws the client's menu
        self._board.set_activity(
            Activity(self._kind, f"{self._environment.name}: {text}", self._environment.id, rounded)
        )

    def tick(self) -> None:
        self._task.stop_if_cancelled()


def _needs_consent(environment: Environment, offer_id: str, plan: Plan) -> Notice:
    offer = Offer(f"{offer_id}+{digest(plan.cautions)}", plan.summary, "ask", (*plan.cautions, *plan.details))
    body = f"Nothing has changed yet. The fix would also do this: {listing(plan.cautions)}."
    return Notice("problem", f"{environment.name}: the fix needs your OK", body, environment.id, offer)


def _done(environment: Environment, outcome: Outcome) -> Notice:
    assert outcome.change_id
    left = outcome.check.result.problems if outcome.check else ()
    body = (f"{outcome.plan.summary}: done.", *outcome.lines[:2], *(f"Still open: {item.title}." for item in left[:1]))
    undo = Undo(outcome.change_id, outcome.plan.summary)
    return Notice("fixed", f"{environment.name}: fixed", "\n".join(body), environment.id, undo=undo)


class Fixer:
    def __init__(self, board: StatusBoard, settings: Callable[[], Settings]) -> None:
        self._board, self._settings = board, settings

    def fix(self, environment: Environment, clicked: str, wait: bool) -> Task:
        """The task for an offer that was clicked.

        After a plus sign, `clicked` has the hash of the cautions that the user has confirmed.
        """
        offer_id, _, confirmed = clicked.partition("+")
        result = history.latest_result(environment.id)
        offered = {
            notices.offer_id(item, fix): (item, fix) for item in (result.alarms if result else ()) for fix in item.fixes
        }
        if offer_id not in offered:
            raise BadInput("That fix is out of date: the problem has changed or is gone.")
        finding, shown = offered[offer_id]

        def work(job: Job) -> Notice:
            try:
                with api.plan(job, finding.rule, shown) as planned:
                    if planned.has_surprises and digest(planned.cautions) != confirmed:
                        return _needs_consent(environment, offer_id, planned.plan)
                    return _done(environment, api.apply(planned))
            except api.NothingToFix:
                title = f"{environment.name}: nothing to fix"
                return Notice("healthy", title, "That problem is gone already.", environment.id)

        offer = Offer(clicked, shown.summary, shown.safety, shown.steps, shown.download_bytes)
        return self._task("fix", environment, work, wait, offer)

    def restore(self, environment: Environment) -> Task:
        def work(job: Job) -> Notice:
            with api.plan_restore(job) as planned:
                return _done(environment, api.apply(planned))

        return self._task("fix", environment, work)

    def undo(self, environment: Environment, change_id: str) -> Task:
        def work(job: Job) -> Notice:
            with api.plan_undo(job, change_id) as planned:
                summary = api.apply(planned).plan.summary
            return Notice("undone", f"{environment.name}: undone", f'"{summary}" was taken back.', environment.id)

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
                    self._board.set_waiting(environment.id, "fix", f"The fix waits for {user} to exit.")
                    raise Later(user, 1)
                advice = "Close it, or let torchkeeper go ahead when it exits." if offer else "Close it and try again."
                title, body = f"{environment.name} is in use", f"{user} is using it. {advice}"
                return Notice("in-use" if offer else "failed", title, body, environment.id, offer)
            self._board.set_waiting(environment.id, "fix", None)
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
            self._board.update(environment)
            notices.post(notice)
            self._board.set_activity(None)
            self._board.announce()

        return Task(f"{kind} {environment.id} {offer.id if offer else ''}", run, by_user=True)
