"""Answers the clients' requests."""

import os
from collections.abc import Callable

import msgspec

from torchkeeper import codec
from torchkeeper.daemon import notices, orders
from torchkeeper.daemon.changing import Changer
from torchkeeper.daemon.coordinator import Coordinator
from torchkeeper.daemon.supervisor import Supervisor
from torchkeeper.daemon.worker import Task
from torchkeeper.errors import BadInput, Refused
from torchkeeper.model import Environment
from torchkeeper.observe.environments import locate
from torchkeeper.protocol import requests
from torchkeeper.protocol.requests import Added, Preview, Queued, Reply, Request, Running, Viewed
from torchkeeper.protocol.transport import Message
from torchkeeper.workflows import watching


class _Impatient(Supervisor):
    """For work whose client is waiting for the reply."""

    def answer(self, question: orders.Question) -> None:
        if isinstance(question, orders.Waiting):
            raise Refused("It is being checked or fixed. Try again in a moment.")


class Handlers:
    def __init__(self, coordinator: Coordinator, stop: Callable[[], None]) -> None:
        self._coordinator = coordinator
        self._board = coordinator.board
        self._worker = coordinator.worker
        self._changer = Changer(coordinator.board, coordinator.worker)
        self._stop = stop

    def __call__(self, message: Message) -> Message:
        try:
            request = msgspec.convert(message, Request)
        except (msgspec.ValidationError, UnicodeError) as error:
            raise BadInput(f"The request is not valid: {str(error)[:200]}.") from None
        reply: Message = codec.to_plain(self._answer(request) or {})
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
            case requests.CheckNow(key):
                return self._queue(self._coordinator.checker.task(self._watched(key), by_user=True))
            case requests.ApplyChange(key):
                return self._queue(self._changer.change_task(self._watched(key), request))
            case requests.SavePoint(key):
                return self._queue(self._changer.keep_task(self._watched(key)))
            case requests.Scan():
                return self._queue(self._coordinator.scan_task(by_user=True))
            case requests.Cancel(task_id):
                self._cancel(task_id)
            case requests.PreviewRestore(key, point):
                return self._preview(orders.OutlineRestore(locate.present(self._watched(key)), point))
            case requests.PreviewUpgrade(key):
                return self._preview(orders.FindUpgrade(locate.present(self._watched(key))))
            case requests.Dismiss(key, rule):
                self._dismiss(self._watched(key), rule)
            case requests.Accept(keys):
                self._watch([found for key, found in self._board.listed.found.items() if key in keys])
            case requests.AddFolder(path):
                environments = watching.in_folder(path)
                self._watch(environments)
                return Added(tuple(environment.name for environment in environments))
            case requests.Unwatch(key):
                watching.unwatch(self._coordinator.find(key) or self._watched(key))
                self._coordinator.refresh()
            case requests.Pause() | requests.Resume():
                watching.set_paused(isinstance(request, requests.Pause))
                self._coordinator.refresh()
        return None

    def _watched(self, key: str) -> Environment:
        environment = self._board.listed.watched.get(key)
        if environment is None:
            raise BadInput("That environment is not being watched.")
        return environment

    def _queue(self, task: Task) -> Queued:
        return Queued(self._worker.add(task))

    def _cancel(self, task_id: str | None) -> None:
        def is_meant(task: Task) -> bool:
            return task.id == task_id if task_id else isinstance(task.key.request, requests.ApplyChange)

        for task in self._worker.cancel(is_meant):
            self._board.end_change_wait(task.id)

    def _preview(self, order: orders.OutlineRestore | orders.FindUpgrade) -> Preview:
        with self._worker.precedence(order.environment.id):
            return _Impatient(self._board.set_backups).ask(order, Preview)

    def _dismiss(self, environment: Environment, rule: str) -> None:
        with self._worker.precedence(environment.id):
            _Impatient(self._board.set_backups).run(orders.DismissFinding(environment, rule))
        self._board.update(environment)

    def _watch(self, environments: list[Environment]) -> None:
        watching.watch(environments)
        self._coordinator.refresh()
