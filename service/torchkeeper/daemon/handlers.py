"""Answers the clients' requests."""

import os
import threading
from collections.abc import Callable

import msgspec

from torchkeeper import codec
from torchkeeper.daemon import notices, orders
from torchkeeper.daemon.changing import Changer
from torchkeeper.daemon.coordinator import Coordinator
from torchkeeper.daemon.supervisor import Supervisor
from torchkeeper.daemon.worker import Task
from torchkeeper.errors import BadInput, Refused
from torchkeeper.model import Environment, digest
from torchkeeper.protocol import requests
from torchkeeper.protocol.requests import Added, Looked, Queued, Reply, Request, Running, Viewed
from torchkeeper.protocol.transport import Message
from torchkeeper.store import database
from torchkeeper.system import files
from torchkeeper.workflows import watching


class _Impatient(Supervisor):
    """For work whose client is waiting for the reply."""

    def answer(self, question: orders.Question) -> None:
        if isinstance(question, orders.Waiting):
            raise Refused("It is being checked or fixed. Try again in a moment.")


def _new_ticket() -> str:
    return os.urandom(6).hex()


class Handlers:
    def __init__(self, coordinator: Coordinator, stop: Callable[[], None]) -> None:
        self._coordinator = coordinator
        self._board = coordinator.board
        self._worker = coordinator.worker
        self._changer = Changer(coordinator.board, coordinator.worker)
        self._stop = stop
        self._ticket = _new_ticket()
        self._queueing = threading.Lock()

    def __call__(self, message: Message) -> Message:
        try:
            request = msgspec.convert(message, Request)
        except (msgspec.ValidationError, UnicodeError) as error:
            raise BadInput(f"The request is not valid: {str(error)[:200]}.") from None
        if isinstance(request, requests.ForReader):
            return self._from_reader(request)
        reply: Message = codec.to_plain(self._answer(request) or {})
        return reply

    def _from_reader(self, request: requests.ForReader) -> Message:
        reply = self._coordinator.reader.forward(request)
        if isinstance(request, requests.SaveSettings):
            self._coordinator.refresh()
        if isinstance(request, requests.Explain):
            for key in reply["watched"]:  # a check offers the fixes for what the text has shown
                self._queue(requests.CheckNow(key))
        return reply

    def _answer(self, request: Request) -> Reply | None:
        match request:
            case requests.Ping():
                return Running(os.getpid())
            case requests.Stop():
                self._stop()
                return Running(os.getpid())
            case requests.Refresh():
                self._coordinator.refresh()
            case requests.GetView(after):
                return Viewed(self._board.view(after))
            case requests.MarkShown(ids):
                notices.forget(ids)
            case requests.Look(in_sight):
                return self._look(in_sight)
            case requests.Once(work, ticket):
                return self._queue(work, ticket)
            case requests.CloseOutcome(key):
                self._board.close_outcome(key)
            case requests.Scan():
                return Queued(self._worker.add(self._coordinator.scan_task(by_user=True)))
            case requests.Cancel(task_id):
                self._cancel(task_id)
            case requests.Dismiss(key, rule):
                self._dismiss(self._watched(key), rule)
            case requests.Accept(keys):
                self._watch([found for key, found in self._board.listed.found.items() if key in keys])
            case requests.AddFolder(path):
                if not os.path.isabs(os.path.expanduser(path)):
                    raise BadInput("Give the whole path of the folder, from its drive or from /.")
                environments = watching.in_folder(path)
                self._watch(environments)
                return Added(tuple(environment.name for environment in environments))
            case requests.Unwatch(key):
                watching.unwatch(self._coordinator.find(key) or self._watched(key))
                self._coordinator.refresh()
            case requests.Pause() | requests.Resume():
                watching.set_paused(isinstance(request, requests.Pause))
                self._coordinator.refresh()
            case _ if isinstance(request, requests.Work):
                return self._queue(request)
        return None

    def _watched(self, key: str) -> Environment:
        environment = self._board.listed.watched.get(key)
        if environment is None:
            raise BadInput("That environment is not being watched.")
        return environment

    def _look(self, in_sight: str | None) -> Looked:
        self._coordinator.reader.want()
        self._board.note_look(in_sight)
        with self._queueing:
            tasks = {task.key.environment: task.id for task in self._worker.users_tasks() if task.key.environment}
            view = self._board.view(None)
            history = files.signature(database.path())  # jobs arrive there unannounced
            return Looked(view, tasks, self._ticket, digest(view.revision, tasks, self._ticket, history))

    def _task(self, work: requests.Work) -> Task:
        environment = self._watched(work.environment)
        match work:
            case requests.CheckNow():
                return self._coordinator.checker.task(environment, by_user=True)
            case requests.ApplyChange():
                return self._changer.change_task(environment, work)
            case requests.SavePoint():
                return self._changer.keep_task(environment)
        return self._changer.preview_task(environment, work)

    def _queue(self, work: requests.Work, ticket: str | None = None) -> Queued:
        with self._queueing:
            if ticket not in (None, self._ticket):
                raise Refused("That click came from a page that was out of date, so it was not carried out.")
            task = self._task(work)
            self._ticket = _new_ticket()
            if not isinstance(work, requests.CheckNow):
                self._board.close_outcome(work.environment)
            return Queued(self._worker.add(task))

    def _cancel(self, task_id: str | None) -> None:
        def is_meant(task: Task) -> bool:
            return task.id == task_id if task_id else isinstance(task.key.request, requests.ApplyChange)

        for task in self._worker.cancel(is_meant):
            self._board.end_change_wait(task.id)

    def _dismiss(self, environment: Environment, rule: str) -> None:
        with self._worker.precedence(environment.id):
            _Impatient(self._board.set_backups).run(orders.DismissFinding(environment, rule))
        self._board.update(environment)

    def _watch(self, environments: list[Environment]) -> None:
        watching.watch(environments)
        self._coordinator.refresh()
