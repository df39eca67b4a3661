"""Locks that the command line and the service share. The OS frees them when their holder dies."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from torchkeeper.system import paths


def path_of(name: str) -> Path:
    return paths.subfolder("locks") / f"{name}.lock"


@contextmanager
def hold(name: str, on_wait: Callable[[], None] = lambda: None, patience_s: float = 0.5) -> Iterator[None]:
    """Waits for a lock, calling `on_wait` after `patience_s`, then twice a second. No thread waits for itself."""
    lock = FileLock(path_of(name), is_singleton=True)
    while True:
        try:
            lock.acquire(timeout=patience_s, poll_interval=0.02)
            break
        except Timeout:
            on_wait()
            patience_s = 0.5
    try:
        yield
    finally:
        lock.release()


@contextmanager
def attempt(path: Path) -> Iterator[bool]:
    """Takes a lock if it is free, and says whether it was."""
    lock = FileLock(path)
    try:
        lock.acquire(blocking=False)
    except Timeout:
        yield False
        return
    try:
        yield True
    finally:
        lock.release()
