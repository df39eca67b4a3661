"""Who is running."""

import fcntl
import os
import sys
from contextlib import suppress
from pathlib import Path

from ..program import Process, Runtime, SetupError

assert sys.platform != "win32"


def running_from(runtime: Runtime) -> list[Process]:
    found = []
    for folder in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):
            words = [os.fsdecode(word) for word in (folder / "cmdline").read_bytes().split(b"\0")]
            if Path(words[0]).parent == runtime.python.parent and int(folder.name) != os.getpid():
                is_client = "torchkeeper_tray" in words or "torchkeeper_window" in words
                is_background = is_client or words[-3:-1] == ["torchkeeper", "service"]
                found.append(Process(int(folder.name), is_background))
    return found


def be_the_only_setup() -> None:
    """Until this process ends. The lock is on a folder, so that no file is left behind."""
    folder = Path.home() / ".local" / "lib"
    folder.mkdir(parents=True, exist_ok=True)
    try:
        fcntl.flock(os.open(folder, os.O_RDONLY), fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError as error:
        raise SetupError("Another torchkeeper installer is running.") from error
    except OSError:
        return  # NFS cannot lock a folder
