"""Reaching, starting and stopping the service. Light enough for the tray to import."""

import contextlib
import os
import sys
import time
from typing import TypeVar

import psutil

from torchkeeper import codec
from torchkeeper.errors import TorchkeeperError
from torchkeeper.protocol import transport
from torchkeeper.protocol.messages import View
from torchkeeper.protocol.requests import GetView, Ping, Refresh, Request, Running, Stop, Viewed
from torchkeeper.system import children, locks, paths

R = TypeVar("R")
_PATIENCE_S = 60


def send(request: Request, timeout: float | None = 10) -> transport.Message:
    """Raises ServiceDown, ServiceSlow, or TorchkeeperError with the reason if the service declines."""
    return transport.request(timeout=timeout, **codec.to_plain(request))


def ask(request: Request, reply: type[R], timeout: float | None = 10) -> R:
    return codec.from_plain(reply, send(request, timeout))


def view(after: int | None = None) -> View:
    """The service's state.

    With `after`, blocks until there is something newer. Raises ServiceDown as soon as the service ends.
    """
    return ask(GetView(after), Viewed, timeout=10 if after is None else None).view


def is_running() -> bool:
    try:
        send(Ping())
    except transport.ServiceDown:
        return False
    except transport.ServiceSlow:
        return True
    return True


def refresh() -> None:
    """Tells the service, if there is one, to read its files again."""
    with contextlib.suppress(TorchkeeperError):
        send(Refresh(), timeout=2)


def start() -> bool:
    """Starts the service. Returns once the service answers; False if it was running already."""
    if is_running():
        return False
    command = [paths.own_python(windowless=True), "-m", "torchkeeper", "service"]
    process = children.start_detached(command, paths.home())
    deadline = time.monotonic() + _PATIENCE_S
    while not is_running():
        if process.poll() is not None:  # it may only have lost the race to another one
            deadline = min(deadline, time.monotonic() + 3)
        if time.monotonic() > deadline:
            raise TorchkeeperError(f"The service did not start. Its log is in {paths.log_folder()}.")
        time.sleep(0.05)
    return True


def has_desktop() -> bool:
    return sys.platform == "win32" or bool(os.environ.get("DISPLAY") or os.environ.get("WAYLAND_DISPLAY"))


def has_tray() -> bool:
    with locks.attempt(locks.path_of("tray")) as is_free:
        return not is_free


def start_tray() -> None:
    if has_desktop():
        children.start_detached([paths.own_python(windowless=True), "-m", "torchkeeper_tray"], paths.home())


def end_if_stuck() -> None:
    """Ends a service that has stopped answering. Its children then take back what they have half done."""
    try:
        send(Ping(), timeout=5)
    except transport.ServiceDown:
        pass
    except transport.ServiceSlow:
        with contextlib.suppress(psutil.Error):
            process = psutil.Process(transport.contact_of("service")["pid"])
            if process.cmdline()[-1:] == ["service"]:  # from a container, its number would be another's here
                process.kill()
                wait_for_end(process.pid)


def wait_for_end(pid: int) -> None:
    deadline = time.monotonic() + _PATIENCE_S
    with contextlib.suppress(psutil.Error):  # gone already
        process = psutil.Process(pid)
        while process.is_running() and process.status() != psutil.STATUS_ZOMBIE:
            if time.monotonic() > deadline:
                raise TorchkeeperError("The service is finishing a fix, and stops when that is done.")
            time.sleep(0.05)


def stop() -> bool:
    """Stops the service. Returns once the service has ended; False if none was running."""
    try:
        wait_for_end(ask(Stop(), Running).pid)
    except transport.ServiceDown:
        return False
    return True
