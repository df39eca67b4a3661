"""Answers the requests that protocol.py lists."""

import os
from collections.abc import Callable
from typing import TypeVar

from torchkeeper import api, codec
from torchkeeper.api import Job, watch_list
from torchkeeper.daemon import notices
from torchkeeper.daemon.coordinator import Coordinator
from torchkeeper.daemon.fixing import Fixer, way_back
from torchkeeper.daemon.outcomes import as_upgrade
from torchkeeper.daemon.worker import Task
from torchkeeper.errors import BadInput, Refused
from torchkeeper.model import Environment, Launch
from torchkeeper.observe.environments import locate
from torchkeeper.progress import Progress
from torchkeeper.protocol.transport import Message
from torchkeeper.workflows.launch_settings import app_launch

T = TypeVar("T")


def _field(message: Message, name: str, kind: type[T]) -> T:
    value = message.get(name)
    if not isinstance(value, kind):
        raise BadInput(f"The request needs a {kind.__name__} in {name}.")
    return value


class _Impatient(Progress):
    def wait_for(self, what: str) -> None:
        raise Refused("It is being checked or fixed. Try again in a moment.")


class Requests:
    def __init__(self, coordinator: Coordinator, stop: Callable[[], None]) -> None:
        self._coordinator, self._stop = coordinator, stop
        self._fixer = Fixer(coordinator.board, lambda: coordinator.settings)

    def __call__(self, message: Message) -> Message:
        operation = _field(message, "op", str)
        answer: Callable[[Message], Message | None] | None = getattr(self, f"on_{operation}", None)
        if answer is None:
            raise BadInput(f"There is no request called {operation[:40]!r}.")
        return answer(message) or {}

    def _watched(self, message: Message) -> Environment:
        environment = self._coordinator.board.listed.watched.get(_field(message, "environment", str))
        if environment is None:
            raise BadInput("That environment is not being watched.")
        return environment

    def on_ping(self, message: Message) -> Message:
        return {"pid": os.getpid()}

    def on_stop(self, message: Message) -> Message:
        self._stop()
        return self.on_ping(message)

    def on_view(self, message: Message) -> Message:
        after = None if message.get("after") is None else _field(message, "after", int)
        return {"view": codec.to_plain(self._coordinator.board.view(after))}

    def on_refresh(self, message: Message) -> None:
        self._coordinator.refresh()

    def on_shown(self, message: Message) -> None:
        notices.forget(number for number in _field(message, "notices", list) if isinstance(number, int))

    def on_check(self, message: Message) -> None:
        self._coordinator.worker.add(self._coordinator.checker.task(self._watched(message), by_user=True))

    def on_fix(self, message: Message) -> None:
        wait = bool(message.get("wait"))
        self._coordinator.worker.add(self._fixer.fix(self._watched(message), _field(message, "fix", str), wait))

    def on_undo(self, message: Message) -> None:
        self._coordinator.worker.add(self._fixer.undo(self._watched(message), _field(message, "change", str)))

    def on_way_back(self, message: Message) -> Message:
        point = None if message.get("point") is None else _field(message, "point", str)
        return {"offer": codec.to_plain(way_back(self._watched(message), point))}

    def on_upgrade(self, message: Message) -> Message:
        present = locate.present(self._watched(message))
        try:
            fix = api.upgrade_offer(Job(present, app_launch(present), self._coordinator.settings, _Impatient()))
        except api.AlreadySo as already:
            return {"said": str(already)}
        return {"offer": codec.to_plain(as_upgrade(fix))}

    def on_keep(self, message: Message) -> None:
        self._coordinator.worker.add(self._fixer.keep(self._watched(message)))

    def on_restore(self, message: Message) -> None:
        self._coordinator.worker.add(self._fixer.restore(self._watched(message)))

    def on_cancel(self, message: Message) -> None:
        chosen = None if message.get("task") is None else _field(message, "task", str)
        for task in self._coordinator.worker.cancel(
            lambda task: task.id == chosen if chosen else task.key.startswith("fix ")
        ):
            self._coordinator.board.set_waiting(task.key.split()[1], "fix", None, task.id)

    def on_dismiss(self, message: Message) -> None:
        job = Job(self._watched(message), Launch(), self._coordinator.settings, _Impatient())
        api.dismiss(job, _field(message, "rule", str))
        self._coordinator.board.update(job.environment)

    def on_accept(self, message: Message) -> None:
        found = self._coordinator.board.listed.found
        keys = list(found) if message.get("environments") is None else _field(message, "environments", list)
        watch_list.watch(environment for key, environment in found.items() if key in keys)
        self._coordinator.refresh()

    def on_add(self, message: Message) -> Message:
        environments = watch_list.in_folder(_field(message, "path", str))
        watch_list.watch(environments)
        self._coordinator.refresh()
        return {"added": [environment.name for environment in environments]}

    def on_unwatch(self, message: Message) -> None:
        watch_list.unwatch(self._coordinator.find(_field(message, "environment", str)) or self._watched(message))
        self._coordinator.refresh()

    def on_scan(self, message: Message) -> None:
        self._coordinator.worker.add(Task("scan", self._coordinator.scan, by_user=True))

    def on_pause(self, message: Message) -> None:
        watch_list.set_paused(True)
        self._coordinator.refresh()

    def on_resume(self, message: Message) -> None:
        watch_list.set_paused(False)
        self._coordinator.refresh()
