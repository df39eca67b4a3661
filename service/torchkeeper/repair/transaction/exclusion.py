"""Excludes others while files are renamed: no app and no installer may be running, and uv has to wait."""

import contextlib
import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from torchkeeper.errors import InUse
from torchkeeper.model import Environment
from torchkeeper.observe.environments import activity
from torchkeeper.repair.transaction.journal import ChangeFolder
from torchkeeper.system import locks


class Used(InUse):
    def __init__(self, environment: Environment, user: str) -> None:
        super().__init__(f"{environment.name} is in use by {user}. Nothing was changed.")
        self.user = user


def refuse_if_used(environment: Environment) -> None:
    """To be called inside `holding_off_uv`, as the last thing before the renames."""
    if user := activity.process_using(environment):
        raise Used(environment, user)


def clear_own_lock(environment: Environment, change: ChangeFolder) -> None:
    """Removes uv's lock file if this change made it, unless uv has come to use it."""
    if os.path.exists(change.made_lock):
        with contextlib.suppress(OSError):
            if not activity.installer(environment):
                (environment.prefix / activity.UV_LOCK).unlink(missing_ok=True)
            change.made_lock.unlink()


def _leave_in_place(lock: Path) -> None:
    """On Windows, releasing a lock deletes its file, and this one is uv's."""
    with contextlib.suppress(OSError):
        lock.open("x").close()


@contextmanager
def holding_off_uv(environment: Environment, change: ChangeFolder) -> Iterator[None]:
    """Holds the lock that uv takes in a venv. pip and conda have no such lock."""
    lock = environment.prefix / activity.UV_LOCK
    with ExitStack() as held:
        held.callback(clear_own_lock, environment, change)
        if environment.kind == "venv":
            with contextlib.suppress(OSError):  # on a full disk uv cannot make the file either
                if os.path.lexists(lock):
                    held.callback(_leave_in_place, lock)
                else:
                    change.made_lock.touch()
                if not held.enter_context(locks.attempt(lock)):
                    raise Used(environment, "uv")
        yield
