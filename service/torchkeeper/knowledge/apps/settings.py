"""The terms in which a profile says what an app or a launcher sets up for torch."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from torchkeeper.model import Gpu, Platform, TorchBuild

VISIBLE_CUDA = "CUDA_VISIBLE_DEVICES"
VISIBLE_HIP = "HIP_VISIBLE_DEVICES"
OVERRIDE = "HSA_OVERRIDE_GFX_VERSION"
ALLOCATOR = "PYTORCH_CUDA_ALLOC_CONF"
# ComfyUI and Forge keep the asynchronous allocator off on these: Maxwell cards, and two GTX 16 cards.
_OLD_CARDS = (
    r"GTX (TITAN X|9[5-8]0|75[05]|745|8[56]0M|16[35]0)|GeForce (9[1-4]0M|945M|8[34]0M|MX1[13]0)"
    r"|Quadro (K620|K[12]200|M\d)|Tesla M\d"
)


class ChipSetting(NamedTuple):
    chips: str  # a pattern, searched in the machine's AMD chips with spaces between them
    variables: dict[str, str]

    def fits(self, chips: Sequence[str]) -> bool:
        return re.search(self.chips, " ".join(chips)) is not None


class Setup(NamedTuple):
    """What an app finds as it starts."""

    platform: Platform | None
    torch: TorchBuild
    cards: Sequence[Gpu]  # of this torch's vendor, in torch's order
    variables: Mapping[str, str]
    options: Sequence[str]
    traits: Sequence[str]

    def value_of(self, option: str) -> str | None:
        values = (word.partition("=")[2] for word in reversed(self.options) if word.startswith(f"{option}="))
        return next(values, None)

    @property
    def has_old_card(self) -> bool:
        return any(re.search(_OLD_CARDS, card.name) for card in self.cards)

    @property
    def first_discrete(self) -> int:
        return next((index for index, card in enumerate(self.cards) if not card.integrated), 0)


@dataclass(frozen=True)
class OwnSettings:
    """What an app's Python code does to the variables, after our hook has run and before it imports torch."""

    defaults: dict[str, str] = field(default_factory=dict)  # where they are not set
    sets: dict[str, str] = field(default_factory=dict)
    strips: dict[str, str] = field(default_factory=dict)  # words that it takes out of a value
    card_option: str | None = None  # the option behind its choice of a card, with its value
    # The one of `defaults` that names the first card that is not integrated. Only torch knows Windows' order for sure.
    asks_torch_for: str | None = None
    allocator_advice: str | None = None  # set if it turns on cudaMallocAsync: how to stop that


def card_by_number(setup: Setup, option: str) -> OwnSettings:
    """For an app that opens cuda:N. That is the same card as the only visible one is for torch's default."""
    number = setup.value_of(option)
    if not (number and number.isdigit()):
        return OwnSettings()
    name = VISIBLE_HIP if setup.torch.backend == "rocm" and VISIBLE_HIP in setup.variables else VISIBLE_CUDA
    among = setup.variables[name].split(",")[int(number) :] if name in setup.variables else [number]
    return OwnSettings(sets={name: among[0] if among else "-1"}, card_option=f"{option} {number}")
