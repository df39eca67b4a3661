"""The changes and other work that the user asks the service for. Each task ends in a notice."""

import logging
from collections.abc import Callable
from dataclasses import replace
from functools import partial

from torchkeeper.daemon import offers, orders
from torchkeeper.daemon.status_board import StatusBoard, Wait
from torchkeeper.daemon.supervisor import ChildFailed, Supervisor
from torchkeeper.daemon.worker import Later, Task, TaskKey, Worker
from torchkeeper.errors import BadInput, TorchkeeperError
from torchkeeper.model import Environment, Fix
from torchkeeper.observe.environments import locate
from torchkeeper.protocol.changes import (
    EditFlags,
    OfferedFix,
    Restore,
    SetGuard,
    SwitchNode,
    Tune,
    UndoChange,
    Update,
    Upgrade,
)
from torchkeeper.protocol.messages import Activity, Notice, Offer
from torchkeeper.protocol.requests import ApplyChange, PreviewRestore, PreviewUpgrade, SavePoint
from torchkeeper.system import paths
from torchkeeper.workflows import locking

_Order = orders.MakeChange | orders.KeepPoint | orders.OutlineRestore | orders.FindUpgrade
log = logging.getLogger(__name__)


class ClickSupervisor(Supervisor):
    """Shows the progress of work that the user asked for. Such work waits for whatever holds it up."""

    def __init__(self, board: StatusBoard, task: Task, environment: Environment, activity: Activity) -> None:
        super().__init__(board.set_backups, environment)
        self._board = board
        self._task = task
        self._name = environment.name
        self._activity = activity

    def say(self, text: str, fraction: float | None) -> None:
        self._board.set_activity(
            self._task.id, replace(self._activity, text=f"{self._name}: {text}", fraction=fraction)
        )

    def answer(self, question: orders.Question) -> None:
        self._task.stop_if_cancelled()
        if isinstance(question, orders.Waiting):
            self.say(f"waiting for {question.what}", None)


def _doing(request: ApplyChange) -> str | None:
    """Names a change that mends nothing."""
    match request.change:
        case Update():
            return "Trying the updates" if request.is_preview else "Updating"
        case Tune():
            return "Measuring what would be faster" if request.is_preview else "Setting it up"
        case EditFlags():
            return "Setting the launch flags"
        case SetGuard(on):
            return "Turning the guard on" if on else "Turning the guard off"
        case Upgrade():
            return "Updating torch"
        case SwitchNode(_, on):
            return "Switching it on" if on else "Switching it off"
    return None


def _failure_title(request: ApplyChange) -> str:
    if isinstance(request.change, UndoChange):
        return "not undone"
    return "not changed" if _doing(request) else "not fixed"


def _offer_again(request: ApplyChange, shown: tuple[str, Fix] | None) -> Offer | None:
    match request.change:
        case OfferedFix() if shown:
            offer = offers.of_fix(request.change, shown[1])
        case SetGuard(on):
            offer = Offer(request.change, "Turn the guard on" if on else "Turn the guard off", "safe")
        case Upgrade():
            offer = Offer(request.change, "Update torch", "ask")
        case Update():
            offer = Offer(request.change, "Update", "ask")
        case Tune():
            offer = Offer(request.change, "Make it faster", "ask")
        case EditFlags():
            offer = Offer(request.change, "Set the launch flags", "safe")
        case UndoChange():
            offer = Offer(request.change, "Undo", "safe")
        case SwitchNode(name, on):
            offer = Offer(request.change, f"Switch {name} {'on' if on else 'off'}", "safe")
        case Restore():
            offer = Offer(request.change, "Go back", "ask")
        case _:
            return None
    return replace(offer, confirmed_plan=request.confirmed_plan)


def _about_use(environment: Environment, user: str, offer: Offer | None) -> Notice:
    title = f"{environment.name} is in use"
    if offer is None:
        return Notice("failed", title, f"{user} is using it. Close it and try again.", environment.id)
    body = f"{user} is using it. Close it, or let torchkeeper go ahead when it exits."
    return Notice("in-use", title, body, environment.id, offer)


class Changer:
    def __init__(self, board: StatusBoard, worker: Worker) -> None:
        self._board = board
        self._worker = worker

    def change_task(self, environment: Environment, request: ApplyChange) -> Task:
        shown = None
        if isinstance(request.change, OfferedFix):
            standing = offers.standing(environment.id)
            if request.change not in standing:
                raise BadInput("That fix is out of date: the problem has changed or is gone.")
            finding, fix = standing[request.change]
            shown = (finding.rule, fix)
        work = partial(self._change, request, shown)
        run = partial(self._run, environment, work, _failure_title(request))
        return Task(TaskKey(request, by_user=True), run)

    def keep_task(self, environment: Environment) -> Task:
        run = partial(self._run, environment, self._keep, "not saved")
        return Task(TaskKey(SavePoint(environment.id), by_user=True), run)

    def preview_task(self, environment: Environment, request: PreviewRestore | PreviewUpgrade) -> Task:
        run = partial(self._run, environment, partial(self._preview, request), "not changed")
        return Task(TaskKey(request, by_user=True), run)

    def _preview(self, request: PreviewRestore | PreviewUpgrade, task: Task, environment: Environment) -> Notice:
        order: _Order = orders.FindUpgrade(environment)
        doing = "Looking for a newer torch"
        if isinstance(request, PreviewRestore):
            order = orders.OutlineRestore(environment, request.point)
            doing = "Working out what going back would change"
        activity = Activity("fix", "", environment.id, task=task.id, doing=doing, is_preview=True)
        return self._in_child(task, order, activity)

    def _change(
        self, request: ApplyChange, shown: tuple[str, Fix] | None, task: Task, environment: Environment
    ) -> Notice:
        doing = _doing(request)
        if not request.is_preview and (user := locking.user_of(environment)):
            if not request.wait:
                return _about_use(environment, user, _offer_again(request, shown))
            self._board.set_change_wait(
                environment.id, Wait(f"{doing or 'The fix'} waits for {user} to exit.", task.id)
            )
            task.stop_if_cancelled()
            raise Later(user, 1)
        self._board.end_change_wait(task.id)
        is_undo = isinstance(request.change, UndoChange)
        activity = Activity(
            "undo" if is_undo else "fix", "", environment.id, task=task.id, doing=doing, is_preview=request.is_preview
        )
        try:
            return self._in_child(task, orders.MakeChange(environment, request, shown), activity)
        except ChildFailed:
            locking.recover(environment)  # it may have died half way through
            raise

    def _keep(self, task: Task, environment: Environment) -> Notice:
        """Linking changes no file, so the app may stay open."""
        activity = Activity("check", "", environment.id, task=task.id, doing="Saving a restore point")
        return self._in_child(task, orders.KeepPoint(environment), activity)

    def _in_child(self, task: Task, order: _Order, activity: Activity) -> Notice:
        supervisor = ClickSupervisor(self._board, task, order.environment, activity)
        supervisor.say("starting", None)
        with self._worker.precedence(order.environment.id):
            return supervisor.ask(order, Notice)

    def _run(
        self, environment: Environment, work: Callable[[Task, Environment], Notice], failure: str, task: Task
    ) -> None:
        failed = f"{environment.name}: {failure}"
        try:
            notice = work(task, locate.present(environment))
        except Later:
            raise
        except TorchkeeperError as error:
            notice = Notice("failed", failed, str(error), environment.id)
        except Exception:
            log.exception("A change failed")
            notice = Notice("failed", failed, f"Something went wrong. The log in {paths.log_folder()} says more.")
        log.info("%s. %s", notice.title, notice.body)
        self._board.end_change_wait(task.id)
        try:
            self._board.update(environment)
            self._board.finish(environment.id, replace(notice, task=task.id))
        finally:
            self._board.set_activity(task.id, None)
            self._board.announce()
