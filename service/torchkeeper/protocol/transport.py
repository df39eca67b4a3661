"""One JSON request and one reply per connection, on a Unix socket or a Windows named pipe.

The service writes its address and a random token to a file only the user can read. Every request carries the token,
which is what keeps other users out on Windows, where a pipe has no file permissions of ours.
"""

import contextlib
import hmac
import json
import logging
import os
import sys
import threading
import time
from collections.abc import Callable
from secrets import token_hex
from typing import Any

from torchkeeper import secrets
from torchkeeper.errors import BadInput, TorchkeeperError
from torchkeeper.system import own_files, paths

VERSION = 1
MAX_REQUEST_BYTES = 64 * 1024
MAX_CONNECTIONS = 32
STALL_TIMEOUT_S = 5.0
_WRONG_TOKEN = "The request has the wrong token."

Message = dict[str, Any]
log = logging.getLogger(__name__)


class ServiceDown(TorchkeeperError):
    def __init__(self) -> None:
        super().__init__("The torchkeeper service is not running. Start it with: torchkeeper start")


class ServiceSlow(TorchkeeperError):
    def __init__(self) -> None:
        super().__init__("The torchkeeper service is slow to answer. It may still do what you asked.")


if sys.platform == "win32":
    from multiprocessing import connection as pipes

    class _Channel:
        def __init__(self, pipe: Any) -> None:
            self._pipe = pipe

        def send(self, data: bytes, timeout: float) -> None:
            self._pipe.send_bytes(data)

        def receive(self, limit: int, timeout: float | None) -> bytes:
            if not self._pipe.poll(timeout):
                raise TimeoutError
            data: bytes = self._pipe.recv_bytes(limit)
            return data

        def close(self) -> None:
            self._pipe.close()

    class _Listener:
        def __init__(self, name: str) -> None:
            self.address = rf"\\.\pipe\torchkeeper-{token_hex(16)}"
            self._listener = pipes.Listener(self.address, family="AF_PIPE")

        def accept(self) -> _Channel:
            return _Channel(self._listener.accept())

        def close(self) -> None:
            self._listener.close()

    def _connect(address: str, timeout: float | None) -> _Channel:
        return _Channel(pipes.Client(address, family="AF_PIPE"))

else:
    import socket
    from collections.abc import Iterator

    class _Channel:
        """A connection, on which a message is one line."""

        def __init__(self, stream: socket.socket) -> None:
            self._socket = stream

        def send(self, data: bytes, timeout: float) -> None:
            self._socket.settimeout(timeout)
            self._socket.sendall(data + b"\n")

        def receive(self, limit: int, timeout: float | None) -> bytes:
            started = time.monotonic()
            data = bytearray()
            while not data.endswith(b"\n"):
                # One deadline for the whole message, or a byte a second would hold a thread for hours.
                self._socket.settimeout(None if timeout is None else max(started + timeout - time.monotonic(), 1e-6))
                chunk = self._socket.recv(65536)
                data += chunk
                if not chunk or len(data) > limit:
                    raise OSError("the message is cut short or too long")
            return bytes(data)

        def close(self) -> None:
            self._socket.close()

    @contextlib.contextmanager
    def _short_path(name: str) -> Iterator[str]:
        """A name for the socket that is short enough.

        A socket's path may have 107 bytes; going through a descriptor fits any home.
        """
        descriptor = os.open(paths.home(), os.O_PATH)
        try:
            yield f"/proc/self/fd/{descriptor}/{name}"
        finally:
            os.close(descriptor)

    class _Listener:
        def __init__(self, name: str) -> None:
            self.address = f"{name}.sock"
            self._path = paths.home() / self.address
            self._path.unlink(missing_ok=True)
            self._socket = socket.socket(socket.AF_UNIX)
            with _short_path(self.address) as path:
                self._socket.bind(path)
            self._path.chmod(0o600)
            self._socket.listen(MAX_CONNECTIONS * 2)

        def accept(self) -> _Channel:
            return _Channel(self._socket.accept()[0])

        def close(self) -> None:
            self._socket.close()
            self._path.unlink(missing_ok=True)

    def _connect(address: str, timeout: float | None) -> _Channel:
        stream = socket.socket(socket.AF_UNIX)
        try:
            stream.settimeout(timeout)
            with _short_path(address) as path:
                stream.connect(path)
        except OSError:
            stream.close()
            raise
        return _Channel(stream)


def request(op: str, timeout: float | None = 10.0, **arguments: Any) -> Message:
    """Asks the service. Raises ServiceDown, ServiceSlow, or TorchkeeperError with its reason if it declines."""
    return request_to("service", op, timeout, arguments)


def contact_of(name: str) -> Message:
    contact: Message = json.loads((paths.home() / f"{name}.json").read_bytes())
    return contact


def request_to(name: str, op: str, timeout: float | None, arguments: Message) -> Message:
    try:
        contact = contact_of(name)
        message = {"version": VERSION, "token": contact["token"], "op": op, **arguments}
        raw = json.dumps(message).encode()
        if len(raw) >= MAX_REQUEST_BYTES:  # the service would hang up, which looks as if it were not running
            raise BadInput(f"The request is too long for the service: {len(raw)} bytes, limit {MAX_REQUEST_BYTES}.")
        with contextlib.closing(_connect(contact["address"], timeout)) as channel:
            channel.send(raw, STALL_TIMEOUT_S)
            reply: Message = json.loads(channel.receive(1 << 28, timeout))
    except (TimeoutError, BlockingIOError) as error:  # the second: too many are waiting to be heard
        raise ServiceSlow from error
    except (OSError, EOFError, ValueError, KeyError) as error:
        raise ServiceDown from error
    if reply.get("error") == _WRONG_TOKEN:  # a killed service's token, read while its successor was starting
        raise ServiceDown
    if "error" in reply:
        raise TorchkeeperError(reply["error"])
    return reply


class Server:
    """Answers each request with `handle(message)`, on a thread of its own. Hold the instance lock first."""

    def __init__(self, handle: Callable[[Message], Message], name: str = "service") -> None:
        self._handle = handle
        self._token = token_hex(16)
        self._slots = threading.Semaphore(MAX_CONNECTIONS)
        self._listener = _Listener(name)
        self._contact = paths.home() / f"{name}.json"
        self._closed = False
        threading.Thread(target=self._accept_all, name="ipc", daemon=True).start()
        contact = {"address": self._listener.address, "token": self._token, "pid": os.getpid()}
        own_files.write_atomically(self._contact, json.dumps(contact))

    def close(self) -> None:
        self._closed = True
        with contextlib.suppress(OSError):
            self._contact.unlink()
        self._listener.close()

    def _accept_all(self) -> None:
        while not self._closed and self._slots.acquire():
            try:
                channel = self._listener.accept()
            except OSError:
                self._slots.release()
                time.sleep(0.1)  # a lack of descriptors, for one, does not pass at once
                continue
            threading.Thread(target=self._serve, args=(channel,), name="ipc-request", daemon=True).start()

    def _serve(self, channel: _Channel) -> None:
        try:
            reply = self._answer(channel.receive(MAX_REQUEST_BYTES, STALL_TIMEOUT_S))
            channel.send(json.dumps({"version": VERSION, **reply}).encode(), STALL_TIMEOUT_S)
        except (OSError, EOFError) as error:
            log.debug("Dropped a connection: %s", error)
        finally:
            channel.close()
            self._slots.release()

    def _answer(self, raw: bytes) -> Message:
        try:
            message = json.loads(raw)
            allowed = hmac.compare_digest(message["token"], self._token)
        except (ValueError, TypeError, KeyError, RecursionError):
            return {"error": "The request is not valid."}
        if not allowed:
            return {"error": _WRONG_TOKEN}
        if message.get("version") != VERSION:
            return {"error": "The running service is another version of torchkeeper. Stop it and start it again."}
        try:
            return self._handle(message)
        except TorchkeeperError as error:
            return {"error": secrets.hide(str(error))}
        except Exception:
            log.exception("A request failed")
            return {"error": f"Something went wrong. The log in {paths.log_folder()} has the details."}
