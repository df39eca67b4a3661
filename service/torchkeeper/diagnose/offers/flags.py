"""Offers to start the app with a launch flag, or without one."""

from collections.abc import Iterable, Sequence

from torchkeeper.knowledge import signatures
from torchkeeper.knowledge.flags import with_and_without
from torchkeeper.model import Facts, Fix, Goal, SetFlags
from torchkeeper.wording import listing

_MOST_TRIALS = 3


def is_given(facts: Facts, name: str) -> bool:
    return any(option.partition("=")[0] == name for option in facts.launch.app_options)


def summary_of(add: Sequence[str], remove: Sequence[str], is_trial: bool) -> str:
    replaced = {text.split()[0] for text in add if text.strip()}
    phrase = with_and_without(add, [name for name in remove if name not in replaced])
    return f"Try starting {phrase}" if is_trial else f"Start {phrase}"


def set_flags(
    facts: Facts,
    add: Sequence[str] = (),
    remove: Sequence[str] = (),
    goal: Goal | None = None,
    trouble: str | None = None,
) -> Fix:
    """It always asks: a flag is the user's own choice, or can harm as well as help."""
    known = signatures.flags()
    steps = [f"{name} {known[name].does}." for name in (*add, *remove) if name in known]
    steps += [known[name].caution for name in add if name in known and known[name].caution]
    ours = {flag[0] for flag in facts.fingerprint.hook.flags.added}
    if facts.environment is None:
        steps += [f"Add {name} to the app's launch options." for name in add]
        steps += [f"Take {name} out of the app's launch options." for name in remove]
    elif own := [name for name in remove if name not in ours]:
        steps.append(f"Your launcher stays as it is: the app will no longer get {listing(own)} from it.")
    if goal:
        steps.append("Your next jobs judge it, and it is withdrawn by itself if it does not help.")
    action = SetFlags(tuple(add), tuple(remove), goal, trouble)
    return Fix(action, summary_of(add, remove, goal is not None), "ask", tuple(steps))


def trials(facts: Facts, cures: Iterable[str], goal: Goal, trouble: str) -> list[Fix]:
    """Those of a table's "add FLAG" and "drop FLAG" that would change something here, and have not been tried."""
    runs = facts.runs
    fixes = []
    for verb, _, flag in (cure.partition(" ") for cure in cures):
        if runs is None or flag.split()[0] in runs.tried_flags:
            continue
        if verb == "add" and flag in runs.addable_flags:
            fixes.append(set_flags(facts, [flag], (), goal, trouble))
        elif verb == "drop" and is_given(facts, flag):
            fixes.append(set_flags(facts, (), [flag], goal, trouble))
    return fixes[:_MOST_TRIALS]
