"""What Windows starts for a torchkeeper: link, such as a toast's button. It hands the link's token to the tray.

Any web page can open such a link. So this starts nothing, shows nothing, and ignores all but a well-formed token.
This module keeps its name, underscore and all, because users' registries name it.
"""

import ctypes
import re
import sys
from collections.abc import Sequence
from contextlib import suppress

from torchkeeper.errors import TorchkeeperError
from torchkeeper.protocol import transport

SCHEME = "torchkeeper"
LISTENER = "tray"


def follow(arguments: Sequence[str]) -> bool:
    """A quote in a link splits it into several arguments."""
    if len(arguments) != 1:
        return False
    found = re.fullmatch(rf"{SCHEME}:([0-9a-f]{{32}})", arguments[0])
    if found is None:
        return False
    if sys.platform == "win32":
        ctypes.windll.user32.AllowSetForegroundWindow(-1)  # or the browser would open behind other windows
    with suppress(TorchkeeperError, OSError):
        return bool(transport.request_to(LISTENER, "click", 10, {"link": found[1]})["known"])
    return False


if __name__ == "__main__":
    sys.exit(0 if follow(sys.argv[1:]) else 1)
