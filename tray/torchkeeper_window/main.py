"""The window's process: a web server on loopback, which ends when no tab has asked for a while."""

import logging
import os
import signal
import threading
import time

from waitress.server import BaseWSGIServer, create_server

from torchkeeper.protocol import transport, window
from torchkeeper.system import locks, logs
from torchkeeper_window.access import Gate
from torchkeeper_window.app import MOST_UPLOAD_BYTES, make_app

IDLE_S = 150  # a tab in the background asks only once a minute


def serve(stopping: threading.Event) -> None:
    gate = Gate()
    server = create_server(
        make_app(gate), host="127.0.0.1", port=0, threads=8, ident="", max_request_body_size=4 * MOST_UPLOAD_BYTES
    )
    assert isinstance(server, BaseWSGIServer)
    gate.host = f"127.0.0.1:{server.getsockname()[1]}"
    threading.Thread(target=server.run, name="web", daemon=True).start()

    def answer(request: transport.Message) -> transport.Message:
        gate.idle_s = 0
        match request["op"]:
            case "link":
                return {"address": gate.link(request["place"])}
            case "door":
                return {"address": str(gate.door(request["place"]))}
            case "stop":
                stopping.set()
        return {"pid": os.getpid()}

    listener = transport.Server(answer, window.NAME)
    try:
        # Seconds are counted, not read off a clock: after the computer's sleep, the tab needs time to ask again.
        while not stopping.wait(1) and (gate.idle_s < IDLE_S or gate.awaits_a_guest()):
            gate.pass_a_second()
        time.sleep(0.1)  # lets the last reply go out
    finally:
        listener.close()
        gate.close()


def main() -> None:
    with locks.attempt(locks.path_of(window.NAME)) as is_only_one:
        if not is_only_one:
            return
        logs.start(window.NAME)
        logging.getLogger("waitress.queue").setLevel(logging.ERROR)
        stopping = threading.Event()
        signal.signal(signal.SIGTERM, lambda *_: stopping.set())
        try:
            serve(stopping)
        except Exception:
            logging.exception("The window failed")  # it has no terminal
            raise
