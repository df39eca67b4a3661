"""Follows an app for the service. What a strange server or log does then happens to this process alone."""

import time
from typing import Literal

from torchkeeper.daemon import notices, orders
from torchkeeper.daemon.child.link import Link
from torchkeeper.model import Event
from torchkeeper.protocol.messages import Notice
from torchkeeper.system import processes
from torchkeeper.workflows import schedule
from torchkeeper.workflows.runs import following

_NEWS = {"confirmed": "confirmed", "kept": "the trial is kept", "withdrawn": "the trial is withdrawn"}


def follow(order: orders.FollowApp, link: Link) -> None:
    environment = order.environment

    def wait(seconds: float) -> None:
        time.sleep(seconds)
        link.ask(orders.Tick())

    def tell(events: list[Event]) -> None:
        for kind, news in _NEWS.items():
            if body := " ".join(event.summary for event in events if event.kind == kind):
                shown: Literal["failed", "healthy"] = "failed" if kind == "withdrawn" else "healthy"
                notices.post(Notice(shown, f"{environment.name}: {news}", body, environment.id))
        if events or schedule.has_run_news(environment):
            link.ask(orders.RunNews())

    running = processes.python_processes({order.pid} if order.pid else set())
    if running:
        following.Follower(environment, running[0], wait, tell).follow()
    else:
        tell(following.read_log_files(environment))
