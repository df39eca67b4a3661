"""Gives the app launch flags through the hook, or masks the user's own."""

import difflib
import re
from dataclasses import replace

from torchkeeper import secrets
from torchkeeper.errors import BadInput, Refused, Unworkable
from torchkeeper.knowledge import accelerators, flags
from torchkeeper.knowledge.apps import profile_of
from torchkeeper.model import Environment, Facts, Flags, FlagTrial, Plan, SetFlags, Words, digest
from torchkeeper.observe.launch import app_flags
from torchkeeper.payload import launch_flags
from torchkeeper.payload.launch_flags import Option
from torchkeeper.repair.fixes.base import FixKind, Staging
from torchkeeper.repair.fixes.hook import refuse_if_hooks_do_not_run, write_hook
from torchkeeper.repair.prepared import Prepared
from torchkeeper.system import writing
from torchkeeper.wording import accelerator_line, now, one_line

_FLAG = re.compile(r"(--[A-Za-z][\w-]{0,60})(?:[ =]\s*([^\x00-\x1f\x7f]{1,1000}))?")
_ON_TRIAL = {
    "speed": "This is a trial: it is withdrawn if your next jobs prove no faster, fail or give blank pictures.",
    "cure": "This is a trial: it stays if your next jobs work, with no blank picture.",
    "doubt": "This is a trial: it is taken back if your next jobs fail, are slower or give blank pictures.",
}


def options_of(environment: Environment) -> dict[str, Option]:
    options = app_flags.declared(environment)
    if not options:
        raise Refused(f"torchkeeper cannot tell which launch flags {environment.name} has. Set them in its launcher.")
    return options


def words_of(text: str, options: dict[str, Option]) -> Words:
    """All after the name is one value, spaces and all, unless the flag takes several."""
    found = _FLAG.fullmatch(text.strip())
    if found is None:
        shown = one_line(secrets.hide(text), 60)
        raise BadInput(f'{shown!r} is not a launch flag. Write it like --add=--fast, or --add="--reserve-vram 2".')
    name, value = found.groups()
    if value is None:
        return (name,)
    if secrets.hide(f"{name} {value}") != f"{name} {value}":
        raise BadInput(f"That seems to hold a secret, which torchkeeper does not store. Use the launcher for {name}.")
    settings = options[name].settings if name in options else None
    takes_several = settings is not None and settings.get("nargs") not in (None, "?")
    return (name, *value.split()) if takes_several else (name, value)


def _hint(name: str, options: dict[str, Option]) -> str:
    alike = [] if name in options else difflib.get_close_matches(name, options, 1, 0.8)
    return f" Did you mean {alike[0]}?" if alike else ""


def edited(environment: Environment, own: tuple[str, ...], present: Flags, action: SetFlags) -> Flags:
    """Refuses what the app would not start with, or would not get. `own` are the user's options."""
    options = options_of(environment)
    given = {launch_flags.name_of(word, options) for word in own}
    added, masked = list(present.added), list(present.masked)
    for name in (words_of(text, options)[0] for text in action.remove):
        if any(flag[0] == name for flag in added):
            added = [flag for flag in added if flag[0] != name]
        elif name not in options and name not in given:
            raise BadInput(f"{environment.name} has no flag {name}.{_hint(name, options)}")
        elif name not in masked:
            masked.append(name)
    wanted = []
    for flag in (words_of(text, options) for text in action.add):
        added = [other for other in added if other == flag or other[0] != flag[0]]
        if flag[0] in masked and not flag[1:]:
            masked.remove(flag[0])
        elif flag not in added:
            added.append(flag)
            wanted.append(flag)
    result = Flags(tuple(added), tuple(masked))
    for flag, why in app_flags.objections(environment, own, result).items():
        if why and flag in wanted:
            raise Unworkable(f"{flags.text(flag)} was not set, because {why}.{_hint(flag[0], options)}")
    return result


def _details(before: Flags, after: Flags) -> list[str]:
    lines = [f"Add {flags.text(flag)}" for flag in after.added if flag not in before.added]
    lines += [f"No longer add {flags.text(flag)}" for flag in before.added if flag not in after.added]
    lines += [f"Ignore {name}, wherever you have set it" for name in after.masked if name not in before.masked]
    lines += [f"No longer ignore {name}" for name in before.masked if name not in after.masked]
    return [*lines, "Your launcher stays as it is"]


def _new_trial(action: SetFlags, facts: Facts, after: Flags) -> tuple[FlagTrial, ...]:
    if action.goal is None:
        return ()
    hook, app = facts.fingerprint.hook, profile_of(facts.app)
    if app.runs is None:
        raise Refused(f"A trial needs the app's jobs, and torchkeeper cannot read those of {app.name}.")
    running = [record.trial for record in facts.runs.on_trial] if facts.runs else []
    others = [trial for trial in running if flags.holds(after, trial.before, trial.after)]
    if others and action.goal != "cure":
        raise Refused(
            f"Your jobs are still judging the start {flags.phrase(others[0].before, others[0].after)}, "
            "and cannot tell two changes apart. Run a few more, or take that one back first."
        )
    return (FlagTrial(digest(now(), after), now(), action.goal, hook.flags, after, action.trouble),)


def withdraw(environment: Environment, trial: FlagTrial) -> None:
    """From the next start on. No file is swapped, so the app may be open."""
    writing.write_atomically(environment.site_packages / trial.marker, "This withdraws a trial of launch flags.\n")


class SettingFlags(FixKind[SetFlags]):
    is_meant_to_last = False

    def stage(self, action: SetFlags, staging: Staging) -> Prepared:
        facts, environment = staging.facts, staging.transaction.environment
        refuse_if_hooks_do_not_run(environment)
        present = facts.fingerprint.hook
        after = edited(environment, app_flags.users_own(facts.launch), present.flags, action)
        if after == present.flags:
            raise Unworkable("That is how it is set already.")
        lasting = tuple(trial for trial in present.trials if flags.holds(after, trial.before, trial.after))
        hook = replace(present, flags=after, trials=(*lasting, *_new_trial(action, facts, after)))
        details = [*_details(present.flags, after), *([_ON_TRIAL[action.goal]] if action.goal else [])]
        plan = Plan(staging.fix.summary, tuple(details), write_hook(hook, facts, staging.transaction))
        return Prepared(plan, flags=after)

    def objection(self, action: SetFlags, prepared: Prepared, after: Facts) -> str | None:
        """torch need not load: other things may be wrong too."""
        if after.fingerprint.hook.flags != prepared.flags:
            return "the flags did not reach the hook"
        for name, run in after.accelerators.items():
            if accelerators.flag_for(after, name) in action.add and not run.works:
                return accelerator_line(accelerators.TABLE[name].label, run)
        return None

    def result_lines(self, action: SetFlags, prepared: Prepared, speed_lines: tuple[str, ...]) -> tuple[str, ...]:
        """The speed test runs without the app's flags, so it says nothing of them."""
        return () if action.goal else ("It holds from the app's next start.",)


KIND = SettingFlags()
