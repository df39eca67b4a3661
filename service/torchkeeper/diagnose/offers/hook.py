"""Sets or drops variables, or loads torch's own libraries first, through the environment's .pth hook."""

from collections.abc import Mapping, Sequence

from torchkeeper.diagnose.offers.base import FixKind, Staging
from torchkeeper.diagnose.offers.commands import setting_line
from torchkeeper.diagnose.offers.manual import manual
from torchkeeper.knowledge.variables import watched_names
from torchkeeper.model import Arm, Facts, Fix, Hook, Safety
from torchkeeper.repair.fixes import hook
from torchkeeper.repair.prepared import Prepared
from torchkeeper.wording import listing

OWN_LIBRARIES_FIRST = Fix(
    "hook",
    "Make torch's own libraries win",
    "safe",
    ("Load this environment's own NVIDIA libraries first, whenever torch is imported here.",),
    hook=Hook(preload=True),
)


def set_defaults(summary: str, values: Mapping[str, str], safety: Safety = "safe", overrule: bool = False) -> Fix:
    steps = tuple(f"Start this environment with {name}={value}." for name, value in values.items())
    return Fix("hook", summary, safety, steps, hook=Hook(dict(values), tuple(values) if overrule else ()))


def drop_variables(names: Sequence[str]) -> Fix:
    steps = (f"Ignore {listing(names, 9)} whenever this environment's Python starts. Other programs still see it.",)
    return Fix("hook", f"Turn off {listing(names)}", "ask", steps, hook=Hook(dropped=tuple(names)))


def edit_defaults(values: Mapping[str, str], unset: Sequence[str]) -> Fix:
    return Fix("hook", "Change the default variables", "safe", hook=Hook(dict(values)), unset=tuple(unset))


def is_trial_of(fix: Fix, arm: Arm) -> bool:
    wanted = fix.hook or Hook()
    return bool(set(arm.dropped) & set(wanted.dropped) or (arm.preload and wanted.preload))


class HookEdit(FixKind):
    def stage(self, fix: Fix, staging: Staging) -> Prepared:
        return hook.prepare(fix, staging.facts, staging.transaction)

    def objection(self, prepared: Prepared, after: Facts) -> str | None:
        """Names the variables that did not reach torch. torch need not load: other things may be wrong too."""
        if after.probe is None:
            return None
        expected = {name: value for name, value in prepared.variables.items() if name in watched_names()}
        missed = [name for name, value in expected.items() if after.probe.variables.get(name) != value]
        return f"the setting of {listing(missed)} did not reach torch" if missed else None

    def as_manual(self, facts: Facts, fix: Fix) -> Fix:
        wanted = fix.hook or Hook()
        steps = [f"Remove {name} from wherever it is set." for name in wanted.dropped if name not in wanted.defaults]
        for name, value in wanted.defaults.items():
            steps.append(f"In the script that starts the app, add: {setting_line(facts, name, value)}")
        return manual(fix.summary, *steps) if steps else super().as_manual(facts, fix)


KIND = HookEdit()
