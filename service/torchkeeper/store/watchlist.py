"""Which environments are watched. A file of its own, so that losing the history does not lose it."""

import json
import logging
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from torchkeeper import codec
from torchkeeper.errors import BadInput
from torchkeeper.model import Environment
from torchkeeper.system import files, locks, paths

FORMAT = 1


@dataclass
class Watchlist:
    watched: dict[str, Environment] = field(default_factory=dict)  # by id
    found: dict[str, Environment] = field(default_factory=dict)  # discovered, not accepted: never run
    declined: tuple[str, ...] = ()  # ids that are not offered again
    scanned_at: str | None = None
    paused: bool = False
    format: int = FORMAT


def load() -> Watchlist:
    path = paths.home() / "environments.json"
    try:
        data = json.loads(path.read_bytes())
        if data["format"] > FORMAT:
            raise BadInput(f"{path} was written by a newer torchkeeper. Update torchkeeper.")
        return codec.from_plain(Watchlist, data)
    except FileNotFoundError:
        return Watchlist()
    except (ValueError, KeyError, TypeError):
        logging.getLogger(__name__).warning("The watch list was unreadable; it is kept as %s", files.set_aside(path))
        return Watchlist()


@contextmanager
def editing() -> Iterator[Watchlist]:
    with locks.hold("watchlist"):
        watchlist = load()
        before = codec.dumps(watchlist)
        yield watchlist
        if (after := codec.dumps(watchlist)) != before:
            files.write_atomically(paths.home() / "environments.json", after)
