"""What changed between two checks, likeliest cause of a slowdown first."""

from collections.abc import Sequence
from dataclasses import replace
from typing import get_args

from torchkeeper.knowledge import fact_queries, libraries
from torchkeeper.knowledge.own_startup_files import OWN_STARTUP_FILES
from torchkeeper.knowledge.stack import in_stack
from torchkeeper.knowledge.tables import numbers
from torchkeeper.model import Change, ChangeKind, Facts, Shift

State = dict[str, dict[str, str]]  # Change.kind -> name -> value; a kind that was not looked at is absent
_DYNAMIC_BOOST_W = 25  # how far a laptop moves its limit by itself


def state_of(facts: Facts) -> State:
    fingerprint = facts.fingerprint
    hardware = facts.hardware
    watts = fact_queries.power_limit_w(facts)
    cudnn = fact_queries.cudnn_version(facts)
    drivers = {"the NVIDIA driver": hardware.driver, "the AMD driver": hardware.amd_driver} if hardware else {}
    packages = dict(fingerprint.packages)
    if fingerprint.torch:
        packages["torch"] = fingerprint.torch.version
    state = {
        "package": packages,
        "cudnn": {"cuDNN": cudnn} if cudnn else {},
        "driver": {name: version for name, version in drivers.items() if version},
        "power-limit": {"the card's power limit": f"{watts} W"} if watts else {},
        "startup-file": {
            name: text for name, text in fingerprint.startup_files.items() if name not in OWN_STARTUP_FILES
        },
        "hook": {"torch's own libraries": "first"} if fingerprint.hook.preload else {},
    }
    if facts.probe and facts.environment and "libraries" in facts.probe.passed:
        prefix = facts.environment.prefix
        outside = [path for path in fact_queries.foreign_libraries(facts) if not path.is_relative_to(prefix)]
        # One entry a family: cuDNN's eight files moving together are one change.
        state["library"] = {libraries.family(p.name) or libraries.soname(p.name): str(p.parent) for p in outside}
        state["variable"] = facts.probe.variables
    return state


def _rank(change: Change, changes: Sequence[Change], facts: Facts, slower: Sequence[Shift]) -> int:
    """How likely a change is to be the cause: 0 is the likeliest."""
    if change.kind == "package":
        # A new start-up file runs in every process, so its package is behind any variable that appeared with it.
        owners = facts.fingerprint.startup_owners
        if any(item.kind == "startup-file" and owners.get(item.name) == change.name for item in changes):
            variables = [item.name for item in changes if item.kind == "variable"]
            return 0 if any(name not in facts.launch.variables for name in variables) else 6
        if change.name == "torch":
            return 3
        return 7 if in_stack(change.name) else 9
    if change.kind == "cudnn":
        return 4 if not slower or any(shift.kernel.startswith(("conv", "attention")) for shift in slower) else 8
    if change.kind == "variable" and (change.after is None or change.name.startswith("LD_")):
        return 8  # what a search path does shows as a change of library
    return {"library": 1, "variable": 2, "hook": 2, "driver": 5, "power-limit": 5}.get(change.kind, 8)


def _counts(change: Change, slower: Sequence[Shift]) -> bool:
    """Whether a change is worth naming. A power limit explains a slowdown only if it fell by about as much."""
    if change.kind != "power-limit":
        return True
    if not (numbers(change.before) and numbers(change.after)):
        return False
    before = numbers(change.before)[0]
    after = numbers(change.after)[0]
    if not slower:
        return abs(before - after) > _DYNAMIC_BOOST_W
    return before > after and 1.1 * before / after >= max(shift.ratio for shift in slower)


def _with_origin(change: Change, facts: Facts) -> Change:
    origin = facts.origins.get(change.name) if change.kind == "package" else None
    return replace(change, by=origin.by, command=origin.command) if origin else change


def changes_since(before: State, facts: Facts, slower: Sequence[Shift] = ()) -> tuple[Change, ...]:
    after = state_of(facts)
    changes = []
    for kind in get_args(ChangeKind):
        if kind not in before or kind not in after:
            continue
        for name in sorted(before[kind].keys() | after[kind].keys()):
            change = Change(kind, name, before[kind].get(name), after[kind].get(name))
            if change.before != change.after and _counts(change, slower):
                changes.append(_with_origin(change, facts))
    return tuple(sorted(changes, key=lambda change: _rank(change, changes, facts, slower)))
