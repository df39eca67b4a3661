"""What every check and change is given."""

from dataclasses import dataclass

from torchkeeper.model import Environment, Launch
from torchkeeper.progress import Progress
from torchkeeper.store.settings import Settings


@dataclass(frozen=True)
class Job:
    """An environment, how to start its Python, the user's settings, and where to report progress."""

    environment: Environment
    launch: Launch
    settings: Settings
    progress: Progress
    given_up: tuple[str, ...] = ()  # the ids of nodes that the user has agreed to lose by a change
    is_own_change: bool = False  # what differs from the last check is torchkeeper's doing
