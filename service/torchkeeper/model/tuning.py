"""What other settings would do to the time of a job."""

from dataclasses import dataclass
from typing import Literal

from torchkeeper.model.changes import Fix


@dataclass(frozen=True)
class JobSetting:
    """How the app runs a model."""

    attention: str | None = None  # an accelerator; None: torch's own
    first_attention: str | None = None  # the kind of torch's own that is tried first
    fp16_accumulation: bool = False
    cudnn_search: bool = False
    kitchen: Literal["cuda", "eager"] | None = None  # the back end on which comfy-kitchen does Flux's rotation


@dataclass(frozen=True)
class JobEffect:
    kind: str  # of job
    label: str
    ratio: float  # of the time that it takes now
    is_clear: bool  # the difference is above the noise


@dataclass(frozen=True)
class Choice:
    id: str
    label: str
    effects: tuple[JobEffect, ...] = ()
    why_not: str | None = None  # it is offered, as the end of a sentence
    fix: Fix | None = None
    notes: tuple[str, ...] = ()  # for the question: what it gains, and what else the user would notice


@dataclass(frozen=True)
class Tuning:
    device: str
    choices: tuple[Choice, ...] = ()  # those with a fix come first, the best at the front
    why_none: str | None = None  # there are no choices, as the end of a sentence

    @property
    def offers(self) -> tuple[Choice, ...]:
        return tuple(choice for choice in self.choices if choice.fix)
