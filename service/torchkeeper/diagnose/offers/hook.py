"""Offers to set or drop variables, or to load torch's own libraries first, through the environment's .pth hook."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from torchkeeper.diagnose.offers.commands import setting_line
from torchkeeper.diagnose.offers.manual import manual
from torchkeeper.model import Arm, EditHook, Facts, Fix, Hook, Safety
from torchkeeper.wording import listing

OWN_LIBRARIES_FIRST = Fix(
    EditHook(Hook(preload=True)),
    "Make torch's own libraries win",
    "safe",
    ("Load this environment's own NVIDIA libraries first, whenever torch is imported here.",),
)


def set_defaults(summary: str, values: Mapping[str, str], safety: Safety = "safe", overrule: bool = False) -> Fix:
    steps = tuple(f"Start this environment with {name}={value}." for name, value in values.items())
    dropped = tuple(values) if overrule else ()
    return Fix(EditHook(Hook(dict(values), dropped)), summary, safety, steps)


def drop_variables(names: Sequence[str]) -> Fix:
    steps = (f"Ignore {listing(names, 9)} whenever this environment's Python starts. Other programs still see it.",)
    return Fix(EditHook(Hook(dropped=tuple(names))), f"Turn off {listing(names)}", "ask", steps)


def edit_defaults(values: Mapping[str, str], unset: Sequence[str]) -> Fix:
    return Fix(EditHook(Hook(dict(values)), tuple(unset)), "Change the default variables", "safe")


def is_trial_of(fix: Fix, arm: Arm) -> bool:
    if not isinstance(fix.action, EditHook):
        return False
    wanted = fix.action.added
    return bool(set(arm.dropped) & set(wanted.dropped) or (arm.preload and wanted.preload))


def by_hand(facts: Facts, fix: Fix, wanted: Hook) -> Fix:
    steps = [f"Remove {name} from wherever it is set." for name in wanted.dropped if name not in wanted.defaults]
    for name, value in wanted.defaults.items():
        steps.append(f"In the script that starts the app, add: {setting_line(facts, name, value)}")
    return manual(fix.summary, *steps) if steps else replace(fix, safety="manual")
