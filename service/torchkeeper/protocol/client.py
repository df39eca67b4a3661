"""Reaching, starting and stopping the service. Light enough for the tray to import."""

import time
from typing import TYPE_CHECKING

from torchkeeper import codec
from torchkeeper.errors import TorchkeeperError
from torchkeeper.protocol import transport
from torchkeeper.system import children, paths

if TYPE_CHECKING:
    from torchkeeper.protocol.messages import View

_PATIENCE_S = 60


def view(after: int | None = None) -> "View":
    """The service's state.

    With `after`, blocks until there is something newer. Raises ServiceDown as soon as the service ends.
    """
    from torchkeeper.protocol.messages import View  # no command needs it, and it takes a while to load

    return codec.from_plain(View, transport.request("view", timeout=10 if after is None else None, after=after)["view"])


def is_running() -> bool:
    try:
        transport.request("ping")
    except transport.ServiceDown:
        return False
    except transport.ServiceSlow:
        return True
    return True


def refresh() -> None:
    """Tells the service, if there is one, to read its files again."""
    transport.tell("refresh")


def start() -> bool:
    """Starts the service. Returns once the service answers; False if it was running already."""
    if is_running():
        return False
    command = [paths.own_python(windowless=True), "-m", "torchkeeper", "service"]
    process, deadline = children.start_detached(command, paths.home()), time.monotonic() + _PATIENCE_S
    while not is_running():
        if process.poll() is not None:  # it may only have lost the race to another one
            deadline = min(deadline, time.monotonic() + 3)
        if time.monotonic() > deadline:
            raise TorchkeeperError(f"The service did not start. Its log is in {paths.log_folder()}.")
        time.sleep(0.05)
    return True


def stop() -> bool:
    """Stops the service. Returns once the service has ended; False if none was running."""
    import psutil

    try:
        process = psutil.Process(transport.request("stop")["pid"])
        deadline = time.monotonic() + _PATIENCE_S
        while process.is_running() and process.status() != psutil.STATUS_ZOMBIE:
            if time.monotonic() > deadline:
                raise TorchkeeperError("The service is finishing a fix, and stops when that is done.")
            time.sleep(0.05)
    except transport.ServiceDown:
        return False
    except psutil.Error:
        pass  # gone already
    return True
