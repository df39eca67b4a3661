"""Opening the window. It is a process of its own, which starts on demand and ends once no tab shows it."""

import contextlib
import time
import webbrowser

from torchkeeper.errors import TorchkeeperError
from torchkeeper.protocol import client, transport
from torchkeeper.protocol.requests import Look
from torchkeeper.system import children, paths

NAME = "window"
_PATIENCE_S = 60


def place_of(environment: str, page: str = "") -> str:
    """The path of an environment's page. That of the home page is empty."""
    return f"install/{environment}/{page}"


def _is_running() -> bool:
    try:
        transport.request_to(NAME, "ping", 10, {})
    except transport.ServiceDown:
        return False
    return True


def start() -> None:
    """Does not wait, so that the service can start meanwhile."""
    if not _is_running():
        children.start_detached([paths.own_python(windowless=True), "-m", "torchkeeper_window"], paths.home())


def _invitation(op: str, place: str) -> str:
    with contextlib.suppress(TorchkeeperError):  # the page says so if the service is stopped
        client.send(Look(), timeout=0.5)
    deadline = time.monotonic() + _PATIENCE_S
    while time.monotonic() < deadline:
        with contextlib.suppress(transport.ServiceDown):
            return str(transport.request_to(NAME, op, 10, {"place": place})["address"])
        time.sleep(0.02)
    raise TorchkeeperError(f"The window did not start. Its log is in {paths.log_folder()}.")


def link(place: str = "") -> str:
    """An address that lets one browser in. Call `start` first."""
    return _invitation("link", place)


def show(place: str = "") -> bool:
    """Returns whether a browser was started. Call `start` first.

    The browser is given a private file that leads to the link, since any user can read its command line.
    """
    return client.has_desktop() and webbrowser.open(_invitation("door", place))


def close() -> None:
    """Returns once it has let go of its files."""
    with contextlib.suppress(TorchkeeperError):
        client.wait_for_end(transport.request_to(NAME, "stop", 10, {})["pid"])
