"""AMD chips, and what MIOpen and the apps do on them."""

import re

from torchkeeper.knowledge.apps import profile_of
from torchkeeper.knowledge.apps.profile import HAS_MIOPEN_SWITCH, MIOPEN_OFF
from torchkeeper.knowledge.tables import numbers, table
from torchkeeper.model import Facts, TorchBuild

FAST_DEFAULTS = {"MIOPEN_FIND_MODE": "FAST", "PYTORCH_MIOPEN_SUGGEST_NHWC": "0"}


def gfx_from_name(name: str) -> str | None:
    return next((str(gfx) for pattern, gfx in table("amd")["names"].items() if re.search(pattern, name, re.I)), None)


def gfx_from_numbers(major: int, minor: int, step: int) -> str:
    return f"gfx{major}{minor:x}{step:x}"


def is_integrated(gfx: str | None) -> bool:
    return gfx in table("amd")["integrated"]


def override_for(gfx: str) -> str | None:
    override: str | None = table("amd")["override"].get(gfx)
    return override


def override_of_itself(gfx: str) -> str:
    return f"{gfx[3:-2]}.{int(gfx[-2], 16)}.{int(gfx[-1], 16)}"


def override_target(value: str) -> str | None:
    parts = numbers(value.strip())
    return gfx_from_numbers(*parts) if len(parts) == 3 else None


def first_rocm(gfx: str) -> tuple[int, ...] | None:
    return next((numbers(rocm) for prefix, rocm in table("amd")["first_rocm"].items() if gfx.startswith(prefix)), None)


def app_disables_miopen(facts: Facts, gfx: str | None) -> bool:
    """Whether this version of the app turns MIOpen off on this chip, unless its variable says otherwise."""
    traits = profile_of(facts.app).traits if facts.app_traits is None else facts.app_traits
    return gfx is not None and MIOPEN_OFF in traits and gfx not in traits


def miopen_switch_of_app(facts: Facts, gfx: str | None) -> str | None:
    """The variable that has to be 1 for the app to leave MIOpen on. None if it needs none, or reads none."""
    has_switch = facts.app_traits is None or HAS_MIOPEN_SWITCH in facts.app_traits
    return profile_of(facts.app).miopen_switch if has_switch and app_disables_miopen(facts, gfx) else None


def is_miopen_always_off(facts: Facts, gfx: str | None) -> bool:
    return app_disables_miopen(facts, gfx) and miopen_switch_of_app(facts, gfx) is None


def prefers_nhwc(torch: TorchBuild) -> bool:
    """Whether this build uses channels-last by default.

    torch 2.9 and 2.10 default to channels-last from ROCm 7 on. The build's own header outranks that.
    """
    if numbers(torch.hip) < (7,):
        return False
    if torch.nhwc_default is not None:
        return torch.nhwc_default
    return numbers(torch.version)[:2] in ((2, 9), (2, 10))
