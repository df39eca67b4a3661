"""The torchkeeper-tray command."""

import asyncio
import logging
import signal
import sys
from contextlib import suppress

from filelock import FileLock, Timeout

from torchkeeper.errors import TorchkeeperError
from torchkeeper.protocol import client
from torchkeeper.system import locks, logs
from torchkeeper_tray.desktop import Unavailable
from torchkeeper_tray.tray import Tray

HANDOVER_S = 3  # after a stop and a start, the old tray may still be on its way out


async def _run_until_signalled() -> None:
    task = asyncio.create_task(Tray().run())
    if sys.platform != "win32":
        for number in (signal.SIGTERM, signal.SIGINT):
            asyncio.get_running_loop().add_signal_handler(number, task.cancel)
    with suppress(asyncio.CancelledError):
        await task


def _run() -> None:
    with FileLock(locks.path_of("tray"), timeout=HANDOVER_S):
        logs.start("tray")
        try:
            asyncio.run(_run_until_signalled())
        except Unavailable as reason:
            client.start()
            print(f"There is no tray here, because {reason}. The service is running; see: torchkeeper status")
        except Exception:
            logging.exception("The tray failed")  # started at login, it has no terminal
            raise


def main() -> None:
    if sys.argv[1:]:
        print(
            "Usage: torchkeeper-tray\nShows the tray icon and notifications, and starts the service. It has no options."
        )
        sys.exit(0 if sys.argv[1] in ("-h", "--help") else 2)
    try:
        _run()
    except Timeout:
        print("The torchkeeper tray is running already.")
    except TorchkeeperError as error:
        print(error, file=sys.stderr)
        sys.exit(error.exit_status)
    except KeyboardInterrupt:
        sys.exit(130)
