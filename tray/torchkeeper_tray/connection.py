"""Following the service: waits for each new view, and starts the service again if it dies."""

import asyncio
import logging
import time
from collections.abc import Callable

from torchkeeper.errors import TorchkeeperError
from torchkeeper.protocol import client, transport
from torchkeeper.protocol.messages import View
from torchkeeper_tray.threads import in_thread

FIRST_PAUSE_S = 0.5
LONGEST_PAUSE_S = 300.0
STEADY_S = 60  # a service that lived this long is not failing at start-up

log = logging.getLogger(__name__)


async def follow(on_view: Callable[[View], None], on_loss: Callable[[int, str], None]) -> None:
    """Returns when the service is stopped on purpose. `on_loss` gets the count of losses in a row and the reason."""
    loop = asyncio.get_running_loop()
    losses = 0

    def relay() -> None:
        # Asks again without waiting for the event loop, so as to be listening when the last view comes.
        view = client.view()
        while not view.stopping:
            loop.call_soon_threadsafe(on_view, view)
            view = client.view(after=view.revision)

    while True:
        connected_at = None
        try:
            await in_thread(client.start)
            connected_at = time.monotonic()
            return await in_thread(relay)
        except transport.ServiceSlow as error:
            losses = 0
            log.warning("%s", error)
            on_loss(losses, str(error))
        except (TorchkeeperError, OSError, ValueError) as error:
            if connected_at is not None and time.monotonic() - connected_at > STEADY_S:
                losses = 0
            losses += 1
            log.warning("Lost the service: %s", error)
            on_loss(losses, str(error))
        await asyncio.sleep(min(FIRST_PAUSE_S * 2 ** min(losses - 1, 20), LONGEST_PAUSE_S))
