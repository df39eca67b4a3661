"""The launch flags that torchkeeper gives an app, and their trials."""

from dataclasses import dataclass
from typing import Literal

Words = tuple[str, ...]  # a flag's name, and its values
# speed: jobs must get faster. cure: an error must go. doubt: a kept flag goes, unless jobs show that it is needed.
Goal = Literal["speed", "cure", "doubt"]
WITHDRAWN = "torchkeeper-withdrawn-"


@dataclass(frozen=True)
class Flags:
    added: tuple[Words, ...] = ()
    masked: tuple[str, ...] = ()  # the names of the user's own that the app is not to get


@dataclass(frozen=True)
class FlagTrial:
    """A change of the flags that the user's next jobs will judge."""

    id: str
    began_at: str
    goal: Goal
    before: Flags
    after: Flags
    trouble: str | None = None  # the id of the one that it is to end

    @property
    def marker(self) -> str:
        """The name of the file, beside the hook, that withdraws it."""
        return WITHDRAWN + self.id


@dataclass(frozen=True)
class FlagList:
    added: tuple[str, ...]
    masked: tuple[str, ...]
    own: tuple[str, ...]  # the names of those that the user starts the app with
    left_out: dict[str, str]  # those of `added` that the app does not get, and why, as the end of a sentence
    trials: tuple[str, ...]  # a sentence on each of the latest
